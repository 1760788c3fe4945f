//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// spawn runs natsched as a process, whose interrupt is SIGTERM.
func spawn(t *testing.T, args ...string) *call {
	t.Helper()
	return spawnProgram(t, os.Args[0], args...)
}

func spawnProgram(t *testing.T, program string, args ...string) *call {
	t.Helper()
	return spawnCommand(t, exec.Command(program, args...))
}

func spawnCommand(t *testing.T, cmd *exec.Cmd) *call {
	t.Helper()
	c := &call{t: t, args: cmd.Args[1:], done: make(chan struct{}), interrupt: func() { _ = cmd.Process.Signal(syscall.SIGTERM) }}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Environ(), asProgram+"=1"), &c.stdout, &c.stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	c.process = cmd.Process
	go func() {
		defer close(c.done)
		_ = cmd.Wait()
		c.code = cmd.ProcessState.ExitCode()
	}()
	t.Cleanup(func() { _ = cmd.Process.Kill(); <-c.done })
	return c
}

// gate returns a script that waits until open is called, or the test is over.
func gate(t *testing.T) (script string, open func()) {
	path := writeFile(t, "gate", "")
	return "while [ -e " + strconv.Quote(path) + " ]; do sleep 0.02; done", func() { Check(os.Remove(path)) }
}

func (s served) awaitHistory(id string, outcome payload.Outcome) payload.Firing {
	s.t.Helper()
	var firings []payload.Firing
	Eventually(s.t, id+" to be "+string(outcome), func() bool {
		firings = decodeLines[payload.Firing](s.t, s.do("history", id, "--json").prints())
		return len(firings) > 0 && firings[0].Outcome == outcome
	})
	return firings[0]
}

func TestWorkPassesTheFiringAndHeedsTheExitCode(t *testing.T) {
	t.Parallel()
	s := serve(t)
	fixed := filepath.Join(t.TempDir(), "fixed")
	worker := s.do("work", "mail.>", "--", "sh", "-c", `
		echo "$NATSCHED_JOB $NATSCHED_SUBJECT $NATSCHED_DUE run $NATSCHED_RUN try $NATSCHED_ATTEMPT $NATSCHED_HEADERS $(cat)"
		case $NATSCHED_JOB in
		flaky) [ $NATSCHED_ATTEMPT = 3 ] ;;
		broken) [ -e "$0" ] || exit 65 ;;
		esac`, fixed)
	worker.await("waiting for firings")

	s.do("add", "mail.send", "$(id)", "--id", "$(fine)", "--at", "2020-01-01T00:00:00Z", "-H", "Team: ops").prints()
	worker.await(`$(fine) mail.send 2020-01-01T00:00:00.000Z run 1 try 1 {"Team":["ops"]} $(id)`)

	s.do("add", "mail.send", "--id", "flaky", "--delay", "0", "--backoff", "1ms").prints()
	if firing := s.awaitHistory("flaky", payload.OutcomeDelivered); firing.Attempts != 3 {
		t.Errorf("flaky took %d attempts, want 3", firing.Attempts)
	}
	s.do("replay", "flaky", "--from", "-1h", "--to", "+1h", "--dry-run").prints("Would replay 1 firing.")
	s.do("replay", "", "--from", "-1h", "--to", "+1h").fails("id is missing")

	s.do("add", "mail.send", "evidence", "--id", "broken", "--delay", "1h").prints()
	s.do("run", "broken").prints("Firing broken now.")
	dead := s.awaitHistory("broken", payload.OutcomeDead)
	if dead.Attempts != 1 {
		t.Errorf("broken took %d attempts, want 1", dead.Attempts)
	}
	s.do("ls", "--state", "dead").prints(dead.Firing, "exited with code 65")
	s.do("get", "--firing", dead.Firing).prints("payload evidence")
	Check(os.WriteFile(fixed, nil, 0o600))
	s.do("retry", "flaky").fails(`no dead firing matches "flaky"`)
	s.do("retry", "broken").prints("Retrying 1 dead firing.")
	s.awaitHistory("broken", payload.OutcomeDelivered)

	s.do("work", "mail.>", "cat").fails(`after "--"`)
	s.do("work", "mail.>", "--", "cat | wc").exits(exitNotFound)
}

func TestWorkDoesNotConfirmACommandThatItStopped(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("work", "out", "--timeout", "200ms", "--", "sh", "-c", "trap 'exit 0' TERM; sleep 60 & wait")
	Eventually(t, "the runner", func() bool { return s.do("runners").prints() != "" })
	s.do("add", "out", "--id", "slow", "--delay", "0", "--attempts", "1").prints()
	dead := s.awaitHistory("slow", payload.OutcomeDead)
	wantIn(t, dead.Error, "stopped")
	s.do("rm", "--firing", dead.Firing).prints("Removed 1 dead firing.")
}

func TestSignalsDrainAndThenExit(t *testing.T) {
	t.Parallel()
	s := awaitReady(spawn(t, serveArgs(t.TempDir())...))
	wait, open := gate(t)
	workers := map[string]*call{}
	for _, name := range []string{"patient", "hasty"} {
		worker := spawn(t, "work", name, "--server", s.nats, "--", "sh", "-c", "echo begun; exec >/dev/null 2>&1; "+wait)
		worker.await("waiting for firings")
		s.do("add", name, "--id", name, "--delay", "0").prints()
		worker.await("begun")
		worker.interrupt()
		worker.await("draining")
		workers[name] = worker
	}
	workers["hasty"].interrupt()
	workers["hasty"].exits(exitInterrupted)
	open()
	workers["patient"].exits(0)
	s.awaitHistory("patient", payload.OutcomeDelivered)

	s.do("rm", "hasty").prints()
	s.interrupt()
	s.exits(0)
	wantIn(t, s.stderr.String(), `"msg":"stopped"`)
}

func TestLockAdmitsOneAtATime(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const ttl = "--ttl=1m" // no lease is lost on a busy machine
	wait, open := gate(t)
	holder := s.do("lock", "key", ttl, "--", "sh", "-c", "echo $NATSCHED_LOCK_TOKEN; echo holding >&2; "+wait+"; exit 7")
	holder.await("holding")
	waiter := s.pipe("its input", "lock", "key", ttl, "--", "sh", "-c", "echo $NATSCHED_LOCK_TOKEN; cat >&2")
	s.do("lock", "key", "--no-wait", "--", "true").exits(exitLockHeld)
	s.do("lock", "key", "--timeout", "1s", "--", "true").exits(exitLockHeld)
	s.do("lock", " ", "--", "true").fails("key is empty")
	s.do("lock", "key", ttl, "--tenant", "other", "--", "true").prints()
	if got := waiter.stdout.String(); got != "" {
		t.Fatalf("a second command ran: %q", got)
	}
	open()
	first, _ := strconv.Atoi(strings.TrimSpace(holder.exits(7)))
	second, _ := strconv.Atoi(strings.TrimSpace(waiter.exits(0)))
	if first < 1 || second <= first || waiter.stderr.String() != "its input" {
		t.Errorf("tokens %d and %d, input %q", first, second, &waiter.stderr)
	}
}

func TestLockForwardsSignalsAndStopsWithItsLease(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const script = "trap 'exit 9' TERM; echo holding; while :; do sleep 0.02; done"
	signalled := spawn(t, "lock", "key", "--server", s.nats, "--ttl", "1m", "--", "sh", "-c", script)
	signalled.await("holding")
	signalled.interrupt()
	signalled.exits(9)

	cutOff := s.do("lock", "key", "--no-wait", "--ttl", "3s", "--", "sh", "-c", script)
	cutOff.await("holding")
	s.interrupt()
	cutOff.exits(exitLockLost)
}
