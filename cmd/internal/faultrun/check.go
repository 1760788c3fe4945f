package faultrun

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// Breach is a way to break a promise.
type Breach string

// What the checker looks for.
const (
	Lost        Breach = "lost"
	Duplicated  Breach = "duplicated"
	Early       Breach = "early"
	WrongDue    Breach = "wrong due time"
	Resurrected Breach = "fired or kept after its end"
	Unasked     Breach = "never accepted"
	OutOfOrder  Breach = "out of order"
	Miscounted  Breach = "miscounted"
)

// Violation is one broken promise.
type Violation struct {
	Breach      Breach
	Job, Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s: %s", v.Job, v.Breach, v.Detail) }

type checker struct {
	*history
	found []Violation
}

func (c *checker) report(breach Breach, job, format string, args ...any) {
	c.found = append(c.found, Violation{breach, job, fmt.Sprintf(format, args...)})
}

func at(t time.Time) string { return payload.FormatTime(t.Truncate(time.Microsecond)) }

func check(h *history) []Violation {
	c := checker{history: h}
	byJob := map[string][]message{}
	for _, m := range h.messages {
		if m.stored.Before(m.Due) {
			c.report(Early, m.Job, "due at %s, stored at %s", at(m.Due), at(m.stored))
		}
		if m.Subject != probeSubject {
			byJob[m.Job] = append(byJob[m.Job], m)
		}
	}
	for _, m := range c.handled() {
		byJob[m.Job] = append(byJob[m.Job], m)
	}
	c.keyOrder()
	c.everyTick(byJob[cronAll])
	c.mergedTicks(byJob[cronOnce])
	for _, job := range slices.Sorted(maps.Keys(h.requests)) {
		c.job(job, byJob[job])
	}
	for job := range byJob {
		if h.requests[job] == nil && job != cronAll && job != cronOnce {
			c.report(Unasked, job, "it fired, and the load did not add it")
		}
	}
	if h.preloadedLeft < h.preloaded {
		c.report(Lost, "preloaded jobs", "%d of %d are left", h.preloadedLeft, h.preloaded)
	} else if h.preloadedLeft > h.preloaded {
		c.report(Duplicated, "preloaded jobs", "%d have become %d", h.preloaded, h.preloadedLeft)
	}
	return c.found
}

// version is what became of one add.
type version struct {
	request
	stored []message
	kept   bool // it is still pending
}

func (v *version) survives() bool { return len(v.stored) > 0 || v.kept && v.parked }

func (c *checker) job(id string, messages []message) {
	var versions []version
	accounted := 0
	pendingDue, pending := c.pending[id]
	for _, r := range c.requests[id] {
		if r.outcome == refused {
			continue
		}
		v := version{request: r}
		for _, m := range messages {
			if !r.removal && string(m.Payload) == versionText(r.version) {
				v.stored = append(v.stored, m)
			}
		}
		versions, accounted = append(versions, v), accounted+len(v.stored)
	}
	if accounted < len(messages) {
		c.report(Unasked, id, "%d firings match no add, or one that was refused", len(messages)-accounted)
	}
	for i := len(versions) - 1; i >= 0 && pending; i-- {
		if versions[i].due.Equal(pendingDue) {
			versions[i].kept, pending = true, false
		}
	}
	if pending {
		c.report(WrongDue, id, "it is pending for %s, which no add asked for", at(pendingDue))
	}
	for i, v := range versions {
		if v.removal {
			continue
		}
		if len(v.stored) > 1 {
			c.report(Duplicated, id, "version %d is stored %d times", v.version, len(v.stored))
		}
		if len(v.stored) > 0 && !v.stored[0].Due.Equal(v.due) {
			c.report(WrongDue, id, "version %d was added for %s, and fired for %s", v.version, at(v.due), at(v.stored[0].Due))
		}
		if i+1 < len(versions) {
			c.changed(id, &v, &versions[i+1])
		} else if v.outcome == acknowledged && !v.survives() {
			c.report(Lost, id, "version %d was acknowledged at %s, due at %s", v.version, at(v.answered), at(v.due))
		}
	}
}

// changed checks a version that a later request tried to replace or remove.
func (c *checker) changed(id string, v, by *version) {
	if by.outcome == unknown {
		if !by.removal && !v.survives() && !by.survives() {
			c.report(Lost, id, "neither version %d nor its replacement is there", v.version)
		}
		return
	}
	fired := len(v.stored) > 0
	switch {
	case v.kept:
		c.report(Resurrected, id, "version %d is pending, though it was ended at %s", v.version, at(by.answered))
	case fired && v.due.After(by.answered):
		c.report(Resurrected, id, "version %d was ended at %s, before it was due at %s", v.version, at(by.answered), at(v.due))
	case !by.removal:
		// The answer to a replacement does not say whether a firing was in flight.
	case fired && by.reply.InFlight == 0 && v.stored[0].stored.After(by.answered):
		c.report(Resurrected, id, "version %d was stored at %s, after its removal at %s with nothing in flight",
			v.version, at(v.stored[0].stored), at(by.answered))
	case !fired && by.reply.Removed == 0:
		c.report(Lost, id, "version %d, due at %s, never fired, and its removal at %s found nothing", v.version, at(v.due), at(by.answered))
	}
}

// everyTick checks misfire "all": each tick once, with its own due time.
func (c *checker) everyTick(messages []message) {
	c.ticks(cronAll, messages, 0, func(from, to time.Time) {
		c.report(Lost, cronAll, "no tick from %s until %s", at(from), at(to))
	})
}

// mergedTicks checks misfire "once", which may pass over ticks but must not invent any.
// A count of them can go missing, with a resend that the stream drops as a duplicate.
func (c *checker) mergedTicks(messages []message) {
	var passedOver, told int64
	c.ticks(cronOnce, messages, c.deadTicks, func(from, to time.Time) {
		if passedOver += int64(to.Sub(from) / time.Second); from.Equal(c.firstTick) {
			c.report(Lost, cronOnce, "its first tick, at %s, was passed over", at(from))
		}
	})
	for _, m := range messages {
		if m.Due.Before(c.lastTick) {
			told += m.Missed
		}
	}
	if told > passedOver {
		c.report(Miscounted, cronOnce, "%d ticks were passed over, and its firings say %d", passedOver, told)
	}
}

// ticks checks what both policies promise, and tells of each run of ticks that is absent.
// A firing that was sent may be absent only if the scheduler reports it dead.
func (c *checker) ticks(job string, messages []message, dead int64, absent func(from, to time.Time)) {
	next, run := c.firstTick, int64(1)
	for _, m := range messages {
		switch {
		case m.Due.Nanosecond() != 0:
			c.report(WrongDue, job, "%s is not a tick", at(m.Due))
			continue
		case m.Due.Before(next):
			c.report(Duplicated, job, "the tick at %s is repeated or out of order", at(m.Due))
			continue
		case m.Due.After(next):
			absent(next, m.Due)
		}
		if unseen := m.Run - run; unseen < 0 || unseen > dead {
			c.report(Miscounted, job, "run %d follows run %d", m.Run, run-1)
		} else {
			dead -= unseen
		}
		next, run = m.Due.Add(time.Second), m.Run+1
	}
	if !next.After(c.lastTick) {
		c.report(Lost, job, "it fell silent at %s", at(next))
	}
}
