package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/jobfile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

func addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add TARGET [PAYLOAD]",
		Short: "Schedule a job",
		Long: `Schedule a message on a subject, or a call to an http(s) URL.

The payload is the last argument. Without one it is read from standard input,
unless that is a terminal; '' gives an empty payload.`,
		Example: `  natsched add orders.timeout '{"order":7}' --delay 30s --id order-7
  natsched add reports.daily --cron '0 9 * * MON-FRI' --zone Europe/Berlin --id daily
  natsched add mail.send --at '2027-01-31 09:30' --zone UTC -H 'Content-Type: text/html' < mail.html`,
		Args:              takes(0, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	fields := bindJobFlags(cmd)
	headers := cmd.Flags().StringArrayP("header", "H", nil, "`header` to deliver, as 'Name: value' (repeatable)")
	requestID := cmd.Flags().String("request-id", "", "a second add with this `text` within 2 minutes adds nothing")
	submit := cmd.Flags().Bool("submit", false, "leave the job in the tenant's intake stream, which works while no scheduler runs")

	declare := func(args []string) (spec payload.Spec, rest []string, err error) {
		header, err := readHeaders(*headers)
		if err != nil {
			return spec, nil, err
		}
		if err = spec.ReadRequest(header, nil); err != nil {
			return spec, nil, err
		}
		if err := fields.read(&spec); err != nil {
			return spec, nil, err
		}
		if *requestID != "" {
			spec.RequestID = *requestID
		}
		switch {
		case spec.Target == "" && len(args) == 0:
			return spec, nil, usageError(cmd, errors.New("no target is given: name a subject or a URL"))
		case spec.Target == "":
			spec.Target, args = args[0], args[1:]
		case len(args) > 1:
			return spec, nil, usageError(cmd, errors.New("with --target, the only argument is the payload"))
		}
		if err := checkTiming(spec); err != nil {
			return spec, nil, err
		}
		return spec, args, spec.Validate()
	}

	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		spec, args, err := declare(args)
		if err != nil {
			return err
		}
		if len(args) == 0 && !show.IsTerminal(cmd.InOrStdin()) {
			args = []string{standardStream}
		}
		if len(args) > 0 {
			if spec.Payload, err = s.readPayload(ctx, args[0]); err != nil {
				return err
			}
		}
		if *submit {
			if err := scheduler.CheckSubmission(ctx, &spec, time.Now(), s.client.Preview); err != nil {
				return err
			}
			submitted, err := s.client.Submit(ctx, spec)
			if err != nil {
				return err
			}
			if submitted.Duplicate {
				return s.result(submitted, "%s", strings.TrimSpace("duplicate "+submitted.ID))
			}
			return s.result(submitted, "submitted %s", submitted.ID)
		}
		added, err := s.client.Add(ctx, spec)
		if err != nil {
			return err
		}
		return s.result(added, "%s", describeAdded(added, spec))
	})
}

func describeAdded(added payload.Added, spec payload.Spec) string {
	text := fmt.Sprintf("%s %s", added.Status, added.ID)
	if !added.Next.IsZero() {
		text += ", next due " + show.Day(added.Next.Time, zoneOf(spec))
	}
	if added.Dialect != "" {
		text += fmt.Sprintf(" (%s dialect)", added.Dialect)
	}
	return text
}

const binaryUsage = "accept a base64 payload that does not decode to text"

func batchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "batch [FILE]",
		Short: "Schedule several jobs, all or none",
		Long: `Schedule the jobs in a file or on standard input: all of them, or none.

Each line is a JSON object with the fields of add, and payload_text, payload_json
or a payload in base64. A JSON array or {"jobs":[...]} works too.
The batch must fit in one NATS message; for more, use import.`,
		Example: `  echo '{"target":"mail.send","delay":"1h","payload_text":"hi"}' | natsched batch`,
		Args:    takes(0, 1),
	}
	binary := cmd.Flags().Bool("binary", false, binaryUsage)
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		paceCollector(ctx)
		input, err := s.open(ctx, args)
		if err != nil {
			return err
		}
		defer input.Close()
		batch, err := jobfile.ReadBatch(input, s.nc.MaxPayload(), *binary)
		if err != nil {
			return err
		}
		added, err := s.client.Batch(ctx, batch.Jobs)
		if err != nil {
			return batch.Locate(err)
		}
		for i, one := range added {
			if err := s.result(one, "%s", describeAdded(one, batch.Jobs[i])); err != nil {
				return err
			}
		}
		return nil
	})
}
