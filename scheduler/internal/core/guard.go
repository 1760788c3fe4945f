package core

import (
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// counting goes before a sweep whose request gives at_most. Other requests are served meanwhile, as if they
// came after both: one that would change a selected entry waits, and an entry that enters the selection is spared.
type counting struct {
	*selector
	sweep           sweep // This is as it began.
	selection       payload.Selection
	matched, atMost int
	then            func(newcomers map[index.Handle]bool)

	changing  index.Handle // This entry was selected before the change that is being made.
	newcomers map[index.Handle]bool
}

// guard calls a function, unless more entries match than the selection allows. It passes on those that have come since, which are to be spared.
func (s *selector) guard(sel payload.Selection, w sweep, then func(newcomers map[index.Handle]bool)) {
	if sel.AtMost == nil {
		then(nil)
		return
	}
	w.counting = &counting{selector: s, sweep: w, atMost: *sel.AtMost, selection: sel, then: then, newcomers: map[index.Handle]bool{}}
	w.visitor, w.count = w.counting, func(*record.Row) { w.counting.matched++ }
	s.sweeper.start(sel, w, nil)
}

func (v *counting) visit(h index.Handle) {
	if !v.jobs.At(h).Is(record.FlagKept) {
		v.matched++
	}
}

func (v *counting) finish() {
	// Any submission that still waits may match, but all that have one id are one job.
	if waiting := v.intake.waiting(v.selection, v.sweep.request.Header().After); v.selection.ID == "" {
		v.matched += waiting
	} else {
		v.matched = max(v.matched, min(waiting, 1))
	}
	if v.matched > v.atMost {
		v.log.answer(v.sweep.request, payload.TooMany(v.matched, v.atMost))
		return
	}
	v.then(v.newcomers)
}

func (v *counting) selects(h index.Handle) bool {
	return h != 0 && !v.newcomers[h] && v.sweeper.selects(&v.sweep, h)
}

func (v *counting) noteChanging(h index.Handle) {
	if v.changing = 0; v.selects(h) {
		v.changing = h
	}
}

func (v *counting) noteChanged(h index.Handle) {
	if v.changing != h && v.selects(h) {
		v.newcomers[h] = true
	}
	v.changing = 0
}

func (v *counting) noteRemoving(h index.Handle) {
	v.changing = 0
	delete(v.newcomers, h)
}

// holdsUp is for a request whose entries are in memory.
func (v *counting) holdsUp(request Request) bool {
	switch r := request.(type) {
	case *Find, *Explain, *Export:
		return false
	case *Take:
		// What was submitted before a removal is for it to withdraw.
		if removal, ok := v.sweep.request.(*Remove); ok && slices.ContainsFunc(r.Submissions, func(s Submission) bool { return removal.After.Covers(s.Position) }) {
			return true
		}
	}
	return slices.ContainsFunc(v.sweeper.named(request), v.selects)
}

// checkRevision passes a request that names none, and a job that is gone.
func checkRevision(jobs *index.Index, h index.Handle, seen int64) error {
	if seen == 0 || h == 0 {
		return nil
	}
	if now := jobs.StateOf(h); seen != now.Revision() {
		return payload.Errorf(payload.CodeConflict, "job %s has changed since revision %d, and is at %d: get it again", payload.Quote(jobs.JobID(h)), seen, now.Revision())
	}
	return nil
}
