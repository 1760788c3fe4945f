package core

import (
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// visitor is a change to many entries.
type visitor interface {
	visit(index.Handle)
	finish()
}

// sweeper visits the entries of a span a slice at a time, so that jobs go on
// firing. Requests wait until it is done.
type sweeper struct {
	*step
	jobs    *index.Index
	log     *committer
	flights *flights

	visitor visitor // This is nil between sweeps.
	request Request
	span    record.Span
	orders  []index.Order // These are still to be gone through.
	from    index.Slot
	slots   []index.Slot

	// spared is set for a removal that was journalled as one command. That took
	// effect when it was written: an entry that it covers is removed when first
	// touched, and one that moves into the span afterwards is spared.
	spared map[index.Handle]bool
}

func (s *sweeper) active() bool { return s.visitor != nil }

// start visits what a selection picks: at once if that is named, and otherwise in a sweep.
func (s *sweeper) start(sel payload.Selection, r Request, v visitor) {
	span := record.SpanOfSelection(sel)
	var named []index.Handle
	switch {
	case sel.ID != "":
		named = append(slices.Clone(s.jobs.Alone[sel.ID]), s.jobs.Find([]byte(sel.ID)))
	case sel.Firing != "":
		named = []index.Handle{s.jobs.FindFiring(sel.Firing)}
	default:
		s.visitor, s.request, s.span, s.orders, s.from = v, r, span, s.jobs.RemovableBy(span.State), index.SpanStart(span)
		return
	}
	for _, h := range named {
		if h != 0 && s.jobs.Live(h) && s.flights.selects(span, h) {
			v.visit(h)
		}
	}
	v.finish()
}

// journalRemoval writes the sweep that has just been started as one command.
func (s *sweeper) journalRemoval() {
	s.log.enqueue(s.log.commands().DropSpan(s.span))
	s.spared = map[index.Handle]bool{}
}

func (s *sweeper) advance() {
	// A removal that is one command has nothing more to write.
	if !s.active() || s.spared == nil && !s.log.mayAccept() {
		return
	}
	s.busy = true
	s.slots = s.orders[0].Slice(s.slots[:0], s.from, s.span.To, sliceSize)
	for _, at := range s.slots {
		s.from = at.Successor()
		if s.jobs.Live(at.Handle) && !s.spared[at.Handle] && s.flights.selects(s.span, at.Handle) {
			s.visitor.visit(at.Handle)
		}
	}
	if len(s.slots) == sliceSize {
		return
	}
	if s.orders, s.from = s.orders[1:], index.SpanStart(s.span); len(s.orders) == 0 {
		done := s.visitor
		s.visitor, s.request, s.spared = nil, nil, nil
		done.finish()
	}
}

// spare notes that an entry has changed since the removal under way was written.
func (s *sweeper) spare(h index.Handle) {
	if s.spared != nil {
		s.spared[h] = true
	}
}

// removeIfCovered removes an entry now if the removal under way covers it.
func (s *sweeper) removeIfCovered(h index.Handle) bool {
	if s.spared == nil || s.spared[h] || !s.jobs.InSpan(s.span, s.jobs.At(h)) {
		return false
	}
	s.visitor.visit(h)
	return true
}
