package sim

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

func (m *model) checkStep(t *term, env *core.Env, e *core.Effects) {
	// A leader that has been replaced may find that its successor has trimmed what it needs.
	if e.Err != nil && !isIndexDamage(e.Err) && (t.current() || !record.IsUnreadable(e.Err)) {
		failf("the term ended with: %v", e.Err)
	}
	for _, f := range e.Send {
		if !env.Leased {
			failf("%s was sent with no lease", f.ID())
		}
		// A retry follows the clock back, since its firing has been due already.
		if f.Attempt == 1 && !f.Inherited && f.Next > env.Wall.UnixMilli() {
			failf("early: %s is to go out at %d, and was sent at %d", f.ID(), f.Next, env.Wall.UnixMilli())
		}
	}
}

func (m *model) checkTrim(before uint64) {
	if before > m.floor {
		failf("lost: the journal is trimmed up to %d, past its floor of %d", before, m.floor)
	}
}

// attempt is a firing that has left an instance.
type attempt struct {
	term     *term
	firing   *core.Firing
	id, key  string
	declared *declaration
	job      *job // This is nil if the leader had been replaced.
}

// delivery is the latest time that a worker took a firing.
type delivery struct {
	commit uint64 // This was the journal's last.
	late   bool   // The firing may have been recorded as dead by the time that the leader hears.
	term   *term  // This is nil once the worker has taken its answer back.
	// reopened says that it has, which earns a retry even if the kept firing has been sent meanwhile.
	reopened bool
}

// begin checks a firing as it leaves. Delivery is at least once, so a leader that has been replaced may send what it knew of.
func (m *model) begin(t *term, f *core.Firing) *attempt {
	header := payload.Header{}
	a := &attempt{term: t, firing: f, id: f.ID(), declared: m.declarationOf(f.Message(header))}
	a.key = header.Get(payload.HeaderFiredKey)
	m.report.Firings++
	t.observer.left(a.id)
	m.hash([]byte(a.id))
	m.logf("instance %d sends %s, %v", t.host.number, a.id, a.declared)
	if !t.current() {
		return a
	}
	key := f.JobID
	if f.OwnID != "" {
		key = string(record.FiringKey(f.OwnID))
	}
	j := m.jobs[key]
	switch {
	case j == nil || j.declared != a.declared || j.firingID() != a.id || j.target != f.Target || j.Is(record.FlagDead|record.FlagKept):
		failf("returned: %s of %v was sent, where the journal has %v", a.id, a.declared, j)
	case j.attempt != nil && j.attempt.term == t:
		failf("overlap: %v was sent while %s was under way", j, j.attempt.id)
	case f.OwnID == "" && m.delivered[a.id].term == t && !m.delivered[a.id].reopened:
		failf("repeated: one leader delivered %v twice", j)
	case j.Is(record.FlagPaused) && (j.Resume == 0 || j.Is(record.FlagRunPaused)) && m.clients.resuming[t] == 0 && !m.pauseIsUp(j):
		failf("early: %v was sent while paused", j)
	}
	a.job, j.attempt, j.sentDue = j, a, f.Due
	return a
}

func (m *model) end(a *attempt, verdict core.Verdict) {
	m.logf("%s ends with verdict %d", a.id, verdict)
	a.term.observer.ended(a.id, verdict)
	if a.job != nil && a.job.attempt == a {
		a.job.attempt = nil
	}
	if verdict == core.Delivered {
		last := m.delivered[a.id]
		m.delivered[a.id] = delivery{commit: m.journal.Last(), late: last.late, term: a.term, reopened: last.reopened && a.firing.OwnID != ""}
	}
}

// confirmLate allows a firing to end although its attempt was reported as failed. A retry may have left already.
func (m *model) confirmLate(a *attempt) {
	m.logf("%s is confirmed late", a.id)
	m.delivered[a.id] = delivery{commit: m.journal.Last(), late: true}
}

// reopen allows a firing to come back, since its worker has reported a failure after all.
func (m *model) reopen(a *attempt) {
	m.logf("%s fails late", a.id)
	a.declared.mayStore++
	m.delivered[a.id] = delivery{commit: m.delivered[a.id].commit, reopened: true}
}

func (m *model) checkAdded(d *declaration, result core.Result) {
	if result.Err == nil && core.Stores(result.Status) && !d.stored {
		failf("lost: %v was acknowledged, and is not in the journal", d)
	}
}

// removal is a request to remove, from when it is sent.
type removal struct {
	sweep
	sentAt int

	recurring []string // It has removed these jobs, whose retried firings go with them.
}

func (r *removal) covers(j *job) bool {
	dead := r.Selection
	dead.State = payload.StateDead
	return selects(r.Selection, j) || r.Tag != "" && r.State == "" && selects(dead, j)
}

func selects(sel payload.Selection, j *job) bool {
	return (sel.ID == "" || sel.ID == j.declared.id) && covers(record.SpanOfSelection(sel), j)
}

// checkRemoved follows an acknowledgement. It lets be what has changed since the request was sent.
func (m *model) checkRemoved(r *removal) {
	if span := record.SpanOfSelection(r.Selection); !r.term.current() || !span.HasStoredState() {
		return
	}
	r.checkCameFirst()
	if r.Selection == payload.ByID(r.ID) {
		for _, d := range m.declarations {
			d.removed = d.removed || d.id == r.ID && d.sentAt < r.sentAt
		}
	}
	outlasts := func(j *job) bool {
		return j.changedIn <= r.commit && !j.Is(record.FlagKept) && r.covers(j) || j.declared.removed && !j.Is(record.FlagAlone)
	}
	for _, j := range m.where(outlasts) {
		failf("returned: %v outlasts the removal of %+v", j, r.Selection)
	}
}

// checkRestated is checkRemoved for a pause, a resume or a retry.
func (m *model) checkRestated(r *core.Restate, commit uint64) {
	missed := func(j *job) bool {
		done := r.Op != payload.OpRetry && j.Is(record.FlagPaused) == (r.Op == payload.OpPause)
		return !done && j.changedIn <= commit && !j.Is(record.FlagKept|record.FlagRejected) && selects(r.Selection, j)
	}
	if record.SpanOfSelection(r.Selection).HasStoredState() {
		for _, j := range m.where(missed) {
			failf("lost: %s of %+v was acknowledged, and left %v as it was", r.Op, r.Selection, j)
		}
	}
}

// checkAudit compares a leader that was at rest with a fresh replay, with the followers that have caught up, and with the model.
func (m *model) checkAudit(audit *core.Audit) {
	m.report.Audits++
	readers := []parts{newParts(m.world, &m.journal, new(memory.Engine))}
	if err := readers[0].replica.CatchUp(context.Background(), true); err != nil {
		failf("lost: the journal cannot be replayed: %v", err)
	}
	for _, in := range m.instances {
		if x := in.replica.Index(); in.term == nil && x != nil && x.Applied == audit.Index.Applied {
			readers = append(readers, in.parts)
		}
	}
	for i, reader := range readers {
		if got, err := reader.replica.Snapshot(); !isIndexDamage(err) && !reflect.DeepEqual(got, audit.Index) {
			failf("diverged: reader %d has\n%+v\nand the leader has\n%+v", i, got, audit.Index)
		}
	}
	if got := slices.Sorted(maps.Keys(audit.Index.Entries)); !slices.Equal(got, m.keys()) {
		failf("diverged: the leader has %q, and the model %q", got, m.keys())
	}
}
