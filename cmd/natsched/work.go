package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/child"
	"github.com/natsched/natsched/cmd/internal/config"
	"github.com/natsched/natsched/payload"
)

const (
	// exitNoRetry is EX_DATAERR of sysexits.h: the input is at fault.
	exitNoRetry = 65
	// exitSnooze is EX_TEMPFAIL: nothing is wrong, but the time has not come.
	exitSnooze    = 75
	defaultSnooze = time.Minute
	// stderrBytes leaves room for the rest of the error in the 512 bytes that the scheduler keeps.
	stderrBytes = 400
	stopGrace   = 5 * time.Second
	// throttleLine begins the last line of standard error with which a command rests its runner.
	throttleLine = "Throttle-For"
)

func workCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "work SUBJECT [flags] -- COMMAND [ARG...]",
		Short: "Run a command for each firing, and confirm it",
		Long: `Run a command, without a shell, for each firing on a subject; wildcards are allowed.

The payload is on standard input. The environment has NATSCHED_JOB, NATSCHED_FIRING,
NATSCHED_SUBJECT, NATSCHED_DUE, NATSCHED_RUN, NATSCHED_ATTEMPT, NATSCHED_MISSED,
NATSCHED_LAST, NATSCHED_KEY, NATSCHED_TAGS, NATSCHED_ZONE, NATSCHED_HEADERS and
NATSCHED_TENANT.

Exit code 0 confirms the firing, 65 makes it dead at once, 75 snoozes it for a
minute with no attempt counted, and any other has it retried. A last line of
standard error such as "Retry-After: 90s" sets the wait of a snooze or a retry.
"Throttle-For: 90s" instead rests all of the runner's firings for that long, with
no attempt counted. The end of standard error is kept with a failure.

A command that times out, or whose job is removed with interrupt, gets SIGTERM, and
SIGKILL 5s later. If natsched is killed, so is all that its commands have started.
SIGTERM or Ctrl-C lets running commands finish; a second one exits at once.`,
		Example: `  natsched work orders.timeout -- cat
  natsched work 'mail.>' --concurrency 8 --timeout 5m -- sh -c 'echo "$NATSCHED_JOB: $(cat)"'`,
		Args: takesProgram,
	}
	var cfg client.WorkerConfig
	var runner payload.Runner
	var timeout duration
	concurrency := config.Count(1)
	bindRunner(cmd, &runner)
	cmd.Flag("ack").Usage = "how long a worker that has gone silent keeps its firings (default 30s)"
	cmd.Flags().VarP(&concurrency, "concurrency", "c", "most commands that run at once")
	cmd.Flags().Var(&timeout, "timeout", "stop a command that runs this long, and retry (default: never)")
	cmd.Flags().BoolVar(&cfg.EveryNode, "every-node", false, "give each firing to every such worker; the first to finish settles it, unless ordinary workers share the subject")
	cmd.Flags().StringVar(&cfg.Group, "group", "", "`name` of the group that shares the firings (default "+client.DefaultGroup+")")
	cmd.MarkFlagsMutuallyExclusive("every-node", "group")

	withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		subject, program := args[0], args[1:]
		if err := findProgram(program[0]); err != nil {
			return err
		}
		guard, err := child.StartGuard()
		if err != nil {
			return err
		}
		defer guard.Close()
		command := child.Command{
			Args: program, Stdout: cmd.OutOrStdout(), Grace: stopGrace, Guard: guard,
			OwnGroup: true, // Otherwise Ctrl-C would end the commands that a drain waits for.
		}
		cfg.Concurrency, cfg.Ack, cfg.MaxInFlight, cfg.Rate = int(concurrency), time.Duration(runner.Ack), runner.MaxInFlight, runner.Rate
		cfg.MaxPerKey, cfg.RatePerKey, cfg.StrictOrder = runner.MaxPerKey, runner.RatePerKey, runner.StrictOrder
		worker, err := s.client.Work(ctx, subject, func(ctx context.Context, firing client.Firing) error {
			// The client's own Timeout would fail the attempt, and so start its retry, while the command is still being stopped.
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, time.Duration(timeout), fmt.Errorf("it ran for over %s", &timeout))
				defer cancel()
			}
			err := s.runFor(ctx, firing, command)
			if isFailure(err) {
				s.log.Warn("firing failed", "job", firing.Job, "attempt", firing.Attempt, "error", err)
			}
			return err
		}, cfg)
		if err != nil {
			return err
		}
		s.log.Info("waiting for firings", "subject", subject, "tenant", s.tenant)
		select {
		case <-worker.Done():
			return s.connectionClosed()
		case <-ctx.Done():
		}
		s.log.Info("draining; a second signal exits at once", "running", len(worker.Running()))
		return worker.Drain(context.WithoutCancel(ctx))
	})
	cmd.Flag("json").Usage = "log in JSON"
	return cmd
}

func isFailure(result error) bool {
	_, snoozed := errors.AsType[*client.SnoozeError](result)
	_, throttled := errors.AsType[*client.ThrottleError](result)
	return result != nil && !snoozed && !throttled
}

// runFor runs the command for one firing.
func (s *session) runFor(ctx context.Context, firing client.Firing, command child.Command) error {
	headers := []byte("{}")
	if len(firing.Header) > 0 {
		headers, _ = json.Marshal(firing.Header) // text always encodes
	}
	stderr := child.Tail{Bytes: stderrBytes}
	command.Env = []string{
		"NATSCHED_TENANT=" + s.tenant,
		"NATSCHED_JOB=" + firing.Job,
		"NATSCHED_FIRING=" + firing.ID,
		"NATSCHED_SUBJECT=" + firing.Subject,
		"NATSCHED_DUE=" + payload.FormatTime(firing.Due),
		"NATSCHED_RUN=" + strconv.FormatInt(firing.Run, 10),
		"NATSCHED_ATTEMPT=" + strconv.Itoa(firing.Attempt),
		"NATSCHED_MISSED=" + strconv.FormatInt(firing.Missed, 10),
		"NATSCHED_LAST=" + strconv.FormatBool(firing.Last),
		"NATSCHED_KEY=" + firing.Key,
		"NATSCHED_TAGS=" + strings.Join(firing.Tags, ","),
		"NATSCHED_ZONE=" + firing.Zone.String(),
		"NATSCHED_HEADERS=" + string(headers),
	}
	command.Stdin, command.Stderr = bytes.NewReader(firing.Payload), io.MultiWriter(&stderr, s.cmd.ErrOrStderr())
	code, err := command.Run(ctx)
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil: // a command may exit 0 on being told to stop
		return withOutput(fmt.Errorf("the command was stopped: %w", context.Cause(ctx)), &stderr)
	}
	return exitResult(code, &stderr)
}

// exitResult turns a command's end into a handler's result.
func exitResult(code int, stderr *child.Tail) error {
	switch code {
	case 0:
		return nil
	case exitNoRetry:
		return client.Permanent(withOutput(fmt.Errorf("the command exited with code %d, which asks for no retry", code), stderr))
	}
	failure := withOutput(fmt.Errorf("the command exited with code %d", code), stderr)
	name, value, _ := strings.Cut(stderr.LastLine(), ":")
	throttles := strings.EqualFold(name, throttleLine)
	if !throttles && !strings.EqualFold(name, payload.HeaderRetryAfter) {
		if code == exitSnooze {
			return client.Snooze(defaultSnooze)
		}
		return failure
	}
	wait, err := payload.ParseRetryAfter(value)
	switch {
	case err != nil:
		return fmt.Errorf("%s %s is not a wait such as 90 or 5m; %w", name, payload.Quote(strings.TrimSpace(value)), failure)
	case throttles:
		return client.Throttle(wait)
	case code == exitSnooze:
		return client.Snooze(wait)
	}
	return client.RetryAfter(failure, wait)
}

func withOutput(err error, stderr *child.Tail) error {
	if text := stderr.String(); text != "" {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}
