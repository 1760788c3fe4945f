//go:build unix

package conformance

import (
	"slices"
	"syscall"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// One handler ends while there is no leader, and one outlasts the failover. Neither runs again.
func failoverInMidHandler(t *testing.T, r *rig, signal syscall.Signal) {
	r.scheduler()
	w := r.worker(command{})
	w.must(soon(job{ID: "a"}))
	w.must(soon(job{ID: "b"}))
	first, second := w.start(1), w.start(2)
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
	Equal(t, "abort", w.abort(), abort{ID: running["removed"].ID, Interrupted: true})
	w.end(running["removed"], "fail", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"behind delivered 1", "ends delivered 1", "fails dead 1"})
	Equal(t, "handlers", len(w.starts()), 4)
}

// Nothing passes an earlier firing of its key: not in a retry, nor when its worker is killed, nor in a failover.
func keyOrder(t *testing.T, r *rig) {
	r.scheduler()
	doomed := r.worker(command{Ack: 3_600_000})
	for _, id := range []string{"booked", "moved", "cancelled"} {
		doomed.must(soon(job{ID: id, Key: "k", Backoff: 200}))
	}
	doomed.start(1)
	endAndAwaitNext(t, doomed, "fail", 0)
	heir := r.worker(command{})
	doomed.kill()
	heir.end(heir.start(1), "done", 0)
	heir.end(heir.start(2), "retry", 2000)
	Eventually(t, "the retry waits", func() bool { return r.stats().InFlight == 0 })
	r.leader.kill()
	heir.end(heir.start(3), "done", 0)
	heir.end(heir.start(4), "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"booked delivered 3", "cancelled delivered 1", "moved delivered 2"})
	Equal(t, "order", jobsOf(slices.Concat(doomed.starts(), heir.starts())), []string{"booked", "booked", "booked", "moved", "moved", "cancelled"})
}

// A worker that stands still for less than its ack keeps its firing and the firing's key, though another worker is idle.
func stall(t *testing.T, r *rig) {
	w := r.worker(command{Ack: 300_000})
	w.must(soon(job{ID: "a", Key: "k"}))
	f := w.start(1)
	w.must(soon(job{ID: "b", Key: "k", Payload: quick}))
	stalling := w.send(command{Do: "stall", Wait: 6000})
	idle := r.worker(command{})
	w.succeeds(stalling)
	Equal(t, "handled meanwhile", jobsOf(slices.Concat(w.starts(), idle.starts())), []string{"a"})
	w.end(f, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1", "b delivered 1"})
}

func killedWorker(t *testing.T, r *rig) {
	doomed := r.worker(command{Ack: 3_600_000})
	doomed.must(soon(job{ID: "a", Backoff: 3_600_000}))
	first := doomed.start(1)
	heir := r.worker(command{})
	doomed.kill()
	again := heir.start(1)
	Equal(t, "firing", again.ID, first.ID)
	Equal(t, "attempt", again.Attempt, 2)
	heir.end(again, "done", 0)
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 2"})
}

// The new leader never hears the frozen worker, and must not keep the firings waiting for it.
func workerFrozenInAHandover(t *testing.T, r *rig) {
	const jobs = 24
	r.scheduler()
	frozen, healthy := r.worker(command{Ack: 3_600_000}), r.worker(command{})
	r.awaitWorkers(2)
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
	relay.deaf.Store(true)
	r.add("a", quick)
	Eventually(t, "the firing is sent", func() bool { return r.runner().InFlight == 1 })
	relay.reset()
	Equal(t, "history", outcomes(r.finished()), []string{"a delivered 1"})
}

// What was sent to a worker that stands still for longer than its ack must not start when it wakes, since it may have been removed.
func frozenWorker(t *testing.T, r *rig) {
	w := r.worker(command{Ack: 2000})
	Eventually(t, "a pull waits", func() bool { return r.runner().Free > 0 })
	w.signal(syscall.SIGSTOP)
	r.add("removed", quick)
	Eventually(t, "the worker is given up", func() bool { runner := r.runner(); return runner.Workers+runner.InFlight == 0 })
	Equal(t, "removed", Must(r.client.Remove(t.Context(), payload.ByID("removed"))).Removed, 1)
	w.signal(syscall.SIGCONT)
	w.must(soon(job{ID: "later", Payload: quick}))
	r.finished()
	w.start(1)
	Equal(t, "handled", jobsOf(w.starts()), []string{"later"})
}
