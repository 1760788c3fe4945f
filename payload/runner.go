package payload

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Windows: how many firings may be under way at once.
const (
	DefaultMaxInFlight = 256
	MaxMaxInFlight     = 16384
)

// The settings of a [Runner], beside FieldAck.
const (
	FieldMaxInFlight Field = "max_in_flight"
	FieldRate        Field = "rate"
)

// Runner says that the subscribers of some subjects confirm their firings.
// Where several runners match a subject, the narrowest applies.
type Runner struct {
	Target      string   `json:"target"`                  // wildcards allowed
	Ack         Duration `json:"ack,omitempty"`           // zero means DefaultAck
	MaxInFlight int      `json:"max_in_flight,omitempty"` // over all its subjects; zero means DefaultMaxInFlight
	Rate        float64  `json:"rate,omitempty"`          // most firings a second; zero means no limit

	// Learned marks a subject that nobody registered, and that must confirm because it has before.
	Learned bool   `json:"learned,omitempty"`
	Stream  string `json:"stream,omitempty"` // The stream that confirmed, if one did.
}

// Validate checks the runner and fills in its defaults.
func (r *Runner) Validate() error {
	r.Target = strings.TrimSpace(r.Target)
	if IsURL(r.Target) {
		return Invalid(FieldTarget, "is a URL, and callbacks are always confirmed: a runner takes a subject")
	}
	if err := CheckPattern(r.Target); err != nil {
		return err
	}
	r.Ack = cmp.Or(r.Ack, Duration(DefaultAck))
	r.MaxInFlight = cmp.Or(r.MaxInFlight, DefaultMaxInFlight)
	switch {
	case r.Ack < Duration(time.Millisecond):
		return Invalid(FieldAck, "%s is too short: give 1ms or more", r.Ack)
	case r.Ack > Duration(MaxAhead):
		return Invalid(FieldAck, "%v", errTooLong)
	case r.MaxInFlight < 1 || r.MaxInFlight > MaxMaxInFlight:
		return Invalid(FieldMaxInFlight, "%d is out of range: give 1 to %d", r.MaxInFlight, MaxMaxInFlight)
	case r.Rate != 0 && !(r.Rate >= 1e-6 && r.Rate <= 1e9):
		return Invalid(FieldRate, "%g is out of range: give firings a second, from 0.000001 to 1000000000", r.Rate)
	}
	return nil
}

// NarrowestRunner finds the runner that applies to a subject, or to all that a pattern matches.
func NarrowestRunner(runners []Runner, subject string) (narrowest Runner, found bool) {
	for _, runner := range runners {
		if Covers(runner.Target, subject) && (!found || Covers(narrowest.Target, runner.Target)) {
			narrowest, found = runner, true
		}
	}
	return narrowest, found
}

// Registration makes a runner, or changes some of its settings. In JSON it is one
// flat object, in which null resets a setting.
type Registration struct {
	Runner         // The settings that are not zero are changed.
	Clear  []Field // These go back to their defaults.
}

var runnerSettings = []Field{FieldAck, FieldMaxInFlight, FieldRate}

// MarshalJSON writes one flat object.
func (r Registration) MarshalJSON() ([]byte, error) {
	members := object{}
	for _, name := range r.Clear {
		members[string(name)] = json.RawMessage("null")
	}
	given, err := json.Marshal(r.Runner)
	if err == nil {
		err = json.Unmarshal(given, &members)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(members)
}

// UnmarshalJSON refuses unknown fields. A zero resets its setting as null does.
func (r *Registration) UnmarshalJSON(data []byte) error {
	*r = Registration{}
	if err := Decode(data, &r.Runner); err != nil {
		return err
	}
	members, err := parseObject(data)
	for _, name := range runnerSettings {
		if _, given := members[string(name)]; given {
			r.Clear = append(r.Clear, name)
		}
	}
	return err
}

// Validate checks the settings that are given, and leaves the others unset.
func (r *Registration) Validate() error {
	for _, name := range r.Clear {
		if !slices.Contains(runnerSettings, name) {
			return Errorf(CodeInvalidRequest, "a runner has no setting %s: use one of %q", Quote(string(name)), runnerSettings)
		}
	}
	whole := r.Runner
	err := whole.Validate()
	r.Target = whole.Target
	return err
}

// Apply returns old, which is zero for a new runner, with the changes of a valid registration made.
func (r *Registration) Apply(old Runner) Runner {
	return Runner{
		Target:      r.Target,
		Ack:         setting(r, FieldAck, r.Ack, old.Ack, Duration(DefaultAck)),
		MaxInFlight: setting(r, FieldMaxInFlight, r.MaxInFlight, old.MaxInFlight, DefaultMaxInFlight),
		Rate:        setting(r, FieldRate, r.Rate, old.Rate, 0),
	}
}

func setting[T comparable](r *Registration, name Field, given, old, standard T) T {
	if slices.Contains(r.Clear, name) {
		return cmp.Or(given, standard)
	}
	return cmp.Or(given, old, standard)
}

// Runners answers the runners operation.
type Runners struct {
	Runners []Runner `json:"runners"`
}
