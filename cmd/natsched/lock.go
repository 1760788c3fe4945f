package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/child"
	"github.com/natsched/natsched/cmd/internal/dial"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal/lock"
)

// Exit codes of lock that are not the command's own. The last two are a shell's.
const (
	exitLockHeld      = 75
	exitLockLost      = 76
	exitNotExecutable = 126
	exitNotFound      = 127
)

type lockFlags struct {
	connection   dial.Settings
	tenant       string
	bucket       string
	ttl, timeout duration
	noWait       bool
}

func lockCommand() *cobra.Command {
	var f lockFlags
	cmd := &cobra.Command{
		Use:   "lock KEY [flags] -- COMMAND [ARG...]",
		Short: "Run a command while holding a distributed lock",
		Long: `Wait for a lock, run a command, and release the lock. It needs NATS with
JetStream, but no scheduler. Each tenant has keys of its own.

The command gets the fencing token in NATSCHED_LOCK_TOKEN and the signals sent to
natsched, and its exit code is passed on. If the lock is lost, the command is
stopped and the exit code is 76. If the lock cannot be had, it is 75.`,
		Example: `  natsched lock backup -- tar czf backup.tgz data
  natsched lock migrate --timeout 1m -- sh -c 'echo token $NATSCHED_LOCK_TOKEN'`,
		Args: takesProgram,
		RunE: f.run,
	}
	bindConnection(cmd, &f.connection)
	bindTenant(cmd, &f.tenant)
	cmd.Flags().StringVar(&f.bucket, "bucket", "", "`name` of the key-value bucket (default natsched-locks)")
	cmd.Flags().Var(&f.ttl, "ttl", "how long the lock outlives a holder that has crashed (default 5s, or 20s on a cluster)")
	cmd.Flags().Var(&f.timeout, "timeout", "give up after waiting this long (default: never)")
	cmd.Flags().BoolVar(&f.noWait, "no-wait", false, "give up at once if the lock is held")
	cmd.MarkFlagsMutuallyExclusive("timeout", "no-wait")
	return cmd
}

func (f *lockFlags) run(cmd *cobra.Command, args []string) error {
	key, program := strings.TrimSpace(args[0]), args[1:]
	if key == "" {
		return errors.New("the key is empty: name the lock")
	}
	if err := findProgram(program[0]); err != nil {
		return err
	}
	if f.ttl == 0 && cmd.Flags().Changed("ttl") {
		return errors.New("--ttl is zero: give 100ms or more")
	}
	guard, err := child.StartGuard()
	if err != nil {
		return err
	}
	defer guard.Close()
	nc, err := connect(cmd, &f.connection)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := f.connection.JetStream(nc)
	if err != nil {
		return err
	}
	locker, err := lock.Open(cmd.Context(), js, lock.Config{Bucket: f.bucket, TTL: time.Duration(f.ttl)})
	if err != nil {
		return err
	}
	lease, err := f.acquire(cmd, locker, key)
	if held, ok := errors.AsType[*lock.HeldError](err); ok {
		return &exitError{exitLockHeld, held}
	}
	if err != nil {
		return err
	}

	code, err := runUnder(cmd, lease, locker.TTL(), program, guard)
	released := lease.Release(context.WithoutCancel(cmd.Context()))
	switch {
	case err != nil:
		return &exitError{exitNotExecutable, err}
	case errors.Is(released, lock.ErrLost):
		return &exitError{exitLockLost, fmt.Errorf("the command could not finish under the lock: %w", released)}
	case released != nil:
		cmd.PrintErrln("natsched: the lock is left to expire:", show.Text(released.Error()))
	}
	if code != 0 {
		return &exitError{code: code}
	}
	return nil
}

func (f *lockFlags) acquire(cmd *cobra.Command, locker *lock.Locker, key string) (*lock.Lease, error) {
	ctx, scope := cmd.Context(), strings.TrimSpace(f.tenant)
	if f.noWait || f.timeout == 0 && cmd.Flags().Changed("timeout") {
		return locker.Try(ctx, scope, key)
	}
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(f.timeout))
		defer cancel()
	}
	if holder, _ := locker.Holder(ctx, scope, key); holder != "" && show.IsTerminal(cmd.ErrOrStderr()) {
		cmd.PrintErrf("Waiting for the lock, which %s holds.\n", show.Text(holder))
	}
	return locker.Wait(ctx, scope, key)
}

func runUnder(cmd *cobra.Command, lease *lock.Lease, ttl time.Duration, program []string, guard *child.Guard) (int, error) {
	// A command that may read the terminal has to stay in the foreground group,
	// where it gets Ctrl-C from the terminal itself.
	interactive := show.IsTerminal(cmd.InOrStdin())
	forwarded := child.Forwarded()
	if interactive {
		typed := []os.Signal{syscall.SIGINT, syscall.SIGQUIT}
		forwarded = slices.DeleteFunc(forwarded, func(s os.Signal) bool { return slices.Contains(typed, s) })
		unread := make(chan os.Signal, 1)
		signal.Notify(unread, typed...)
		defer signal.Stop(unread)
	}
	// What nohup had this process ignore, the command should ignore too.
	forwarded = slices.DeleteFunc(forwarded, func(s os.Signal) bool { return s == syscall.SIGHUP && signal.Ignored(s) })
	signals := make(chan os.Signal, len(forwarded))
	signal.Notify(signals, forwarded...)
	defer signal.Stop(signals)

	return child.Command{
		Args:  program,
		Env:   []string{"NATSCHED_LOCK_TOKEN=" + strconv.FormatUint(lease.Token(), 10)},
		Stdin: cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr(),
		OwnGroup: !interactive,
		Guard:    guard,
		Signals:  signals,
		Grace:    ttl / 20, // a lease is given up a tenth of its TTL before another can begin
	}.Run(lease.Context())
}

// findProgram fails before any lock or firing is taken for a command that cannot start.
func findProgram(name string) error {
	_, err := exec.LookPath(name)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return &exitError{exitNotFound, fmt.Errorf("%w (no shell is used: for one, write -- sh -c '...')", err)}
	}
	return &exitError{exitNotExecutable, err}
}
