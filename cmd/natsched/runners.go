package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func registerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "register TARGET",
		Short: "Require a subject's subscribers to confirm, and set a target's limits",
		Long: `Register a runner: firings on the subject, wildcards allowed, are retried until a
subscriber replies. It lasts until unregistered. Of a runner that exists, only the
settings given are changed.

The target may also be a callback's host, such as https://example.com, to limit the
calls to it. A host's window is 64 by default.`,
		Example: `  natsched register 'mail.>' --ack 1m --rate 50/s
  natsched register 'billing.>' --max-per-key 2 --rate-per-key 15/m
  natsched register https://example.com --rate 100/h`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var wanted payload.Runner
	bindRunner(cmd, &wanted)
	cleared := cmd.Flags().StringSlice("clear", nil, "`settings` to put back to their defaults: ack, max-in-flight, rate, max-per-key, rate-per-key, strict-order")
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		wanted.Target = args[0]
		var reset []payload.Field
		for _, name := range *cleared {
			reset = append(reset, payload.Field(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")))
		}
		// So a zero, such as --rate 0, resets its setting too.
		for _, name := range wanted.Whole().Clear {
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
		Use:               "unregister TARGET",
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
		if runner.Workers > 0 {
			s.remark("Its workers are still running, so they keep a runner. Stop them first to be rid of it.")
		}
		return s.result(runner, "Unregistered %s.", runner.Target)
	})
}

func runnersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "runners",
		Short:             "List the runners, with their workers and backlog",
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
	table := p.table("TARGET", "WORKERS", "FREE", "IN FLIGHT", "BACKLOG", "OLDEST DUE", "HELD", "ACK", "RATE", "PER KEY", "STRICT ORDER", "SOURCE")
	for _, runner := range runners {
		// Subscribers that do not pull cannot be counted, which is not to say that there are none.
		var workers, free, held string
		if runner.Announced || runner.Workers > 0 {
			workers, free = strconv.Itoa(runner.Workers), strconv.Itoa(runner.Free)
		}
		if runner.Held {
			held = "yes"
		}
		inFlight := strconv.Itoa(runner.InFlight)
		if runner.MaxInFlight != 0 {
			inFlight += "/" + strconv.Itoa(runner.MaxInFlight)
		}
		perKey := strconv.Itoa(cmp.Or(runner.MaxPerKey, 1))
		if runner.RatePerKey != 0 {
			perKey += ", " + describeRate(runner.RatePerKey)
		}
		err := p.row(table, runner, runner.Target, workers, free, inFlight, strconv.Itoa(runner.Backlog),
			show.Time(runner.OldestDue.Time, nil), held, runner.Ack.String(), describeRate(runner.Rate), perKey, describeOrder(runner), describeSource(runner))
		if err != nil {
			return err
		}
	}
	return p.endTable(table, "No runners.")
}

func describeRate(rate float64) string {
	if rate == 0 {
		return ""
	}
	return payload.FormatRate(rate)
}

// describeOrder is empty where the setting has no effect.
func describeOrder(runner payload.Runner) string {
	switch {
	case runner.MaxPerKey > 1 || runner.Learned:
		return ""
	case runner.StrictOrder == payload.On:
		return "yes"
	}
	return "no"
}

func describeSource(runner payload.Runner) string {
	switch {
	case runner.Stream != "":
		return "learned from stream " + runner.Stream
	case runner.Learned:
		return "learned from a reply"
	case runner.Set != "":
		return "set " + runner.Set
	}
	return "registered"
}
