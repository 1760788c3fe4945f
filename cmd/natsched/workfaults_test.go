//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// spawnWorker runs a shell script for each firing on the subject "work". The program is a build of natsched.
func (s served) spawnWorker(program, script string, flags ...string) *call {
	s.t.Helper()
	worker := spawnProgram(s.t, program, slices.Concat([]string{"work", "work", "--server", s.nats}, flags, []string{"--", "sh", "-c", script})...)
	worker.await("waiting for firings")
	return worker
}

func (s served) awaitPlaces(workers, free int) {
	s.t.Helper()
	Eventually(s.t, "the runner's workers and free places", func() bool {
		runner := decodeLines[payload.Runner](s.t, s.do("runners", "--json").prints())[0]
		return runner.Workers == workers && runner.Free == free
	})
}

func TestFrozenWorkerThatSucceedsIsDone(t *testing.T) {
	t.Parallel()
	for ack, awaitSilence := range map[string]func(served){
		"30s": func(s served) { s.awaitPlaces(0, 0) },
		"1s":  func(s served) { s.awaitHistory("j", payload.OutcomeDead) },
	} {
		t.Run("ack "+ack, func(t *testing.T) {
			t.Parallel()
			s := serve(t)
			wait, open := gate(t)
			worker := s.spawnWorker(os.Args[0], "echo begun; "+wait, "--ack", ack, "--concurrency", "2")
			s.do("add", "work", "", "--id", "j", "--delay", "0", "--attempts", "1").prints()
			worker.await("begun")
			s.awaitPlaces(1, 1) // The worker has said that it has the firing.
			Check(worker.process.Signal(syscall.SIGSTOP))
			open()
			awaitSilence(s)
			Check(worker.process.Signal(syscall.SIGCONT))
			Eventually(t, "the success is recorded", func() bool { return strings.Contains(s.do("history", "j").prints(), "delivered") })
			Equal(t, "dead firings", s.do("ls", "--state", "dead", "--json").prints(), "")
			Equal(t, "runs", worker.stdout.String(), "begun\n")
		})
	}
}

func TestKilledWorkerTakesItsCommandsChildrenAlong(t *testing.T) {
	t.Parallel()
	s, survived := serve(t), filepath.Join(t.TempDir(), "survived")
	forEver, endAll := gate(t)
	defer endAll()
	untilKilled, killed := gate(t)
	worker := s.spawnWorker(os.Args[0], `case $NATSCHED_JOB in
		daemon) (`+untilKilled+`; touch `+strconv.Quote(survived)+`) >/dev/null 2>&1 & ;;
		first) (trap '' TERM HUP; echo begun; `+forEver+`) & wait ;;
		esac`)
	s.do("add", "work", "", "--id", "daemon", "--delay", "0").prints()
	s.awaitHistory("daemon", payload.OutcomeDelivered)
	s.do("add", "work", "", "--id", "first", "--key", "k", "--delay", "0").prints()
	worker.await("begun")
	s.do("add", "work", "", "--id", "second", "--key", "k", "--delay", "0").prints()

	Check(worker.process.Kill())
	worker.exits(-1) // This waits for every process that shares its standard output.
	killed()
	Eventually(t, "the child of a command that had exited goes on", func() bool { _, err := os.Stat(survived); return err == nil })

	next := s.spawnWorker(os.Args[0], `echo $NATSCHED_JOB $NATSCHED_ATTEMPT`, "--concurrency", "2")
	s.awaitHistory("second", payload.OutcomeDelivered)
	Equal(t, "the next worker's firings", next.stdout.String(), "first 2\nsecond 1\n")
}

func TestKilledLockTakesItsCommandsChildrenAlong(t *testing.T) {
	t.Parallel()
	s := serve(t)
	forEver, endAll := gate(t)
	defer endAll()
	holder := spawn(t, "lock", "key", "--server", s.nats, "--ttl", "1m", "--", "sh", "-c", "(echo begun; "+forEver+") & wait")
	holder.await("begun")
	s.do("lock", "key", "--no-wait", "--", "true").exits(exitLockHeld)
	Check(holder.process.Kill())
	holder.exits(-1) // This waits for every process that shares its standard output.
}

func TestRetryWaitsForACommandThatIsSlowToStop(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.do("work", "work", "--concurrency", "2", "--timeout", "500ms", "--", "sh", "-c", `
		[ $NATSCHED_ATTEMPT = 1 ] || { [ -e "$0" ] && exit 65; exit 0; }
		trap 'sleep 1; rm -f "$0"; exit' TERM
		: > "$0"; sleep 60 & wait`, filepath.Join(t.TempDir(), "running")).await("waiting for firings")
	s.do("add", "work", "", "--id", "j", "--delay", "0", "--backoff", "1ms").prints()
	Eventually(t, "the firing ends", func() bool { return s.do("history", "j", "--json").prints() != "" })
	s.do("history", "j").prints("delivered")
}

func TestCommandThrottlesItsRunner(t *testing.T) {
	t.Parallel()
	s := serve(t)
	worker := s.do("work", "work", "--", "sh", "-c", `
		case $NATSCHED_JOB in
		brief) [ -e "$0" ] || { touch "$0"; echo "throttle-for: 0.01" >&2; exit 1; } ;;
		vague) echo "Throttle-For: a while" >&2; exit 1 ;;
		*) echo "Throttle-For: 1h" >&2; exit 75 ;;
		esac`, filepath.Join(t.TempDir(), "throttled"))
	worker.await("waiting for firings")
	add := func(id string) { s.do("add", "work", "", "--id", id, "--delay", "0", "--attempts", "1").prints() }
	add("brief")
	Equal(t, "attempts", s.awaitHistory("brief", payload.OutcomeDelivered).Attempts, 1)
	add("vague")
	wantIn(t, s.awaitHistory("vague", payload.OutcomeDead).Error, `Throttle-For "a while" is not a wait`)
	add("long")
	add("behind")
	Eventually(t, "the next job waits", func() bool { return strings.Contains(s.do("why", "behind").prints(), "throttled") })
	Equal(t, "failures in the log", strings.Count(worker.stderr.String(), "firing failed"), 1)
}

// upgradeWorkers runs a release's worker against this scheduler, first alone and then beside one of this build.
func upgradeWorkers(t *testing.T, released string) {
	s := serve(t)
	const script = `echo $NATSCHED_JOB; [ $NATSCHED_JOB$NATSCHED_ATTEMPT != flaky1 ]`
	var added []string
	add := func(id string) {
		added = append(added, id)
		s.do("add", "work", "", "--id", id, "--delay", "0", "--backoff", "1ms").prints()
	}
	old := s.spawnWorker(released, script)
	add("flaky")
	flaky := s.awaitHistory("flaky", payload.OutcomeDelivered)
	Equal(t, "attempts, and whether confirmed", []any{flaky.Attempts, flaky.Confirmed}, []any{2, true})

	upgraded := spawn(t, "work", "work", "--server", s.nats, "--", "sh", "-c", script)
	for i := range 20 {
		if i == 15 {
			upgraded.await("waiting for firings")
		}
		add("job-" + strconv.Itoa(i))
	}
	for _, id := range added {
		s.awaitHistory(id, payload.OutcomeDelivered)
	}
	upgraded.interrupt()
	byUpgraded := upgraded.prints("job-15", "job-19")

	// To go back to workers that only reply, the runner must forget that its workers pull.
	add("back")
	s.do("unregister", "work").prints()
	s.awaitHistory("back", payload.OutcomeDelivered)
	old.await("back")
	old.interrupt()
	ran := strings.Fields(old.prints() + byUpgraded)
	Equal(t, "the runs", slices.Sorted(slices.Values(ran)), slices.Sorted(slices.Values(append(added, "flaky"))))
}
