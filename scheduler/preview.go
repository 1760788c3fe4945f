package scheduler

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
)

// CheckSchedule refuses what adding a valid spec at now would refuse for its
// schedule: a wrong cron entry, or one that never fires. It needs no scheduler, so
// a submission can be refused before it is acknowledged.
func CheckSchedule(spec *payload.Spec, now time.Time) error {
	r, err := newRules(spec)
	if err == nil {
		err = spec.CheckOptions()
	}
	if err == nil {
		_, err = r.firstOrRefusal(spec, now)
	}
	return err
}

// Preview gives the due times of a schedule that is declared at q.After, or
// else at now, if every firing is on time and takes none.
func Preview(q payload.PreviewQuery, now time.Time) (payload.Preview, error) {
	if q.Count < 0 || q.Count > payload.MaxPage {
		return payload.Preview{}, payload.Invalid(payload.FieldCount, "%d is out of range: give 1 to %d", q.Count, payload.MaxPage)
	}
	if err := q.ValidateSchedule(); err != nil {
		return payload.Preview{}, err
	}
	r, err := newRules(&q.Spec)
	if err != nil {
		return payload.Preview{}, err
	}
	if !q.After.IsZero() {
		now = q.After.Time
	}
	s := state{due: r.bounded(r.first(&q.Spec, now))}
	if after := now.UnixMilli(); !q.After.IsZero() && s.due <= after {
		// Only a grid that began earlier has points beyond.
		if r.period == 0 {
			s.due = never
		} else {
			s.step = (after-s.due)/r.period + 1
			s.runs, s.due = s.step, r.bounded(s.due+s.step*r.period)
			if s.runs >= r.limit || r.repeat >= 0 && s.step > r.repeat {
				s.due = never
			}
		}
	}
	const lastWritable = 253402300799999 // the end of the year 9999
	preview := payload.Preview{Next: []payload.Time{}, Dialect: r.dialect()}
	for s.due <= lastWritable && len(preview.Next) < cmp.Or(q.Count, 5) {
		preview.Next = append(preview.Next, payload.UnixMilli(s.due))
		next := r.after(&s, s.due, s.due)
		s.due, s.step, s.runs = next.due, next.step, s.runs+1
	}
	return preview, nil
}
