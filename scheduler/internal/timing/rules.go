// Package timing says when a job is next due: periods, cron entries, jitter and missed firings. It has no clock.
package timing

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/cron"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Rules are a job's schedule and options, ready to compute with. Jobs that declare the same ones share them.
type Rules struct {
	Spec payload.Spec // This has no id, target, headers or payload, and no start but an interval's.

	Cron                  *cron.Entry
	interval              *calendar.Interval
	Shift                 int64 // Every cron tick is this much later.
	Period, until         int64
	Repeat                int64 // Negative means for ever.
	Grace, jitter         int64
	Limit, Attempts       int64
	fromEnd, all, skipOld bool

	zone      *time.Location
	offDay    payload.OffDay
	calendars Calendars
	clock     *calendar.Clock
}

// Plain are the rules of a one-shot job with no options.
var Plain, _ = NewRules(&payload.Spec{})

// Options is the part of a declaration that makes its rules, and that jobs share:
// every field of the table but those that are each job's own.
func Options(spec *payload.Spec) payload.Spec {
	options := *spec
	options.ID, options.Target, options.RequestID, options.IfExists = "", "", "", ""
	options.Headers, options.Payload, options.At, options.Immediate = nil, nil, time.Time{}, false
	options.Key, options.Tags, options.Paused = "", nil, false
	if spec.Cron == "" {
		options.Delay = 0
	}
	if !spec.Every.IsZero() {
		options.At = time.UnixMilli(record.CeilUnixMilli(spec.At)) // Every tick counts from it.
	}
	if !spec.Until.IsZero() && spec.At.Equal(spec.Until) {
		options.Until = time.UnixMilli(record.CeilUnixMilli(spec.Until)) // The start is rounded up too.
	}
	return options
}

// NewRules fails only for a cron entry or a zone that is wrong.
func NewRules(spec *payload.Spec) (*Rules, error) {
	r := &Rules{
		Spec: Options(spec), Period: record.CeilMillis(spec.Period), until: math.MaxInt64,
		Grace: record.CeilMillis(cmp.Or(spec.Grace, payload.DefaultGrace)), jitter: record.CeilMillis(spec.Jitter),
		Limit: cmp.Or(int64(spec.Limit), math.MaxInt64), Attempts: int64(cmp.Or(spec.Attempts, payload.DefaultAttempts)),
		fromEnd: spec.Spacing == payload.SpacingDelay, all: spec.Misfire == payload.MisfireAll, skipOld: spec.Misfire == payload.MisfireSkip,
	}
	if !spec.Until.IsZero() {
		r.until = r.Spec.Until.UnixMilli()
	}
	if spec.Repeat != nil {
		r.Repeat = int64(*spec.Repeat)
	} else if r.Period > 0 {
		r.Repeat = payload.Forever
	}
	var err error
	if r.zone, err = spec.Location(); err != nil {
		return nil, err
	}
	if spec.Cron != "" {
		if r.Cron, err = cron.Parse(spec.Cron, cron.Dialect(spec.Dialect), r.zone); err != nil {
			return nil, &payload.Error{Code: payload.Invalid(payload.FieldCron, "").Code, Message: err.Error()}
		}
		// A dialect that makes no difference is not kept, so that it does not bind a later entry.
		if r.Shift = record.CeilMillis(spec.Delay); spec.Dialect != "" && needsNoDialect(spec.Cron, r.Cron, r.zone) {
			r.Spec.Dialect = ""
		}
	} else if !spec.Every.IsZero() {
		r.interval = &calendar.Interval{Every: spec.Every, Start: r.Spec.At.UnixMilli(), Zone: r.zone}
	}
	r.offDay = cmp.Or(spec.OffDay, r.defaultOffDay())
	return r, nil
}

// Recurs reports whether a job may fire more than once.
func (r *Rules) Recurs() bool { return r.HasTicks() || r.Repeat != 0 }

// HasTicks reports whether the job's due times follow the calendar and the clock, by a cron entry or an interval.
func (r *Rules) HasTicks() bool { return r.Cron != nil || r.interval != nil }

// SameTicks reports whether two jobs have the same ticks, or both have none.
func (r *Rules) SameTicks(other *Rules) bool {
	switch {
	case !r.HasTicks() || !other.HasTicks():
		return r.HasTicks() == other.HasTicks()
	case !r.SameZone(other):
		return false
	case r.Cron != nil && other.Cron != nil:
		return r.Shift == other.Shift && r.Cron.Matches(other.Cron)
	}
	return r.Spec.Every == other.Spec.Every && r.Spec.At.Equal(other.Spec.At)
}

// SameZone takes two names of one zone for the same, such as UTC and Etc/UTC. Any that differ do so within a few decades.
func (r *Rules) SameZone(other *Rules) bool {
	a, b := r.zone, other.zone
	for t := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC); a != b && !t.IsZero() && t.Year() < 2060; {
		_, offsetA := t.In(a).Zone()
		_, offsetB := t.In(b).Zone()
		_, endA := t.In(a).ZoneBounds()
		_, endB := t.In(b).ZoneBounds()
		if offsetA != offsetB || !endA.Equal(endB) {
			return false
		}
		// Past its table, Go can give a year's last day as the end of a stretch that holds it.
		if t = endA; !t.IsZero() {
			t = t.Add(48 * time.Hour)
		}
	}
	return true
}

// Dialect is empty for a job with no cron entry.
func (r *Rules) Dialect() payload.Dialect {
	if r.Cron == nil {
		return ""
	}
	return payload.Dialect(r.Cron.Dialect())
}

// DecodeRules reads stored options.
func DecodeRules(encoded []byte) (*Rules, error) {
	spec, err := record.DecodeOptions(encoded)
	if err != nil {
		return nil, err
	}
	decoded, err := NewRules(&spec)
	if err != nil {
		return nil, fmt.Errorf("%w a job's schedule (%w)", record.ErrNewer, err)
	}
	return decoded, nil
}
