package payload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"
)

// Windows: how many firings may be under way at once.
const (
	DefaultMaxInFlight = 256 // This is for subscribers. Workers that pull have their places.
	DefaultMaxCalls    = 64  // This is for a callback's host.
	MaxMaxInFlight     = 16384
)

// The settings of a [Runner], beside FieldAck.
const (
	FieldMaxInFlight Field = "max_in_flight"
	FieldRate        Field = "rate"
	FieldMaxPerKey   Field = "max_per_key"
	FieldRatePerKey  Field = "rate_per_key"
	FieldStrictOrder Field = "strict_order"
)

// Runner says that the subscribers of some subjects confirm their firings.
// Where several match a subject, the limits of all apply, and the narrowest gives the time to confirm.
type Runner struct {
	Target      string   `json:"target"`                  // wildcards allowed; or a callback's host, as in https://example.com
	Ack         Duration `json:"ack,omitempty"`           // zero means DefaultAck
	MaxInFlight int      `json:"max_in_flight,omitempty"` // over all its subjects; zero means the workers' places, or DefaultMaxInFlight for subscribers
	Rate        float64  `json:"rate,omitempty"`          // most firings a second; zero means no limit
	MaxPerKey   int      `json:"max_per_key,omitempty"`   // firings of one key at once; zero means 1
	RatePerKey  float64  `json:"rate_per_key,omitempty"`  // most firings of one key a second; zero means no limit
	// StrictOrder keeps a key's later firings waiting while one is being retried, if MaxPerKey is 1. Zero means On.
	StrictOrder Switch `json:"strict_order,omitzero"`
	Set         string `json:"set,omitempty"` // the set that declares it, if one does
	// Learned marks a subject that nobody registered, and that must confirm because it has before.
	Learned bool   `json:"learned,omitempty"`
	Stream  string `json:"stream,omitempty"` // The stream that confirmed, if one did.

	RunnerLoad
}

// RunnerLoad is what the runners operation reports of a runner at that moment. It is not stored.
type RunnerLoad struct {
	Announced bool `json:"announced,omitempty"` // Its workers pull, so firings are held while there is none.
	Workers   int  `json:"workers,omitempty"`   // So many have pulled lately.
	Free      int  `json:"free,omitempty"`      // They could start so many more firings.
	InFlight  int  `json:"in_flight,omitempty"`
	Backlog   int  `json:"backlog,omitempty"`   // So many firings are due, and have yet to be sent.
	OldestDue Time `json:"oldest_due,omitzero"` // This is of the backlog.
	Held      bool `json:"held,omitempty"`      // Its target is in standby.
}

// Validate checks the runner and fills in its defaults.
func (r *Runner) Validate() error {
	r.Target = strings.TrimSpace(r.Target)
	if err := checkFilter(Time{}, Time{}, &r.Target); err != nil || r.Target == "" {
		return cmp.Or(err, CheckPattern(""))
	}
	if isOrigin(r.Target) {
		r.Target = Origin(r.Target)
	} else if IsURL(r.Target) {
		return Invalid(FieldTarget, "is a whole URL, and a runner takes a callback's host alone: give %s", Origin(r.Target))
	}
	r.Ack = cmp.Or(r.Ack, Duration(DefaultAck))
	r.MaxInFlight = cmp.Or(r.MaxInFlight, r.defaultWindow())
	r.StrictOrder = cmp.Or(r.StrictOrder, On)
	switch {
	case r.Ack < Duration(time.Millisecond):
		return Invalid(FieldAck, "%s is too short: give 1ms or more", r.Ack)
	case r.Ack > Duration(MaxAhead):
		return Invalid(FieldAck, "%v", errTooLong)
	case r.MaxInFlight < 0 || r.MaxInFlight > MaxMaxInFlight:
		return Invalid(FieldMaxInFlight, "%d is out of range: give 1 to %d", r.MaxInFlight, MaxMaxInFlight)
	case r.MaxPerKey < 0 || r.MaxPerKey > MaxMaxInFlight:
		return Invalid(FieldMaxPerKey, "%d is out of range: give 1 to %d", r.MaxPerKey, MaxMaxInFlight)
	}
	return cmp.Or(checkRate(FieldRate, r.Rate), checkRate(FieldRatePerKey, r.RatePerKey), checkSetName(r.Set))
}

func checkRate(name Field, rate float64) error {
	if rate != 0 && !(rate >= 1e-6 && rate <= 1e9) {
		return Invalid(name, "%g is out of range: give firings a second, from 0.000001 to 1000000000", rate)
	}
	return nil
}

// defaultWindow is zero for a subject, whose window depends on who takes its firings.
func (r *Runner) defaultWindow() int {
	if IsURL(r.Target) {
		return DefaultMaxCalls
	}
	return 0
}

// NarrowestRunner finds the runner that applies to a subject, or to all that a pattern matches.
func NarrowestRunner(runners []Runner, subject string) (narrowest Runner, found bool) {
	for _, runner := range runners {
		if Governs(runner.Target, subject) && (!found || Covers(narrowest.Target, runner.Target)) {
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

var runnerSettings = []Field{FieldAck, FieldMaxInFlight, FieldRate, FieldMaxPerKey, FieldRatePerKey, FieldStrictOrder}

// Whole is the registration that leaves a runner with just these settings.
func (r *Runner) Whole() Registration { return Registration{*r, slices.Clone(runnerSettings)} }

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
		MaxInFlight: setting(r, FieldMaxInFlight, r.MaxInFlight, old.MaxInFlight, r.defaultWindow()),
		Rate:        setting(r, FieldRate, r.Rate, old.Rate, 0),
		MaxPerKey:   setting(r, FieldMaxPerKey, r.MaxPerKey, old.MaxPerKey, 0),
		RatePerKey:  setting(r, FieldRatePerKey, r.RatePerKey, old.RatePerKey, 0),
		StrictOrder: setting(r, FieldStrictOrder, r.StrictOrder, old.StrictOrder, On),
		Set:         cmp.Or(r.Set, old.Set),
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
