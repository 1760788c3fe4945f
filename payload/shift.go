package payload

import (
	"strings"
	"time"
)

// Shift moves the next firing of each job in a selection, once. Later firings keep their schedule.
type Shift struct {
	Selection
	By     Offset `json:"by"`
	DryRun bool   `json:"dry_run,omitempty"` // only count
}

// Validate checks and tidies the request.
func (s *Shift) Validate() error {
	err := s.Selection.Validate()
	switch by := time.Duration(s.By).Abs(); {
	case err != nil:
	case by < time.Millisecond:
		err = Invalid(FieldBy, "is missing or under a millisecond: give how far to move the jobs, such as 2h or -30m")
	case by > MaxAhead:
		err = Invalid(FieldBy, "%v", errTooLong)
	case s.State == StateDead:
		err = Invalid(FieldState, `"dead" selects dead firings, which can only be retried or removed`)
	}
	return err
}

// Offset is a duration that may be negative.
type Offset time.Duration

// ParseOffset reads a duration with an optional sign.
func ParseOffset(text string) (Offset, error) {
	unsigned, negative := strings.CutPrefix(strings.TrimSpace(text), "-")
	d, err := ParseDuration(strings.TrimPrefix(unsigned, "+"))
	if negative {
		d = -d
	}
	return Offset(d), err
}

func (o Offset) String() string {
	if o < 0 {
		return "-" + FormatDuration(-time.Duration(o))
	}
	return FormatDuration(time.Duration(o))
}

// MarshalText writes what [ParseOffset] reads.
func (o Offset) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalJSON takes what [Duration] does, with a sign.
func (o *Offset) UnmarshalJSON(data []byte) (err error) {
	if isNull(data) {
		return nil
	}
	if *o, err = ParseOffset(scalarText(data)); err != nil {
		return Invalid(FieldBy, "%s %v", Quote(scalarText(data)), err)
	}
	return nil
}
