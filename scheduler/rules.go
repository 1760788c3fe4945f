package scheduler

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/cron"
)

// rules are a job's schedule and options, ready to compute with. Jobs that
// declare the same ones share them.
type rules struct {
	spec payload.Spec // without id, target, start, headers and payload

	cron                  *cron.Entry
	shift                 int64 // of every cron tick
	period, until         int64
	repeat                int64 // negative means for ever
	grace, jitter         int64
	limit, attempts       int64
	fromEnd, all, skipOld bool
}

// plainRules are those of a one-shot job with no options.
var plainRules, _ = newRules(&payload.Spec{})

// withoutParticulars leaves the part of a declaration that makes its rules.
func withoutParticulars(spec payload.Spec) payload.Spec {
	spec.ID, spec.Target, spec.RequestID, spec.IfExists = "", "", "", ""
	spec.Headers, spec.Payload, spec.At, spec.Immediate = nil, nil, time.Time{}, false
	if spec.Cron == "" {
		spec.Delay = 0
	}
	return spec
}

func newRules(spec *payload.Spec) (*rules, error) {
	r := &rules{
		spec: withoutParticulars(*spec), period: ceilMillis(spec.Period), until: math.MaxInt64,
		grace: ceilMillis(cmp.Or(spec.Grace, payload.DefaultGrace)), jitter: ceilMillis(spec.Jitter),
		limit: cmp.Or(int64(spec.Limit), math.MaxInt64), attempts: int64(cmp.Or(spec.Attempts, payload.DefaultAttempts)),
		fromEnd: spec.Spacing == payload.SpacingDelay, all: spec.Misfire == payload.MisfireAll, skipOld: spec.Misfire == payload.MisfireSkip,
	}
	if !spec.Until.IsZero() {
		r.until = spec.Until.UnixMilli()
		if spec.At.Equal(spec.Until) {
			r.until = ceilUnixMilli(spec.Until)
			r.spec.Until = time.UnixMilli(r.until)
		}
	}
	if spec.Repeat != nil {
		r.repeat = int64(*spec.Repeat)
	} else if r.period > 0 {
		r.repeat = payload.Forever
	}
	if spec.Cron == "" {
		return r, nil
	}
	zone, err := spec.Location()
	if err != nil {
		return nil, err
	}
	if r.cron, err = cron.Parse(spec.Cron, cron.Dialect(spec.Dialect), zone); err != nil {
		return nil, &payload.Error{Code: payload.Invalid(payload.FieldCron, "").Code, Message: err.Error()}
	}
	r.shift = ceilMillis(spec.Delay)
	// A dialect that the entry tells anyway is not kept, so that it does not bind a later entry.
	if spec.Dialect != "" {
		if told, err := cron.Parse(spec.Cron, "", zone); err == nil && told.Dialect() == r.cron.Dialect() {
			r.spec.Dialect = ""
		}
	}
	return r, nil
}

func (r *rules) recurs() bool { return r.cron != nil || r.repeat != 0 }

func (r *rules) dialect() payload.Dialect {
	if r.cron == nil {
		return ""
	}
	return payload.Dialect(r.cron.Dialect())
}

// rules are stored as the names and texts of their fields.
func (w writer) rules(spec *payload.Spec) writer {
	for name, text := range spec.Given() {
		w = w.text(string(name)).text(text)
	}
	return w
}

func decodeRules(encoded []byte) (*rules, error) {
	var spec payload.Spec
	r := reader{data: encoded}
	for len(r.data) > 0 {
		name, text := r.text(), r.text()
		if r.failed {
			return nil, errMalformed
		}
		if err := spec.Set(payload.Field(name), text); err != nil {
			return nil, fmt.Errorf("%w the option %s with the value %s (%w)", errNewer, payload.Quote(name), payload.Quote(text), err)
		}
	}
	decoded, err := newRules(&spec)
	if err != nil {
		return nil, fmt.Errorf("%w a job's schedule (%w)", errNewer, err)
	}
	return decoded, nil
}

// hasOptions is false for a job that takes plainRules. It spares the commonest
// add the work of building and encoding rules.
func hasOptions(s *payload.Spec) bool {
	return s.Period|s.Grace|s.Jitter|s.Ack|s.Backoff != 0 || s.Limit|s.Attempts != 0 || s.Repeat != nil || s.BackToBack ||
		!s.Until.IsZero() || s.Cron != "" || s.Zone != "" || s.Spacing != "" || s.Misfire != "" || s.Method != ""
}
