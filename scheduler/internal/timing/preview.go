package timing

import (
	"cmp"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// CheckSchedule refuses what adding a valid spec at now would refuse for its
// schedule: a wrong cron entry, or one that never fires. It needs no scheduler, so
// a submission can be refused before it is acknowledged.
func CheckSchedule(spec *payload.Spec, now time.Time) error {
	r, err := NewRules(spec)
	if err == nil {
		err = spec.CheckOptions()
	}
	if err == nil {
		_, err = r.FirstOrRefusal(spec, now)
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
	r, err := NewRules(&q.Spec)
	if err != nil {
		return payload.Preview{}, err
	}
	if !q.After.IsZero() {
		now = q.After.Time
	}
	s := record.State{Due: r.Bounded(r.first(&q.Spec, now))}
	if after := now.UnixMilli(); !q.After.IsZero() && s.Due <= after {
		// Only a grid that began earlier has points beyond.
		if r.Period == 0 {
			s.Due = record.Never
		} else {
			s.Step = (after-s.Due)/r.Period + 1
			s.Runs, s.Due = s.Step, r.Bounded(s.Due+s.Step*r.Period)
			if s.Runs >= r.Limit || r.Repeat >= 0 && s.Step > r.Repeat {
				s.Due = record.Never
			}
		}
	}
	const lastWritable = 253402300799999 // the end of the year 9999
	preview := payload.Preview{Next: []payload.Time{}, Dialect: r.Dialect()}
	for s.Due <= lastWritable && len(preview.Next) < cmp.Or(q.Count, 5) {
		preview.Next = append(preview.Next, payload.UnixMilli(s.Due))
		next := r.After(&s, s.Due, s.Due)
		s.Due, s.Step, s.Runs = next.Due, next.Step, s.Runs+1
	}
	return preview, nil
}
