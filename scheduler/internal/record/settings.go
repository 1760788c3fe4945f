package record

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/natsched/natsched/payload"
)

// settings are the tenant's own state. They are written whole when they change,
// and each time the floor rises.
type Settings struct {
	Standby bool             `json:"standby,omitempty"`
	Runners []payload.Runner `json:"runners,omitempty"`
	Intake  IntakePosition   `json:"intake,omitzero"`
	Floors  []PastFloor      `json:"floors,omitempty"`
	History uint64           `json:"history,omitempty"` // the last commit with a finished firing
	Amended []Stretch        `json:"amended,omitempty"` // the commits that amend history, and some others

	Confirmed   int64 `json:"confirmed,omitempty"`
	Unconfirmed int64 `json:"unconfirmed,omitempty"`
}

func (s *Settings) Count(confirmed bool) *int64 {
	if confirmed {
		return &s.Confirmed
	}
	return &s.Unconfirmed
}

func (s *Settings) Decode(content []byte) error {
	*s = Settings{}
	if !json.Valid(content) {
		return ErrMalformed
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(s); err != nil {
		return fmt.Errorf("%w a setting (%w)", ErrNewer, err)
	}
	return nil
}

// PastFloor says that the floor was at least this from that time on.
type PastFloor struct {
	Time  int64  `json:"time"`
	Floor uint64 `json:"floor"`
}

func (w Writer) Settings(s Settings) Writer {
	w, start := w.Begin(OpSettings)
	encoded, _ := json.Marshal(s) // a valid runner always encodes
	return append(w, encoded...).Finish(start)
}

// Learned says that a subject must confirm. The stream is empty if a subscriber did.
func (w Writer) Learned(subject, stream string) Writer {
	w, start := w.Begin(OpLearned)
	return w.Text(subject).flag(true).Text(stream).Finish(start)
}

func (w Writer) Unlearned(subject string) Writer {
	w, start := w.Begin(OpLearned)
	return w.Text(subject).flag(false).Text("").Finish(start)
}
