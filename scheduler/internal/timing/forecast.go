package timing

import (
	"iter"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// lastWritable is the end of the year 9999.
const lastWritable = 253402300799999

// Outlook is the schedule of a job that is at s, from the firing that it is at.
func (r *Rules) Outlook(s record.State, now int64) payload.Preview {
	spec := r.Spec
	if !r.Recurs() {
		spec.At = time.UnixMilli(s.Due)
	}
	if r.InTimeOff(&s) {
		r.Refit(&s, now)
	}
	r.Plan(&s, now)
	outlook := payload.Preview{Next: []payload.Time{}, Dialect: r.Dialect(), Description: r.describe(&spec)}
	if r.TooLateAt(&s) <= now {
		r.pass(&s, now)
	}
	for ; s.Due <= lastWritable && len(outlook.Next) < payload.OutlookTicks && !r.InTimeOff(&s); r.pass(&s, now) {
		outlook.Next = append(outlook.Next, payload.UnixMilli(s.Next()))
	}
	outlook.Warning = r.holidayWarning(outlook.Next)
	return outlook
}

// pass moves s past its firing, as if that were sent on time, or now if it is overdue, and took no time.
func (r *Rules) pass(s *record.State, now int64) {
	if r.TooLateAt(s) <= now {
		r.MoveOn(s, r.Skip(s, now), now)
		return
	}
	sent := max(s.Next(), now)
	r.MoveOn(s, r.After(s, sent, sent), now)
	s.Runs++
}

// LaterTicks counts the firings that follow the one that s is at, up to the last of some edges.
// It yields a span, which is -1 before the first edge, and so many more firings for it.
func (r *Rules) LaterTicks(s record.State, now int64, edges []int64) iter.Seq2[int, int64] {
	// A regular schedule can be counted a span at a time. Any other has to be walked.
	regular := r.Spec.Calendar == "" && (r.HasTicks() && r.Repeat == 0 || !r.HasTicks() && r.Period > 0)
	return func(yield func(int, int64) bool) {
		if r.Period == 0 && r.Repeat < 0 {
			return // Its receiver sets the pace.
		}
		for r.pass(&s, now); s.Due < edges[len(edges)-1]; {
			end, _ := slices.BinarySearch(edges, s.Due+1)
			firings := int64(1)
			// Jitter may carry the last ticks of a span into the next, so those are taken one by one.
			if sure := edges[end] - r.jitter; regular && s.Unshifted == 0 && s.Due < sure {
				firings = r.passBefore(&s, sure)
				r.Plan(&s, now)
			} else {
				end, _ = slices.BinarySearch(edges, s.Next()+1)
				if end == len(edges) || r.InTimeOff(&s) {
					firings = 0
				}
				r.pass(&s, now)
			}
			if !yield(min(end, len(edges)-1)-1, firings) {
				return
			}
		}
	}
}

// passBefore moves s past the firings of a regular schedule that are due before a time, and counts them.
func (r *Rules) passBefore(s *record.State, before int64) (firings int64) {
	next, left := r.SkipBefore(s, before), r.Limit-s.Runs
	if !r.HasTicks() && r.Repeat >= 0 {
		left = min(left, r.Repeat+1-s.Step)
		s.Step += next.Passed
	}
	if next.Passed >= left {
		s.Due, s.Wait = record.Never, 0
		return left
	}
	s.Due, s.Wait, s.Runs = next.Due, 0, s.Runs+next.Passed
	return next.Passed
}

// Place is the part of a state that [Rules.LaterTicks] needs, so that jobs which tick together can be counted as one.
func (r *Rules) Place(s *record.State) (place record.State) {
	place.Due, place.Flags, place.Tick, place.Resume, place.Unshifted = s.Due, s.Flags&record.FlagAlone, s.Tick, s.Resume, s.Unshifted
	place.Wait, place.ShiftedTo, place.ShiftOwed = s.Wait, s.ShiftedTo, s.ShiftOwed
	if r.jitter > 0 {
		place.Serial = s.Serial
	}
	if r.Spec.Limit > 0 {
		place.Runs = s.Runs
	}
	if r.Repeat >= 0 {
		place.Step = s.Step
	}
	return place
}
