package timing

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// CheckSchedule refuses what adding a valid spec at now would refuse for its
// schedule: a wrong cron entry, or one that never fires. It needs no scheduler, so
// a submission can be refused before it is acknowledged. It knows no calendars.
func CheckSchedule(spec payload.Spec, tenant payload.Dialect, now time.Time) error {
	if err := Settle(&spec, tenant, now); err != nil {
		return err
	}
	r, err := NewRules(&spec)
	if err == nil {
		err = spec.CheckOptions()
	}
	if err == nil {
		_, err = r.FirstOrRefusal(&spec, now)
	}
	return err
}

// Preview gives the due times of a schedule that is declared at q.After, or
// else at now, if every firing is on time and takes none.
func Preview(q payload.PreviewQuery, tenant payload.Dialect, calendars Calendars, now time.Time) (payload.Preview, error) {
	if q.Count < 0 || q.Count > payload.MaxPage {
		return payload.Preview{}, payload.Invalid(payload.FieldCount, "%d is out of range: give 1 to %d", q.Count, payload.MaxPage)
	}
	if !q.After.IsZero() {
		now = q.After.Time
	}
	if err := cmp.Or(q.ValidateSchedule(), payload.CheckZone(q.Zone), Settle(&q.Spec, tenant, now)); err != nil {
		return payload.Preview{}, err
	}
	r, err := NewRules(&q.Spec)
	if err != nil {
		return payload.Preview{}, err
	}
	r = r.With(calendars)
	if err := r.CheckCalendar(); err != nil {
		return payload.Preview{}, err
	}
	preview := payload.Preview{Next: []payload.Time{}, Dialect: r.Dialect(), Description: r.describe(&q.Spec)}
	s := record.State{Due: r.Bounded(r.first(&q.Spec, now))}
	if !q.After.IsZero() {
		r.passThrough(&s, now.UnixMilli())
	}
	if s.Due == record.Never || r.Begin(&s, now.UnixMilli()) != nil {
		return preview, nil
	}
	for s.Due <= lastWritable && len(preview.Next) < cmp.Or(q.Count, 5) && !r.InTimeOff(&s) {
		preview.Next = append(preview.Next, payload.UnixMilli(s.Due))
		r.After(&s, s.Due, s.Due).MoveTo(&s)
		s.Runs++
	}
	preview.Warning = r.holidayWarning(preview.Next)
	return preview, nil
}

// holidayWarning says so if the job's calendar does not know the holidays up to the last of some times.
func (r *Rules) holidayWarning(times []payload.Time) string {
	p := r.policy()
	if p.Calendar == nil || len(times) == 0 {
		return ""
	}
	return p.HolidayWarning(times[len(times)-1].Time)
}

// passThrough moves a job's first due time past an instant. Only a grid or an interval that began earlier has points beyond.
func (r *Rules) passThrough(s *record.State, after int64) {
	switch {
	case s.Due > after:
	case r.interval != nil:
		s.Due = r.Bounded(r.tickAfter(after))
	case r.Period == 0:
		s.Due = record.Never
	default:
		s.Step = (after-s.Due)/r.Period + 1
		s.Runs, s.Due = s.Step, r.Bounded(s.Due+s.Step*r.Period)
		if s.Runs >= r.Limit || r.Repeat >= 0 && s.Step > r.Repeat {
			s.Due = record.Never
		}
	}
}
