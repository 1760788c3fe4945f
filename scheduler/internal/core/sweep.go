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

// sweep is a visit to the entries of a span.
type sweep struct {
	span    record.Span
	kinds   []index.Kind // These orders are to be gone through.
	request Request
	visitor visitor
	// exclusive makes all requests wait, and not only those that need a sweep of their own.
	exclusive bool
	counting  *counting // This is the visitor, if the sweep only counts for another.
	// count is set if the visitor changes nothing. It takes the rows on disk, which then need not come into memory.
	count func(*record.Row)
	// settle, if set, follows the last visit, in each step until it reports that it is done.
	settle func() bool
	// journalled says that it is a removal which the journal has as one command.
	journalled bool
}

// sweeper takes a sweep a slice at a time, so that jobs go on firing and other requests are
// served. It is as if the sweep had been done at its start: an entry that it covers is visited
// as soon as anything else touches it, and one that changes afterwards is spared.
type sweeper struct {
	*step
	jobs    *index.Index
	log     *committer
	pager   *pager
	flights *flights

	sweep    // Its visitor is nil between sweeps.
	from     index.Slot
	spared   map[index.Handle]bool
	visiting bool
	scan     *scan
	slots    []index.Slot
}

func (s *sweeper) active() bool { return s.visitor != nil }

// sweepOf leaves out dead firings, unless the selection names their state.
func sweepOf(sel payload.Selection, r Request, v visitor) sweep {
	return sweep{span: record.SpanOfSelection(sel), kinds: index.KindsFor(sel.State), request: r, visitor: v}
}

// start visits what a selection picks: at once if that is named, which leaves any sweep under way alone, and otherwise a slice at a time.
func (s *sweeper) start(sel payload.Selection, w sweep, spared map[index.Handle]bool) {
	if sel.ID == "" && sel.Firing == "" {
		s.spared = spared
		s.begin(w)
		return
	}
	named := []index.Handle{s.jobs.FindFiring(sel.Firing)}
	if sel.ID != "" {
		named = append(slices.Clone(s.jobs.Alone[sel.ID]), s.jobs.Find([]byte(sel.ID)))
	}
	for _, h := range named {
		if h != 0 && s.jobs.Live(h) && s.selects(&w, h) {
			w.visitor.visit(h)
		}
	}
	w.visitor.finish()
}

func (s *sweeper) begin(w sweep) {
	if s.sweep, s.from = w, index.SpanStart(w.span); s.spared == nil {
		s.spared = map[index.Handle]bool{}
	}
	if w.journalled {
		commit, offset := s.log.enqueue(s.log.commands().DropSpan(w.span))
		s.jobs.Note(record.OpDropSpan, commit.Body[offset:], commit.Seq)
	}
	// The sweep may take a while to reach these, and they must not begin meanwhile.
	for _, h := range slices.Sorted(maps.Keys(s.flights.byJob)) {
		s.overtake(h)
	}
}

func (s *sweeper) selects(w *sweep, h index.Handle) bool {
	span, kind := w.span, index.KindOf(s.jobs.At(h).Flags)
	if kind == index.Dead {
		span.State = payload.StateDead
	}
	return slices.Contains(w.kinds, kind) && s.flights.selects(span, h)
}

func (s *sweeper) advance() {
	// A removal that is one command has nothing more to write. Others leave the journal time for requests.
	for left := s.Limits.SweepSlice; left > 0 && s.active() && (s.journalled || s.log.mayAccept() && len(s.log.queue) <= 2); {
		if len(s.kinds) == 0 {
			s.finish()
			return
		}
		span, kind, end := s.span, s.kinds[0], index.SpanEnd(s.span)
		if kind == index.Dead {
			span.State = payload.StateDead
		}
		page, ok := s.pager.page(&s.scan, scan{Range: s.rangeOf(span, kind, s.from)})
		if !ok {
			return
		}
		if s.count == nil {
			s.pager.load(page.Rows)
		}
		before := index.Earlier(page.Before, end)
		s.slots = s.slots[:0]
		s.jobs.Ascend(kind, span.Tag, s.from, func(at index.Slot) bool {
			if len(s.slots) == s.Limits.SweepSlice || !at.Before(before) {
				before = index.Earlier(before, at)
				return false
			}
			s.slots = append(s.slots, at)
			return true
		})
		s.from, s.busy, s.visiting, left = before, true, true, left-len(s.slots)-1
		if s.count != nil {
			for row := range s.pager.onlyOnDisk(page, before) {
				s.count(row)
			}
		}
		for _, at := range s.slots {
			if s.jobs.Live(at.Handle) && !s.spared[at.Handle] && s.selects(&s.sweep, at.Handle) {
				s.visitor.visit(at.Handle)
			}
		}
		if s.visiting = false; !s.from.Before(end) {
			s.nextKind()
		}
	}
}

func (s *sweeper) nextKind() {
	if s.kinds, s.from = s.kinds[1:], index.SpanStart(s.span); len(s.kinds) == 0 {
		s.finish()
	}
}

func (s *sweeper) finish() {
	if done := s.visitor; s.settle == nil || s.settle() {
		s.sweep, s.spared = sweep{}, nil
		done.finish()
	}
}

// isAhead reports whether the sweep has yet to reach an entry.
func (s *sweeper) isAhead(h index.Handle) bool {
	i := slices.Index(s.kinds, index.KindOf(s.jobs.At(h).Flags))
	return i > 0 || i == 0 && !s.jobs.SlotOf(h).Before(s.from)
}

// spare notes that an entry has changed since the sweep began. A visitor that moves entries must know its own.
func (s *sweeper) spare(h index.Handle) {
	if s.active() && !s.visiting && s.isAhead(h) {
		s.spared[h] = true
	}
}

// overtake visits an entry now if the sweep would later, and reports whether that has changed or removed it.
func (s *sweeper) overtake(h index.Handle) bool {
	if !s.active() || h == 0 || !s.jobs.Live(h) || s.spared[h] || !s.isAhead(h) || !s.selects(&s.sweep, h) {
		return false
	}
	before := s.jobs.StateOf(h)
	s.spared[h] = true
	s.visitor.visit(h)
	return !s.jobs.Live(h) || s.jobs.StateOf(h) != before
}

// overtakeNamed comes before a request that names some entries.
func (s *sweeper) overtakeNamed(r Request) {
	if !s.active() {
		return
	}
	for _, h := range s.named(r) {
		s.overtake(h)
	}
}

// named gives the entries that a request names. Zero stands for one that does not exist.
func (s *sweeper) named(r Request) (named []index.Handle) {
	for key := range namedKeys(r, s.jobs) {
		if record.IsFiringsKey(key) {
			named = append(named, s.jobs.Alone[string(key[1:])]...)
		} else {
			named = append(named, s.jobs.Find(key))
		}
	}
	return named
}

// pins reports whether an entry must stay in memory, since its handle is all that the sweep knows it by.
func (s *sweeper) pins(h index.Handle) bool {
	return s.spared[h] || s.counting != nil && s.counting.newcomers[h]
}

// holdsUp reports whether a request must wait for the end of the sweep.
func (s *sweeper) holdsUp(request Request) bool {
	if !s.active() {
		return false
	}
	var sel payload.Selection
	switch r := request.(type) {
	case *Remove:
		sel = r.Selection
	case *Restate:
		sel = r.Selection
	case *Shift:
		return true
	case *Audit:
		return true
	default:
		return s.exclusive
	}
	return s.exclusive || sel.ID == "" && sel.Firing == ""
}
