package payload

import (
	"cmp"
	"strings"
	"time"
)

// Windows: how many firings may be under way at once.
const (
	DefaultMaxInFlight = 256
	MaxMaxInFlight     = 16384
)

// Runner says that the subscribers of some subjects confirm their firings.
// Where several runners match a subject, the narrowest applies.
type Runner struct {
	Target      string   `json:"target"`                  // wildcards allowed
	Ack         Duration `json:"ack,omitempty"`           // zero means DefaultAck
	MaxInFlight int      `json:"max_in_flight,omitempty"` // over all its subjects; zero means DefaultMaxInFlight
	Rate        float64  `json:"rate,omitempty"`          // most firings a second; zero means no limit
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
	case r.MaxInFlight < 1 || r.MaxInFlight > MaxMaxInFlight:
		return Invalid("max_in_flight", "%d is out of range: give 1 to %d", r.MaxInFlight, MaxMaxInFlight)
	case r.Rate != 0 && !(r.Rate >= 1e-6 && r.Rate <= 1e9):
		return Invalid("rate", "%g is out of range: give firings a second, from 0.000001 to 1000000000", r.Rate)
	}
	return nil
}

// Runners answers the runners operation.
type Runners struct {
	Runners []Runner `json:"runners"`
}

// Mode says whether a tenant fires its jobs.
type Mode string

// In standby a tenant accepts jobs and fires none.
const (
	ModeStarted Mode = "started"
	ModeStandby Mode = "standby"
)

// Stats describes a tenant.
type Stats struct {
	State        Mode   `json:"state"`
	Jobs         int    `json:"jobs"` // held, retrying and paused ones included; dead firings not
	Held         int    `json:"held"`
	Retrying     int    `json:"retrying"`
	Paused       int    `json:"paused"`
	Dead         int    `json:"dead"`
	InFlight     int    `json:"in_flight"`
	Next         Time   `json:"next,omitzero"` // earliest due time of a job that is not paused
	Bytes        int64  `json:"bytes"`         // of live jobs, counted against the budget
	JournalBytes int64  `json:"journal_bytes"` // history included
	Full         bool   `json:"full,omitempty"`
	LatenessP50  Millis `json:"lateness_p50_ms"` // over the latest 1,024 firings
	LatenessP99  Millis `json:"lateness_p99_ms"`
	Tenant       string `json:"tenant"`
	Leader       string `json:"leader"` // the instance that serves it
}

// Millis is a measured time in milliseconds.
type Millis float64
