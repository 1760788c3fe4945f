package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/natsched/natsched/payload"
)

// Settings are the tenant's own state. They are written whole when they change, and each time the floor rises.
type Settings struct {
	Standby    bool             `json:"standby,omitempty"`
	Runners    []payload.Runner `json:"runners,omitempty"`
	Holds      []string         `json:"holds,omitempty"` // These targets are in standby.
	Pulled     []Pulled         `json:"pulled,omitempty"`
	Interrupts []Interrupt      `json:"interrupts,omitempty"`
	Shift      *Shift           `json:"shift,omitempty"` // This has begun, and the next leader is to finish it.
	Intake     IntakePosition   `json:"intake,omitzero"`
	Floors     []PastFloor      `json:"floors,omitempty"`
	History    uint64           `json:"history,omitempty"`   // This is the last commit with a finished firing.
	Amended    []Stretch        `json:"amended,omitempty"`   // These cover the commits that amend history.
	Refitting  bool             `json:"refitting,omitempty"` // A calendar has changed, and some jobs may have yet to follow.
	Finite     FiniteJobs       `json:"finite,omitempty"`

	StandbyUntil int64            `json:"standby_until,omitempty"`
	HoldsUntil   map[string]int64 `json:"holds_until,omitempty"` // These holds end by themselves. It is replaced, never changed.
	// Planned says that a leader has been here which stores each firing's wait. The first has to work those out.
	Planned bool `json:"planned,omitempty"`

	Confirmed   int64 `json:"confirmed,omitempty"`
	Unconfirmed int64 `json:"unconfirmed,omitempty"`
}

// FiniteJobs holds, by set and id, a digest of each job that a set has added and that ends by itself. It is replaced, never changed.
type FiniteJobs map[string]map[string]uint64

// NextRelease is when a standby or a hold next ends by itself, or [Never].
func (s *Settings) NextRelease() int64 {
	next := cmp.Or(s.StandbyUntil, Never)
	for _, until := range s.HoldsUntil {
		next = min(next, until)
	}
	return next
}

// Count gives the count of confirmed firings, or that of the others.
func (s *Settings) Count(confirmed bool) *int64 {
	if confirmed {
		return &s.Confirmed
	}
	return &s.Unconfirmed
}

// Decode takes a setting that it does not know for a newer build's.
func (s *Settings) Decode(content []byte) error {
	*s = Settings{}
	if !json.Valid(content) {
		return ErrMalformed
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	stored := struct {
		*Settings
		Announced []string `json:"announced"` // Format 2 lists the subjects of workers that sent heartbeats.
	}{Settings: s}
	if err := decoder.Decode(&stored); err != nil {
		return fmt.Errorf("%w a setting (%w)", ErrNewer, err)
	}
	for i := range s.Runners {
		// Runners had no strict order before format 3.
		s.Runners[i].StrictOrder = cmp.Or(s.Runners[i].StrictOrder, payload.Off)
	}
	return nil
}

// Shift moves each job that it selects and that has not changed since a serial was taken.
type Shift struct {
	Span   Span   `json:"span"`
	By     int64  `json:"by"`
	Serial uint64 `json:"serial"`
}

// Pulled is a subject whose firings go to workers that pull, and are held while there is none.
type Pulled struct {
	Subject string `json:"subject"`
	Group   string `json:"group,omitempty"`
	Workers int    `json:"workers,omitempty"` // A new leader waits to hear from so many.
}

// Interrupt is a removal with interrupt, whose workers may not have been told yet. It covers the jobs from before a serial was taken.
type Interrupt struct {
	JobID  string `json:"id,omitempty"`
	Span   Span   `json:"span"`
	Serial uint64 `json:"serial"`
}

// PastFloor says that the floor was at least this from that time on.
type PastFloor struct {
	Time  int64  `json:"time"`
	Floor uint64 `json:"floor"`
}

// Settings appends an [OpSettings].
func (w Writer) Settings(s Settings) Writer {
	w, start := w.Begin(OpSettings)
	encoded, _ := json.Marshal(s) // A valid runner always encodes.
	return append(w, encoded...).Finish(start)
}

// Learned says that a subject must confirm. The stream is empty if a subscriber did.
func (w Writer) Learned(subject, stream string) Writer {
	w, start := w.Begin(OpLearned)
	return w.Text(subject).flag(true).Text(stream).Finish(start)
}

// Unlearned says that a subject need not confirm any more.
func (w Writer) Unlearned(subject string) Writer {
	w, start := w.Begin(OpLearned)
	return w.Text(subject).flag(false).Text("").Finish(start)
}
