package core

import (
	"maps"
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
	pager   *pager
	flights *flights

	visitor visitor // This is nil between sweeps.
	request Request
	span    record.Span
	kinds   []index.Kind // These orders are still to be gone through.
	scan    *scan
	from    index.Slot
	slots   []index.Slot

	// spared is set for a removal that was journalled as one command. That took
	// effect when it was written: an entry that it covers is removed when first
	// touched, and one that moves into the span afterwards is spared.
	spared map[index.Handle]bool
}

func (s *sweeper) active() bool { return s.visitor != nil }

// isAheadOfIndex reports whether the journal has a removal that the index has yet to finish.
func (s *sweeper) isAheadOfIndex() bool { return s.spared != nil }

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
		s.visitor, s.request, s.span, s.kinds, s.from = v, r, span, index.KindsFor(span.State), index.SpanStart(span)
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
	// The sweep may take a while to reach these, and they must not begin meanwhile.
	for _, h := range slices.Sorted(maps.Keys(s.flights.byJob)) {
		s.removeIfCovered(h)
	}
}

func (s *sweeper) advance() {
	// A removal that is one command has nothing more to write.
	if !s.active() || s.spared == nil && !s.log.mayAccept() {
		return
	}
	page, ok := s.pager.page(&s.scan, scan{Range: rangeOf(s.span, s.kinds[0], s.from)})
	if !ok {
		return
	}
	s.busy = true
	s.pager.load(page.Rows)
	end := index.SpanEnd(s.span)
	s.slots, s.from = s.jobs.Orders[s.kinds[0]].Slice(s.slots[:0], s.from, index.Earlier(page.Before, end), sliceSize), page.Before
	if len(s.slots) == sliceSize {
		s.from = s.slots[sliceSize-1].Successor()
	}
	for _, at := range s.slots {
		if s.jobs.Live(at.Handle) && !s.spared[at.Handle] && s.flights.selects(s.span, at.Handle) {
			s.visitor.visit(at.Handle)
		}
	}
	if s.from.Before(end) {
		return
	}
	if s.kinds, s.from = s.kinds[1:], index.SpanStart(s.span); len(s.kinds) == 0 {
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
