//go:build unix

package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const subject = "orders.timeout"

type scenario struct {
	name string
	run  func(*testing.T, *rig)
}

var clientScenarios = []scenario{
	{"failover in mid-add", failoverInMidAdd},
	{"refusals", refusals},
}

var workerScenarios = []scenario{
	{"key order", keyOrder},
	{"stall", stall},
	{"failover in mid-handler", func(t *testing.T, r *rig) { failoverInMidHandler(t, r, syscall.SIGKILL) }},
	{"handover in mid-handler", func(t *testing.T, r *rig) { failoverInMidHandler(t, r, syscall.SIGTERM) }},
	{"failover while held", failoverWhileHeld},
	{"killed worker", killedWorker},
	{"frozen worker", frozenWorker},
	{"worker frozen in a handover", workerFrozenInAHandover},
	{"worker that reconnects", workerThatReconnects},
	{"slow handler", slowHandler},
	{"ignored timeout", ignoredTimeout},
	{"interrupt", interrupt},
	{"snooze", snooze},
	{"throttle", throttle},
	{"failures", failures},
	{"drain", drain},
	{"drain with a deadline", drainWithADeadline},
	{"burst", burst},
	{"fields", fields},
}

// soon adds a job for the subject, which is due at once unless it has a delay.
func soon(j job) command {
	j.Target, j.Delay = subject, max(j.Delay, 1)
	return command{Do: "add", Job: j}
}

// outcomes gives each finished firing as its job, outcome and attempts, in order of the jobs' ids.
func outcomes(history []payload.Firing) []string {
	return slices.Sorted(slices.Values(Each(history, func(f payload.Firing) string {
		return fmt.Sprintf("%s %s %d", f.ID, f.Outcome, f.Attempts)
	})))
}

func jobsOf(firings []firing) []string { return Each(firings, func(f firing) string { return f.Job }) }

// A handler outlasts the time to confirm and runs once, while the backlog waits in the scheduler for another worker.
func slowHandler(t *testing.T, r *rig) {
	const ack millis = 2000
	slow := r.worker(command{Concurrency: 1, Ack: ack})
	slow.must(soon(job{ID: "slow"}))
	f := slow.start(1)
	for _, id := range []string{"a", "b", "c"} {
		slow.must(soon(job{ID: id, Payload: quick}))
	}
	Eventually(t, "the backlog is in the scheduler", func() bool { return r.runner().Backlog == 3 })
	other := r.worker(command{})
	other.start(3)
	time.Sleep(time.Until(f.At.Add(2*ack.duration() + time.Second)))
	slow.end(f, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1", "b delivered 1", "c delivered 1", "slow delivered 1"})
	Equal(t, "handlers", len(slow.starts())+len(other.starts()), 4)
}

// A removal drops a job that waits, and with interrupt it cancels the handler of one that runs, whose failure is not retried.
func interrupt(t *testing.T, r *rig) {
	w := r.worker(command{Concurrency: 1})
	w.must(soon(job{ID: "running", Backoff: 1}))
	f := w.start(1)
	w.must(soon(job{ID: "waiting", Payload: quick}))
	Equal(t, "removed", w.must(command{Do: "remove", ID: "waiting"}).Removed, 1)
	Equal(t, "removed again", w.must(command{Do: "remove", ID: "waiting"}).Removed, 0)
	Equal(t, "interrupted", w.must(command{Do: "remove", ID: "running", Interrupt: true}).Removed, 1)
	Equal(t, "abort", w.abort(), abort{ID: f.ID, Interrupted: true})
	w.end(f, "fail", 0)
	w.must(soon(job{ID: "last", Delay: 200, Payload: quick}))
	w.start(2)
	r.finished()
	Equal(t, "handled", jobsOf(w.starts()), []string{"running", "last"})
}

// endAndAwaitNext ends a worker's latest firing, and requires it to come again, no sooner than the wait.
func endAndAwaitNext(t *testing.T, w *driver, result string, wait millis) firing {
	t.Helper()
	starts, ended := w.starts(), time.Now().Truncate(time.Millisecond)
	w.end(starts[len(starts)-1], result, wait)
	next := w.start(len(starts) + 1)
	Equal(t, "firing", next.ID, starts[len(starts)-1].ID)
	if waited := next.At.Sub(ended); waited < wait.duration() {
		t.Errorf("after %s it came again in %s, want %s or more", result, waited, wait.duration())
	}
	return next
}

func snooze(t *testing.T, r *rig) {
	w := r.worker(command{})
	w.must(soon(job{ID: "a", Attempts: 1}))
	w.start(1)
	f := endAndAwaitNext(t, w, "snooze", 300)
	Equal(t, "attempt", f.Attempt, 1)
	w.end(f, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1"})
}

// The whole runner rests, and the firing keeps its place.
func throttle(t *testing.T, r *rig) {
	w := r.worker(command{Concurrency: 1})
	w.must(soon(job{ID: "a", Attempts: 1}))
	w.start(1)
	w.must(soon(job{ID: "b", Payload: quick}))
	f := endAndAwaitNext(t, w, "throttle", 300)
	Equal(t, "attempt", f.Attempt, 1)
	w.end(f, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1", "b delivered 1"})
}

// The attempt fails and frees its key, while the handler keeps its place until it returns.
func ignoredTimeout(t *testing.T, r *rig) {
	w := r.worker(command{Concurrency: 1, Timeout: 1000})
	w.must(soon(job{ID: "stuck", Key: "k", Attempts: 1}))
	f := w.start(1)
	w.must(soon(job{ID: "behind", Key: "k", Payload: quick}))
	Equal(t, "abort", w.abort(), abort{ID: f.ID})
	Eventually(t, "the attempt fails", func() bool { return r.stats().Dead == 1 })
	Equal(t, "backlog", r.runner().Backlog, 1)
	w.end(f, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"behind delivered 1", "stuck dead 1"})
}

func failures(t *testing.T, r *rig) {
	w := r.worker(command{})
	w.must(soon(job{ID: "a", Attempts: 3, Backoff: 1}))
	Equal(t, "last at first", w.start(1).Last, false)
	endAndAwaitNext(t, w, "retry", 300)
	f := endAndAwaitNext(t, w, "fail", 0)
	Equal(t, "attempt", f.Attempt, 3)
	Equal(t, "last", f.Last, true)
	w.end(f, "fail", 0)
	w.must(soon(job{ID: "b"}))
	w.end(w.start(4), "permanent", 0)
	history := r.finished()
	Equal(t, "history", outcomes(history), []string{"a dead 3", "b dead 1"})
	Equal(t, "errors", slices.Sorted(slices.Values(Each(history, func(f payload.Firing) string { return f.Error }))), []string{"no such card", "out of stock"})
}

func drain(t *testing.T, r *rig) {
	old := r.worker(command{Concurrency: 2})
	old.must(soon(job{ID: "running"}))
	f := old.start(1)
	draining := old.send(command{Do: "drain"})
	r.awaitWorkers(0)
	old.must(soon(job{ID: "waiting", Payload: quick}))
	if _, early := old.answered(draining); early {
		t.Error("the drain did not wait for the handler")
	}
	old.end(f, "done", 0)
	old.succeeds(draining)
	old.kill()
	Equal(t, "the next worker's first", r.worker(command{}).start(1).Job, "waiting")
	Equal(t, "history", outcomes(r.finished()), []string{"running delivered 1", "waiting delivered 1"})
	Equal(t, "handled", jobsOf(old.starts()), []string{"running"})
	Equal(t, "aborts", old.aborts(), nil)
}

// A handler that the deadline cancels has used no attempt, and another worker has its firing.
func drainWithADeadline(t *testing.T, r *rig) {
	old := r.worker(command{})
	old.must(soon(job{ID: "a", Attempts: 1}))
	f := old.start(1)
	draining := old.send(command{Do: "drain", Wait: 100})
	heir := r.worker(command{})
	Equal(t, "abort", old.abort(), abort{ID: f.ID})
	if old.await(draining).Code == "" {
		t.Error("the drain did not report its deadline")
	}
	old.end(f, "fail", 0)
	again := heir.start(1)
	Equal(t, "firing", again.ID, f.ID)
	heir.end(again, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1"})
}

// Two workers share a backlog. Each job is handled once, and those of a key in order.
func burst(t *testing.T, r *rig) {
	const jobs, keyed = 1000, 20
	workers := []*driver{r.worker(command{Concurrency: 4}), r.worker(command{Concurrency: 4})}
	Must(r.client.Standby(t.Context()))
	var want []string
	for i := range keyed {
		want = append(want, workers[0].must(soon(job{ID: fmt.Sprint("keyed-", i), Key: "k", Payload: quick})).ID)
	}
	var sent []int
	for range jobs - keyed {
		sent = append(sent, workers[0].send(soon(job{Payload: quick})))
	}
	for _, n := range sent {
		workers[0].succeeds(n)
	}
	Must(r.client.Start(t.Context()))
	Equal(t, "history", len(r.finished()), jobs)

	var handled []firing
	Eventually(t, "the drivers have told of all", func() bool {
		handled = slices.Concat(workers[0].starts(), workers[1].starts())
		return len(handled) >= jobs
	})
	Equal(t, "handlers", len(handled), jobs)
	Equal(t, "jobs handled", len(slices.Compact(slices.Sorted(slices.Values(jobsOf(handled))))), jobs)
	handled = slices.DeleteFunc(handled, func(f firing) bool { return f.Key == "" })
	// Node's clock has whole milliseconds, so the order added settles a tie.
	slices.SortFunc(handled, func(a, b firing) int {
		return cmp.Or(a.At.Compare(b.At), slices.Index(want, a.Job)-slices.Index(want, b.Job))
	})
	Equal(t, "order of the key", jobsOf(handled), want)
}

func fields(t *testing.T, r *rig) {
	w := r.worker(command{})
	headers := payload.Header{"X-Shop": {"Zürich", "two"}, "lower": {"case"}, "constructor": {"a: b"}}
	before := time.Now()
	w.must(soon(job{ID: "größe 7", Delay: 200, Key: "customer 42", Tags: []string{"b", "a"}, Zone: "Europe/Zurich", Headers: headers, Payload: "héllo\r\n"}))
	f := w.start(1)
	if f.Due.Before(before.Add(200*time.Millisecond)) || f.At.Before(f.Due) {
		t.Errorf("added after %s for 200ms, it was due at %s and came at %s", before, f.Due, f.At)
	}
	Equal(t, "firing", f, firing{
		ID: f.ID, Job: "größe 7", Subject: subject, Key: "customer 42", Zone: "Europe/Zurich", Payload: "héllo\r\n",
		Due: f.Due, At: f.At, Run: 1, Attempt: 1, Tags: []string{"a", "b"}, Headers: headers,
	})
}
