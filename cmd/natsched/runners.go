package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/payload"
)

// bindRunner declares the settings that register and work share.
func bindRunner(cmd *cobra.Command, runner *payload.Runner) {
	cmd.Flags().Var((*duration)(&runner.Ack), "ack", "how long a firing may go unanswered before it is retried (default 30s)")
	cmd.Flags().IntVar(&runner.MaxInFlight, "max-in-flight", 0, "highest `number` of firings under way at once, over all workers (default 256)")
	cmd.Flags().Float64Var(&runner.Rate, "rate", 0, "highest `number` of firings a second, over all workers (default: no limit)")
}

func registerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "register SUBJECT",
		Short: "Require subscribers of a subject to confirm firings",
		Long: `Register a runner: firings on the subject, wildcards allowed, are retried until a
subscriber replies. It lasts until unregistered. Of a runner that exists, only the
settings given are changed.`,
		Example:           "  natsched register 'mail.>' --ack 1m --rate 50",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var wanted payload.Runner
	bindRunner(cmd, &wanted)
	cleared := cmd.Flags().StringSlice("clear", nil, "`settings` to put back to their defaults: ack, max-in-flight, rate")
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		wanted.Target = args[0]
		var reset []payload.Field
		for _, name := range *cleared {
			reset = append(reset, payload.Field(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")))
		}
		// So a zero, such as --rate 0, resets its setting too.
		for _, name := range []payload.Field{payload.FieldAck, payload.FieldMaxInFlight, payload.FieldRate} {
			if cmd.Flags().Changed(flagName(name)) {
				reset = append(reset, name)
			}
		}
		runner, err := s.client.Register(ctx, wanted, reset...)
		if err != nil {
			return err
		}
		return s.runners(runner)
	})
}

func unregisterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "unregister SUBJECT",
		Short:             "Remove a runner, and forget that its subjects have confirmed",
		Example:           "  natsched unregister 'mail.>'",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		runner, err := s.client.Unregister(ctx, args[0])
		if err != nil {
			return err
		}
		return s.result(runner, "Unregistered %s.", runner.Target)
	})
}

func runnersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "runners",
		Short:             "List the subjects that must confirm",
		Example:           "  natsched runners",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		runners, err := s.client.Runners(ctx)
		if err != nil {
			return err
		}
		return s.runners(runners...)
	})
}

func (p *printer) runners(runners ...payload.Runner) error {
	table := p.table("SUBJECT", "ACK", "MAX IN FLIGHT", "RATE", "SOURCE")
	for _, runner := range runners {
		rate := ""
		if runner.Rate != 0 {
			rate = strconv.FormatFloat(runner.Rate, 'f', -1, 64) + "/s"
		}
		source := "registered"
		if runner.Stream != "" {
			source = "learned from stream " + runner.Stream
		} else if runner.Learned {
			source = "learned from a reply"
		}
		if err := p.row(table, runner, runner.Target, runner.Ack.String(), strconv.Itoa(runner.MaxInFlight), rate, source); err != nil {
			return err
		}
	}
	return p.endTable(table, "No runners.")
}
