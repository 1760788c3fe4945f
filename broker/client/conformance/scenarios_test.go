//go:build unix

package conformance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const subject = "orders.timeout"

var scenarios = []struct {
	name string
	run  func(*testing.T, *rig)
}{
	{"failover in mid-add", failoverInMidAdd},
	{"failover in mid-handler", func(t *testing.T, r *rig) { failoverInMidHandler(t, r, syscall.SIGKILL) }},
	{"handover in mid-handler", func(t *testing.T, r *rig) { failoverInMidHandler(t, r, syscall.SIGTERM) }},
	{"failover while held", failoverWhileHeld},
	{"killed worker", killedWorker},
	{"frozen worker", frozenWorker},
	{"worker frozen in a handover", workerFrozenInAHandover},
	{"worker that reconnects", workerThatReconnects},
	{"slow handler", slowHandler},
	{"removal", removal},
	{"snooze", snooze},
	{"failures", failures},
	{"drain", drain},
	{"burst", burst},
	{"fields and refusals", fieldsAndRefusals},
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

// Some adds are stored, and their replies are lost with the leader. Others are sent while there is none.
func failoverInMidAdd(t *testing.T, r *rig) {
	const each = 20
	r.scheduler()
	relay := r.relay()
	d := r.driverAt(relay.url)
	add := soon(job{Delay: 3_600_000})
	sent := []int{d.send(add)}
	d.succeeds(sent[0])

	relay.deaf.Store(true)
	for range each {
		sent = append(sent, d.send(add))
	}
	Eventually(t, "the adds are stored", func() bool { return r.stats().Jobs >= len(sent) })
	r.leader.kill()
	relay.reset()
	for range each {
		sent = append(sent, d.send(add))
	}

	var acknowledged, stored []string
	for _, n := range sent {
		added := d.succeeds(n)
		Equal(t, "status", added.Status, payload.StatusCreated)
		acknowledged = append(acknowledged, added.ID)
	}
	for job, err := range r.client.List(t.Context(), payload.ListQuery{}) {
		stored = append(stored, Must(job, err).ID)
	}
	Equal(t, "jobs", slices.Sorted(slices.Values(stored)), slices.Sorted(slices.Values(acknowledged)))
}

// One handler ends while there is no leader, and one outlasts the failover. Neither runs again.
func failoverInMidHandler(t *testing.T, r *rig, signal syscall.Signal) {
	r.scheduler()
	w := r.worker(command{})
	w.must(soon(job{ID: "a"}))
	w.must(soon(job{ID: "b"}))
	first, second := w.start(1), w.start(2)
	r.awaitHolds(first, second)
	old := r.stats().Leader
	r.leader.signal(signal)
	w.end(first, "done", 0)
	Eventually(t, "the successor has the first result", func() bool { stats := r.stats(); return stats.Leader != old && stats.Jobs == 1 })
	w.end(second, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1", "b delivered 1"})
	Equal(t, "handlers", len(w.starts()), 2)
}

// The successor would send none of these again, and must learn of them from the worker.
func failoverWhileHeld(t *testing.T, r *rig) {
	r.scheduler()
	w := r.worker(command{})
	for _, id := range []string{"ends", "fails", "removed"} {
		w.must(soon(job{ID: id, Key: id, Attempts: 1}))
	}
	w.start(3)
	running := map[string]firing{}
	for _, f := range w.starts() {
		running[f.Job] = f
	}
	r.awaitHolds(w.starts()...)
	w.must(soon(job{ID: "behind", Key: "removed", Payload: quick}))
	Must(r.client.Remove(t.Context(), payload.ByID("removed")))
	Must(r.client.Standby(t.Context()))
	old := r.stats().Leader
	r.leader.kill()
	w.end(running["fails"], "fail", 0)
	Eventually(t, "the successor knows all three", func() bool { s := r.stats(); return s.Leader != old && s.Dead == 1 && s.InFlight == 2 })
	w.end(running["ends"], "done", 0)
	Eventually(t, "the result is taken", func() bool { return r.stats().Jobs == 1 })
	Must(r.client.Start(t.Context()))
	Eventually(t, "the last job waits for its key", func() bool { return Must(r.client.Why(t.Context(), "behind")).Reason == payload.ReasonKey })
	Must(r.client.Interrupt(t.Context(), payload.ByID("removed")))
	Eventually(t, "the handler is told", func() bool { return len(w.aborts()) > 0 })
	w.end(running["removed"], "fail", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"behind delivered 1", "ends delivered 1", "fails dead 1"})
	Equal(t, "handlers", len(w.starts()), 4)
}

func killedWorker(t *testing.T, r *rig) {
	doomed := r.worker(command{Ack: 3_600_000})
	doomed.must(soon(job{ID: "a", Backoff: 3_600_000}))
	first := doomed.start(1)
	r.awaitHolds(first)
	heir := r.worker(command{})
	doomed.kill()
	again := heir.start(1)
	Equal(t, "firing", again.ID, first.ID)
	Equal(t, "attempt", again.Attempt, 2)
	heir.end(again, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 2"})
}

// The new leader never hears the frozen worker, and must still not wait an hour for the firings that go its way.
func workerFrozenInAHandover(t *testing.T, r *rig) {
	const jobs = 24
	r.scheduler()
	frozen, healthy := r.worker(command{Ack: 3_600_000}), r.worker(command{})
	r.awaitHeartbeats(4, func(beat payload.Heartbeat) bool { return beat.Peers == 2 }, func() {})
	old := r.stats().Leader
	frozen.signal(syscall.SIGSTOP)
	r.leader.signal(syscall.SIGTERM)
	Eventually(t, "the successor leads", func() bool { return r.stats().Leader != old })
	for range jobs {
		healthy.must(soon(job{Payload: quick}))
	}
	Equal(t, "finished", len(r.finished()), jobs)
	healthy.start(jobs)
}

// A firing that goes down with the old connection must not wait an hour, nor use up an attempt.
func workerThatReconnects(t *testing.T, r *rig) {
	relay := r.relay()
	w := r.driverAt(relay.url)
	w.must(command{Do: "work", Subject: subject, Ack: 3_600_000})
	other := r.driver()
	other.must(command{Do: "remove", ID: "none"}) // It has connected, and so can add while the worker still counts as alive.
	relay.deaf.Store(true)
	other.must(soon(job{ID: "a", Payload: quick}))
	Eventually(t, "the firing is sent", func() bool { return r.runner().InFlight == 1 })
	relay.reset()
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1"})
}

// What piles up for a worker that stands still must not start when it wakes, since it may have been removed.
func frozenWorker(t *testing.T, r *rig) {
	w := r.worker(command{})
	other := r.driver()
	other.must(command{Do: "remove", ID: "none"}) // It has connected, and so can add while the worker still counts as alive.
	w.signal(syscall.SIGSTOP)
	other.must(soon(job{ID: "removed", Payload: quick}))
	Eventually(t, "the worker is taken for dead", func() bool { return r.runner().Workers == 0 })
	Equal(t, "removed", other.must(command{Do: "remove", ID: "removed"}).Removed, 1)
	w.signal(syscall.SIGCONT)
	w.must(soon(job{ID: "later", Payload: quick}))
	r.finished()
	w.start(1)
	Equal(t, "handled", jobsOf(w.starts()), []string{"later"})
}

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

func removal(t *testing.T, r *rig) {
	w := r.worker(command{Concurrency: 1})
	w.must(soon(job{ID: "running", Backoff: 1}))
	f := w.start(1)
	w.must(soon(job{ID: "waiting", Payload: quick}))
	Equal(t, "removed", w.must(command{Do: "remove", ID: "waiting"}).Removed, 1)
	Equal(t, "removed again", w.must(command{Do: "remove", ID: "waiting"}).Removed, 0)
	Equal(t, "interrupted", w.must(command{Do: "remove", ID: "running", Interrupt: true}).Removed, 1)
	Eventually(t, "the handler is told", func() bool { return len(w.aborts()) > 0 })
	Equal(t, "aborts", w.aborts(), []abort{{ID: f.ID, Interrupted: true}})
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

// The first snooze may go in a reply, and the second must go in a heartbeat.
func snooze(t *testing.T, r *rig) {
	w := r.worker(command{})
	w.must(soon(job{ID: "a", Attempts: 1}))
	w.start(1)
	r.awaitHolds(endAndAwaitNext(t, w, "snooze", 300))
	f := endAndAwaitNext(t, w, "snooze", 300)
	Equal(t, "attempt", f.Attempt, 1)
	w.end(f, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1"})
}

func failures(t *testing.T, r *rig) {
	w := r.worker(command{})
	w.must(soon(job{ID: "a", Attempts: 3, Backoff: 1}))
	Equal(t, "last at first", w.start(1).Last, false)
	r.awaitHolds(endAndAwaitNext(t, w, "retry", 300))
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
	Eventually(t, "it takes no more", func() bool { return r.runner().Free == 0 })
	old.must(soon(job{ID: "waiting", Payload: quick}))
	if _, early := old.answered(draining); early {
		t.Error("the drain did not wait for the handler")
	}
	r.awaitHeartbeats(1, func(beat payload.Heartbeat) bool { return beat.Leaving }, func() { old.end(f, "done", 0) })
	old.succeeds(draining)
	old.kill()
	Equal(t, "the next worker's first", r.worker(command{}).start(1).Job, "waiting")
	Equal(t, "history", outcomes(r.finished()), []string{"running delivered 1", "waiting delivered 1"})
	Equal(t, "handled", jobsOf(old.starts()), []string{"running"})
	Equal(t, "aborts", old.aborts(), nil)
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

func fieldsAndRefusals(t *testing.T, r *rig) {
	w := r.worker(command{})
	headers := payload.Header{"X-Shop": {"Zürich", "two"}, "lower": {"case"}}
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

	for code, c := range map[payload.Code]command{
		"exists":          soon(job{ID: "größe 7", IfExists: payload.IfExistsFail}),
		"invalid_zone":    soon(job{Zone: "Mars/Olympus"}),
		"invalid_id":      soon(job{ID: "a\r\nSched-Key: b"}),
		"invalid_tags":    soon(job{Tags: []string{"a,b"}}),
		"invalid_headers": soon(job{Headers: payload.Header{"Sched-Priority": {"9"}}}),
		"too_large":       soon(job{Payload: strings.Repeat("x", 1<<20)}),
		"invalid_target":  {Do: "work", Subject: "orders timeout"},
	} {
		Equal(t, "code", w.await(w.send(c)).Code, code)
	}
	Equal(t, "jobs", r.stats().Jobs, 1)
}
