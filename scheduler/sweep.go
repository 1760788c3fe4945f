package scheduler

import (
	"slices"

	"github.com/natsched/natsched/payload"
)

// sweep visits the entries of a span a slice at a time, so that jobs go on
// firing. Requests wait until it is done.
type sweep struct {
	span   span
	orders []order // Those that are still to be gone through.
	from   slot
	visit  func(handle)
	done   func()

	// spared is set for a removal that was journalled as one command. That took
	// effect when it was written: an entry that it covers is removed when first
	// touched, and one that moves into the span afterwards is spared.
	spared map[handle]bool
}

func (l *leader) advanceSweep() {
	sw := l.sweep
	// A removal that is one command has nothing more to write.
	if sw == nil || sw.spared == nil && !l.mayAccept() {
		return
	}
	l.busy = true
	batch := sw.orders[0].slice(l.slots[:0], sw.from, sw.span.to, sliceSize)
	for _, at := range batch {
		sw.from = at.successor()
		if l.live(at.handle) && !sw.spared[at.handle] && l.selects(sw.span, at.handle) {
			sw.visit(at.handle)
		}
	}
	if l.slots = batch; len(batch) == sliceSize {
		return
	}
	if sw.orders, sw.from = sw.orders[1:], sw.span.start(); len(sw.orders) == 0 {
		l.sweep = nil
		sw.done()
	}
}

// doomed removes an entry now if the removal under way covers it.
func (l *leader) doomed(h handle) bool {
	sw := l.sweep
	if sw == nil || sw.spared == nil || sw.spared[h] || !l.inSpan(sw.span, l.at(h)) {
		return false
	}
	sw.visit(h)
	return true
}

func (l *leader) selects(s span, h handle) bool {
	if s.hasStoredState() {
		return l.inSpan(s, l.at(h))
	}
	e := l.at(h)
	return !e.is(flagKept) && s.covers(e.due, l.profileOf(e).target) && l.stateNamed(h) == s.state
}

func spanOfSelection(sel payload.Selection) span {
	if !sel.At.IsZero() {
		sel.From, sel.To = sel.At, sel.At
	}
	return spanOf(sel.From, sel.To, sel.Target, sel.State)
}

// forSelected visits what a selection picks, now or in a sweep, and then calls done.
func (l *leader) forSelected(sel payload.Selection, visit func(handle), done func()) {
	s := spanOfSelection(sel)
	var named []handle
	switch {
	case sel.ID != "":
		named = append(slices.Clone(l.alone[sel.ID]), l.find([]byte(sel.ID)))
	case sel.Firing != "":
		named = []handle{l.findFiring(sel.Firing)}
	default:
		l.sweep = &sweep{span: s, orders: l.removableBy(s.state), from: s.start(), visit: visit, done: done}
		return
	}
	for _, h := range named {
		if h != 0 && l.live(h) && l.selects(s, h) {
			visit(h)
		}
	}
	done()
}

// announceChange tells listeners of a change to a selection: by id, or by count.
func (l *leader) announceChange(kind payload.EventKind, id string, count int) {
	switch {
	case count == 0:
	case id != "":
		l.emit(payload.Event{Kind: kind, ID: id})
	default:
		l.emit(payload.Event{Kind: kind, Count: int64(count)})
	}
}

// namedID is the id of the job that a selection names, if it names one.
func (l *leader) namedID(sel payload.Selection) string {
	if h := l.findFiring(sel.Firing); h != 0 {
		return l.jobID(h)
	}
	return sel.ID
}

// findFiring finds a firing that stands alone. No firing has the empty id.
func (x *index) findFiring(id string) handle { return x.find(firingKey(id)) }
