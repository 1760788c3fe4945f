package core

import (
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// keyOrder keeps the places of the firings that are due and in no lane, so that no later one of their keys passes them.
type keyOrder struct {
	delayed   map[index.Handle]dispatch.Blocker
	unwritten []unwrittenChange // These are in order of commit.
}

// unwrittenChange is the place that a firing would have again if a commit were lost.
type unwrittenChange struct {
	commit  uint64
	blocker dispatch.Blocker
}

// blockerOf reports false for an entry that has no key, or that is not due to be sent.
func (a *agenda) blockerOf(h index.Handle, kind dispatch.Block) (dispatch.Blocker, bool) {
	p := a.jobs.ProfileOf(a.jobs.At(h))
	// The cursor may pass the place that an entry had before its change is written, as it does early in a term.
	if p.Key == "" || kind == dispatch.Delayed && !a.isReached(h) {
		return dispatch.Blocker{}, false
	}
	s := a.jobs.StateOf(h)
	if !s.Fires() || kind == dispatch.Delayed && a.letsOthersPass(h, &s) {
		return dispatch.Blocker{}, false
	}
	return dispatch.Blocker{Kind: kind, Target: p.Target, Key: p.Key, Item: a.item(h)}, true
}

// letsOthersPass is for a firing that a receiver or a calendar has put off, or that is sent again after its turn.
func (a *agenda) letsOthersPass(h index.Handle, s *record.State) bool {
	snoozed := s.Snoozed && s.RetryAt > a.now
	return snoozed || s.Is(record.FlagAlone) || a.jobs.RulesOf(h).WaitsOutTimeOff(s, a.now)
}

// holdKey is for an entry that waits outside its lane, as for a retry.
func (a *agenda) holdKey(h index.Handle) {
	if _, held := a.order.delayed[h]; held {
		return
	}
	if blocker, ok := a.blockerOf(h, dispatch.Delayed); ok {
		a.lanes.Block(&blocker)
		a.order.delayed[h] = blocker
	}
}

func (a *agenda) freeKey(h index.Handle) {
	if blocker, held := a.order.delayed[h]; held {
		delete(a.order.delayed, h)
		a.lanes.Unblock(&blocker)
	}
}

// holdKeyUntilWritten comes just before an entry changes. If the next firing of its key went at
// once, a crash could lose the change and send this one after that: A, B and then A again.
func (a *agenda) holdKeyUntilWritten(h index.Handle) {
	if a.jobs.Applied <= a.log.durable {
		return // A long removal was journalled before it got here.
	}
	if blocker, ok := a.blockerOf(h, dispatch.Unwritten); ok {
		if awaited := a.lanes.Block(&blocker); awaited {
			a.log.hurry()
		}
		a.order.unwritten = append(a.order.unwritten, unwrittenChange{a.jobs.Applied, blocker})
	}
}

func (a *agenda) freeWrittenKeys() {
	rest := a.order.unwritten
	for ; len(rest) > 0 && rest[0].commit <= a.log.durable; rest = rest[1:] {
		a.lanes.Unblock(&rest[0].blocker)
	}
	kept := copy(a.order.unwritten, rest)
	clear(a.order.unwritten[kept:])
	a.order.unwritten = a.order.unwritten[:kept]
}
