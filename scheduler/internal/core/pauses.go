package core

import (
	"maps"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const mostHolds = 1000

// pauses puts the tenant and its targets in standby, and ends each standby and each job's pause whose time is up.
type pauses struct {
	*step
	jobs     *index.Index
	log      *committer
	pager    *pager
	flights  *flights
	runners  *runners
	selector *selector

	scan  *scan
	slots []index.Slot
}

// endOf checks the end of a pause or a standby, and gives it as it is stored.
func (s *step) endOf(until payload.Time) (int64, error) {
	if until.IsZero() {
		return 0, nil
	}
	return record.CeilUnixMilli(until.Time), payload.CheckEnd(until, s.Wall)
}

// setStandby holds the tenant or a target, or releases it. What has not left yet is taken back.
func (p *pauses) setStandby(r *SetStandby) error {
	until, err := p.endOf(r.Until)
	if err != nil {
		return err
	}
	old, settings := &p.jobs.Settings, p.jobs.Settings
	switch {
	case r.Target == "":
		settings.Standby, settings.StandbyUntil = r.Standby, until
	case r.Standby:
		addHold(&settings, r.Target, until)
	default:
		// A URL is shown with its path hidden, so that form must release it too.
		dropHolds(&settings, func(hold string) bool { return payload.Holds(r.Target, hold) || payload.MatchTarget(r.Target, hold) })
		if i := slices.IndexFunc(settings.Holds, func(hold string) bool { return payload.Holds(hold, r.Target) }); i >= 0 {
			return payload.Invalid(payload.FieldTarget, "is held as a part of %s: start that", payload.Quote(settings.Holds[i]))
		}
	}
	same := settings.Standby == old.Standby && settings.StandbyUntil == old.StandbyUntil &&
		len(settings.Holds) == len(old.Holds) && maps.Equal(settings.HoldsUntil, old.HoldsUntil)
	if !same && (len(settings.Holds) > mostHolds || !p.runners.save(settings)) {
		return payload.Errorf(payload.CodeFull, "there is no room to hold another target (at most %d): start some, or use a wildcard", mostHolds)
	}
	if r.Standby {
		p.flights.recallUnsent(func(f *Firing) bool { return r.Target == "" || payload.Holds(r.Target, f.Target) })
	}
	return nil
}

func addHold(settings *record.Settings, target string, until int64) {
	if !slices.Contains(settings.Holds, target) {
		settings.Holds = append(slices.Clip(settings.Holds), target)
	}
	ends := map[string]int64{}
	maps.Copy(ends, settings.HoldsUntil)
	if ends[target] = until; until == 0 {
		delete(ends, target)
	}
	settings.HoldsUntil = ends
}

func dropHolds(settings *record.Settings, ends func(hold string) bool) {
	settings.Holds = slices.DeleteFunc(slices.Clone(settings.Holds), ends)
	settings.HoldsUntil = maps.Clone(settings.HoldsUntil)
	maps.DeleteFunc(settings.HoldsUntil, func(hold string, _ int64) bool { return ends(hold) })
}

// nextEnd is when a pause or a standby may next end, or never.
func (p *pauses) nextEnd() int64 {
	if p.Stopping {
		return record.Never
	}
	side := p.jobs.Side(index.PauseEnds)
	next := min(p.jobs.Settings.NextRelease(), side.Frontier.Time)
	if first, ok := side.Min(); ok {
		next = min(next, first.Time)
	}
	return next
}

// tend ends a slice of what is up, and says when it next has something to do that no reading will announce.
func (p *pauses) tend() (wake int64) {
	if p.nextEnd() <= p.now {
		p.endStandbys()
		p.endPauses()
	}
	if p.scan != nil && !p.scan.done {
		return record.Never
	}
	return p.nextEnd()
}

// endStandbys ends no hold but the one whose time is up, unlike a request, which releases the narrower ones too.
func (p *pauses) endStandbys() {
	settings := p.jobs.Settings
	if settings.NextRelease() > p.now {
		return
	}
	isUp := func(until int64) bool { return until != 0 && until <= p.now }
	if isUp(settings.StandbyUntil) {
		settings.Standby, settings.StandbyUntil = false, 0
	}
	dropHolds(&settings, func(hold string) bool { return isUp(p.jobs.Settings.HoldsUntil[hold]) })
	p.runners.save(settings) // They have shrunk, so they fit.
}

func (p *pauses) endPauses() {
	side := p.jobs.Side(index.PauseEnds)
	if side.Frontier.Time <= p.now {
		p.pager.loadSide(index.PauseEnds, &p.scan, p.now)
	}
	p.slots = side.Slice(p.slots[:0], index.FirstSlot, index.Slot{Time: p.now + 1}, p.Limits.Slice)
	resumed, id := 0, ""
	for _, at := range p.slots {
		if p.selector.sweeper.overtake(at.Handle) || !p.jobs.Live(at.Handle) {
			continue
		}
		s := p.jobs.StateOf(at.Handle)
		s.Unpause()
		p.log.setState(at.Handle, &s)
		if !s.Is(record.FlagKept) {
			resumed, id = resumed+1, p.jobs.JobID(at.Handle)
		}
	}
	if resumed > 1 {
		id = ""
	}
	p.selector.announce(payload.EventUpdated, id, resumed)
}
