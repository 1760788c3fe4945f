package scheduler

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	trimInterval = 2 * time.Second
	// History is trimmed in this many steps, so it may last that much longer on disk.
	trimSteps = 48
)

var errStoreFull = payload.Errorf(payload.CodeFull,
	"the NATS store or its disk is nearly full: remove jobs, let some fire, or give JetStream more storage")

// checkRoom refuses to grow by so many jobs and live bytes, or to write so much.
func (l *leader) checkRoom(jobs int, growth, written int64) error {
	// Not full, which tells a caller, and the intake, that waiting will help.
	if growth > l.cfg.MaxBytes {
		return payload.Errorf(payload.CodeTooLarge, "%d bytes are more than the tenant's whole budget of %d: send less, or raise --max-bytes", growth, l.cfg.MaxBytes)
	}
	if have := l.byDue.Len() + l.dead.Len(); jobs > 0 && have+jobs > l.cfg.MaxJobs {
		return payload.Errorf(payload.CodeFull, "the tenant holds %d jobs and dead firings, and may hold %d: remove some, or raise --max-jobs", have, l.cfg.MaxJobs)
	}
	if growth > 0 && l.budgetBytes()+growth > l.cfg.MaxBytes {
		return payload.Errorf(payload.CodeFull, "the tenant's jobs take %d bytes, and %d more would pass its budget of %d: remove some, or raise --max-bytes",
			l.budgetBytes(), growth, l.cfg.MaxBytes)
	}
	if _, free, headroom := l.cfg.Journal.Room(); headroom > 0 && free-l.queuedBytes()-written < headroom {
		return errStoreFull
	}
	return nil
}

// hasRoomForDead reports whether a job's firing can become a dead record. If not, it goes on being
// retried. Those of recurring jobs leave half of the budgets, or one failing job could shut out all adds.
func (l *leader) hasRoomForDead(h handle) bool {
	e := l.at(h)
	size := int64(e.record.size)
	switch {
	case e.is(flagAlone):
		return true
	case !l.fitsCommit(int(size)):
		return false
	case !l.rulesOf(h).recurs():
		return true
	}
	size += int64(len(l.stateOf(h).lastError)) + 256
	return l.deadBytes+size <= l.cfg.MaxBytes/2 && l.dead.Len() <= l.cfg.MaxJobs/2 && l.checkRoom(1, size, size) == nil
}

// checkRoomForEach refuses to write a command for each job of a selection if
// that could fill the store, which would then take no removal either.
func (l *leader) checkRoomForEach(sel payload.Selection) error {
	_, free, headroom := l.cfg.Journal.Room()
	if headroom == 0 || sel.ID != "" || sel.Firing != "" {
		return nil
	}
	const largeCommand = payload.MaxIDBytes + 128
	s := spanOfSelection(sel)
	jobs := l.orderFor(s.state).countIn(s)
	if need := int64(jobs) * min(l.meanRecord(), largeCommand); jobs > 0 && need > free-l.queuedBytes()-headroom/4 {
		return payload.Errorf(payload.CodeFull,
			"the NATS store has no room to record a change to up to %d jobs: select a shorter range, or remove jobs without naming a state", jobs)
	}
	return nil
}

// ShortOfRoom reports whether the store is so full that adds are refused, or nearly so.
func (s *Scheduler) ShortOfRoom() bool {
	_, free, headroom := s.cfg.Journal.Room()
	return free < headroom+headroom/4
}

func (l *leader) shortOfRoom() bool { return l.scheduler.ShortOfRoom() }

func (l *leader) wasteIsWorthCleaning() bool {
	_, _, headroom := l.cfg.Journal.Room()
	return l.ledger.bytes-l.neededBytes() > max(headroom/8, 16<<10)
}

// waitsForRoom holds firing back while its records would use up the room that
// cleaning needs to make more.
func (l *leader) waitsForRoom() bool {
	_, free, headroom := l.cfg.Journal.Room()
	if headroom == 0 || free-l.queuedBytes() > headroom/2 {
		return false
	}
	return l.wasteIsWorthCleaning() || l.firstKept.Load() < l.ledger.floor
}

// floorsWith adds the present to the past floors, and thins them out.
func (l *leader) floorsWith(floor uint64) []pastFloor {
	keep := l.cfg.KeepFired.Milliseconds()
	floors := slices.Clone(l.settings.Floors)
	for len(floors) > 1 && floors[1].Time <= l.now-keep {
		floors = floors[1:]
	}
	if n := len(floors); n > 1 && (l.now-floors[n-2].Time < keep/trimSteps || n > 3*trimSteps) {
		floors = floors[:n-1]
	}
	return append(floors, pastFloor{l.now, floor})
}

// trim drops the commits that history no longer needs. A firing's payload was
// above the floor when it was sent, so the trim trails the floor by KeepFired,
// or by less where the budget or the store is short.
func (l *leader) trim() {
	c := &l.cleaner
	short := l.shortOfRoom()
	floorRose := c.durableFloor != c.trimmedFloor
	if c.trimming || time.Since(c.trimmedAt) < trimInterval && (!floorRose || !short && l.cfg.KeepFired > 0) {
		return
	}
	var before uint64
	for _, past := range l.settings.Floors {
		if past.Time <= l.now-l.cfg.KeepFired.Milliseconds() {
			before = past.Floor
		}
	}
	stored, _, _ := l.cfg.Journal.Room()
	first := l.firstKept.Load()
	// With no firing to remember, what lies below the floor would only slow the server's start.
	noHistory := l.settings.History < max(before, first, 1) && l.inFlight == 0
	if short || l.cfg.KeepFired == 0 || noHistory {
		before = c.durableFloor
	} else if excess := stored - l.cfg.MaxBytes; excess > 0 && first > 0 && first < c.durableFloor {
		// Commits differ in size, so this is a guess, which the next trim betters.
		share := min(float64(excess)/float64(max(stored-l.ledger.bytes, 1))+0.05, 1)
		before = max(before, first+1+uint64(share*float64(c.durableFloor-first)))
	}
	if before = min(before, c.durableFloor); !short {
		before = min(before, l.receipts.oldestRecord())
	}
	c.trimming, c.trimmedFloor = true, c.durableFloor
	l.workers.Go(func() {
		if first, err := l.cfg.Journal.Trim(l.ctx, before); err == nil {
			l.firstKept.Store(first)
		} else if IsUnreadable(err) {
			l.mail.Post(func() { l.fail(err) })
		} else if l.ctx.Err() == nil {
			l.cfg.Logger.Debug("cannot trim the journal just now", "error", err)
		}
		l.mail.Post(func() { c.trimming, c.trimmedAt = false, time.Now() })
	})
}
