package core

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// Survey reports on a slice of the jobs in a span, and leaves the reckoning to its caller. It is asked again until it is complete.
// It brings nothing from disk into the index.
type Survey struct {
	Call
	Span      record.Span
	IDs       index.IDFilter
	From      index.Slot // The next slice starts here.
	Schedules bool       // It wants the jobs that may fire again, and not the due times of all.

	Dues      []int64
	Scheduled []Scheduled
	Complete  bool
}

// Scheduled is where a job stands in its schedule.
type Scheduled struct {
	State   record.State
	Options string // [timing.DecodeRules] reads these.
}

func sharedOptions(profile []byte) []byte {
	_, options, _ := record.SplitProfile(profile) // The index has read it before.
	_, shared := record.SplitLabels(options)
	return shared
}

func (v *viewer) survey(r *Survey) error {
	x, span, ids, schedules := v.jobs, r.Span, r.IDs, r.Schedules
	kind := index.KindsFor(span.State)[0]
	wanted := scan{Range: v.rangeOf(span, kind, r.From)}
	wanted.Wanted = func(row *record.Row) bool {
		return (!schedules || row.State.Fires() && len(sharedOptions(row.Profile)) > 0) && span.Selects(row) && ids.TakesRow(row)
	}
	page, ok := v.pager.page(&r.scan, wanted)
	if !ok {
		return errAwaitsDisk
	}
	r.Dues, r.Scheduled = r.Dues[:0], r.Scheduled[:0]
	before, visits := index.Earlier(page.Before, index.SpanEnd(span)), 0
	x.Ascend(kind, span.Tag, r.From, func(at index.Slot) bool {
		if visits++; !at.Before(before) || visits > v.Limits.Slice {
			before = index.Earlier(before, at)
			return false
		}
		switch h := at.Handle; {
		case schedules && !x.RulesOf(h).Recurs(), !v.flights.selects(span, h), !ids.TakesEntry(x, h):
		case !schedules:
			r.Dues = append(r.Dues, at.Time)
		default:
			if s := x.StateOf(h); s.Fires() {
				r.Scheduled = append(r.Scheduled, Scheduled{s, string(sharedOptions([]byte(x.ProfileOf(x.At(h)).Encoded)))})
			}
		}
		return true
	})
	for row := range v.pager.onlyOnDisk(page, before) {
		if schedules {
			r.Scheduled = append(r.Scheduled, Scheduled{row.State, string(sharedOptions(row.Profile))})
		} else {
			r.Dues = append(r.Dues, row.State.Next())
		}
	}
	r.From, r.Complete = before, !before.Before(index.SpanEnd(span))
	return nil
}

// outlook gives the schedule of a job that stands at a state. The rules need not be bound to the calendars.
func (v *viewer) outlook(rules *timing.Rules, s record.State) *payload.Preview {
	return new(rules.With(v.jobs.Calendars).Outlook(s, v.now))
}
