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

func (m *model) checkStep(t *term, e *core.Effects) {
	// A leader that has been replaced may find that its successor has trimmed what it needs.
	if e.Err != nil && !isIndexDamage(e.Err) && (t.current() || !record.IsUnreadable(e.Err)) {
		failf("the term ended with: %v", e.Err)
	}
}

func (m *model) checkTrim(before uint64) {
	if before > m.floor {
		failf("lost: the journal is trimmed up to %d, past its floor of %d", before, m.floor)
	}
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
