package payload

import (
	"cmp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Spec declares a job. It needs a Target and one of Delay, Immediate, At,
// Period and Cron. Every needs At.
type Spec struct {
	ID     string // empty means a new UUIDv7
	Target string // a literal subject, or an http(s) URL

	Delay      time.Duration // before the first firing; with Cron, it shifts every tick
	Immediate  bool          // a delay of zero was given
	At         time.Time     // the first firing; with Cron, when ticks start
	Period     time.Duration // between firings
	Repeat     *int          // firings after the first; nil means Forever if there is a Period
	BackToBack bool          // allows Repeat with no Period, as ActiveMQ does
	Cron       string
	Every      Interval      // days or months from At, at the same local time
	Calendar   string        // the name of a calendar, in whose time off nothing is due
	OffDay     OffDay        // empty means OffDaySkip, or OffDayNext for a job that fires once
	Zone       string        // IANA name or offset; empty means UTC
	Dialect    Dialect       // needed where the dialects read the entry differently
	Until      time.Time     // no firing is due after this
	Limit      int           // most firings in all; zero means no limit
	Spacing    Spacing       // empty means SpacingRate
	Misfire    Misfire       // empty means MisfireOnce
	Grace      time.Duration // how late is too late for MisfireSkip; zero means DefaultGrace
	Jitter     time.Duration // each firing is put off by up to this long

	Ack      time.Duration   // how long the receiver has to confirm
	Attempts int             // tries before a firing is dead; zero means DefaultAttempts
	Backoff  time.Duration   // first wait before a retry; zero means DefaultBackoff
	Backoffs []time.Duration // each wait before a retry, in place of Backoff; the last repeats
	Method   string          // a callback's HTTP method; empty means POST, or GET with no payload

	Key      string   // under one runner, firings with one key go one at a time and in order
	Priority int      // from -9 to 9: of a runner's due firings, the higher goes first
	Tags     []string // up to MaxTags labels

	Paused    bool     // the job is added paused
	IfExists  IfExists // empty means IfExistsReplace
	RequestID string   // sent as Nats-Msg-Id: a request repeated within DuplicateWindow adds nothing

	Headers Header
	Payload []byte
}

// Forever is the Repeat of a job that never ends.
const Forever = -1

// Defaults and limits of a job.
const (
	DefaultGrace    = time.Minute
	DefaultAttempts = 20
	DefaultBackoff  = time.Second
	MaxBackoff      = time.Hour
	DefaultAck      = 30 * time.Second
	DuplicateWindow = 2 * time.Minute
	MaxIDBytes      = 256
	MaxPriority     = 9
	MaxTags         = 8
	MaxTagBytes     = 128
	MaxBackoffs     = 32
)

// Dialect says how a cron entry is read.
type Dialect string

// Sunday is 0 or 7, but 1 to Quartz. Of two day fields, Unix needs either to match and Spring both.
const (
	DialectUnix   Dialect = "unix"
	DialectSpring Dialect = "spring"
	DialectQuartz Dialect = "quartz"
)

// ParseDialect reads a dialect's name in any letter case. The empty name is none.
func ParseDialect(name string) (Dialect, error) {
	s := Spec{Dialect: Dialect(name)}
	if err := fieldNamed(FieldDialect).check(&s); err != nil {
		return "", Invalid(FieldDialect, "%s %v", Quote(name), err)
	}
	return s.Dialect, nil
}

// Spacing says what a period counts from.
type Spacing string

// SpacingRate keeps a fixed grid; SpacingDelay counts from the end of the last delivery.
const (
	SpacingRate  Spacing = "rate"
	SpacingDelay Spacing = "delay"
)

// Misfire says what becomes of overdue firings.
type Misfire string

// MisfireOnce sends one of them, MisfireAll each, and MisfireSkip those within the grace.
const (
	MisfireOnce Misfire = "once"
	MisfireAll  Misfire = "all"
	MisfireSkip Misfire = "skip"
)

// IfExists says what an add does when its id is taken.
type IfExists string

// The new job replaces the old one, leaves it be, or is refused.
const (
	IfExistsReplace IfExists = "replace"
	IfExistsKeep    IfExists = "keep"
	IfExistsFail    IfExists = "fail"
	// IfExistsOnce takes the add for a duplicate, also if a job with the id has ended or been removed within history.
	IfExistsOnce IfExists = "once"
)

// HasDelay reports whether a delay was given, be it zero.
func (s *Spec) HasDelay() bool { return s.Delay != 0 || s.Immediate }

// Validate checks the fields, one by one and together, and puts them in their
// plain form: keywords in lower case, no spaces around, the zone's proper name.
func (s *Spec) Validate() error {
	var err error
	if s.ID = strings.TrimSpace(s.ID); s.ID != "" {
		if err = CheckID(s.ID); err != nil {
			return err
		}
	}
	if s.Target, err = checkTarget(s.Target); err != nil {
		return err
	}
	if s.Method != "" && !IsURL(s.Target) {
		return Invalid(FieldMethod, "applies to callbacks, and the target is a subject: leave it out")
	}
	if s.Headers, err = forwarded(s.Headers); err != nil {
		return err
	}
	return s.ValidateSchedule()
}

// ValidateSchedule is [Spec.Validate] without the id, target and headers.
func (s *Spec) ValidateSchedule() error {
	for i := range fields {
		if check := fields[i].check; check != nil {
			if err := check(s); err != nil {
				return fields[i].refuse(fields[i].get(s), err)
			}
		}
	}
	if err := cmp.Or(s.unwrapEntry(), s.checkInterval()); err != nil {
		return err
	}
	repeats := s.Repeat != nil && *s.Repeat != 0
	endless := s.Repeat == nil || *s.Repeat < 0
	switch {
	case !s.HasDelay() && s.At.IsZero() && s.Period == 0 && s.Cron == "":
		return Errorf(CodeInvalidRequest, "the job has no timing: give Sched-Delay, Sched-At, Sched-Period or Sched-Cron (in JSON: delay, at, period or cron)")
	case s.HasDelay() && !s.At.IsZero():
		return Invalid(FieldAt, "and delay are both given: keep one of them")
	case s.Repeat != nil && s.Period == 0 && !s.BackToBack:
		return Invalid(FieldRepeat, "needs a period: give one, or leave the repeat out")
	case repeats && s.Period == 0 && endless:
		return Invalid(FieldRepeat, "is endless and there is no period, so the job would fire without a pause for ever: give a period")
	case s.Cron != "" && s.Period != 0 && endless:
		return Invalid(FieldRepeat, "must be a number from 0 when cron and period are both given, since each tick starts a burst: give one, or drop the period")
	case s.Spacing == SpacingDelay && s.Period == 0:
		return Invalid(FieldSpacing, `"delay" needs a period: give one, or leave the spacing out`)
	case s.OffDay != "" && s.Calendar == "":
		return Invalid(FieldOffDay, "applies to a calendar, and there is none: name one, or leave it out")
	case s.Dialect != "" && s.Cron == "":
		return Invalid(FieldDialect, "applies to a cron entry, and there is none: leave it out")
	}
	return nil
}

// CheckOptions refuses an option that would do nothing. It is apart from
// [Spec.Validate], since a job that is stored with one must stay usable.
func (s *Spec) CheckOptions() error { return s.checkOptionsAmong(s) }

// checkOptionsAmong looks only at the options that given sets.
func (s *Spec) checkOptionsAmong(given *Spec) error {
	oneShot := s.Period == 0 && s.Cron == "" && s.Repeat == nil && s.Every.IsZero()
	switch {
	case given.Grace != 0 && s.Misfire != MisfireSkip:
		return Invalid(FieldGrace, `applies only with misfire "skip": give that too, or leave the grace out`)
	case given.Misfire != "" && s.Misfire == MisfireAll && oneShot:
		return Invalid(FieldMisfire, `"all" applies to a recurring job, and this one fires once however late: leave it out`)
	case given.Misfire != "" && s.Misfire == MisfireAll && s.Spacing == SpacingDelay && s.Cron == "":
		return Invalid(FieldMisfire, `"all" catches up on missed firings, and with spacing "delay" none is missed: leave one of the two out`)
	case given.Limit != 0 && oneShot:
		return Invalid(FieldLimit, "applies to a recurring job, and this one fires once: give a period or a cron entry, or leave the limit out")
	case given.IfExists == IfExistsOnce && s.ID == "":
		return Invalid(FieldIfExists, `"once" knows a job by its id, and there is none: give one`)
	case given.BackToBack && (s.Repeat == nil || s.Period != 0):
		return Invalid(FieldBackToBack, "applies to a repeat with no period: leave it out")
	case given.Get(FieldBackoff) != "" && s.Attempts == 1:
		return Invalid(FieldBackoff, "is the wait before a retry, and one attempt allows none: allow more attempts, or leave the backoff out")
	}
	return CheckZone(given.Zone)
}

// CheckID refuses what cannot be a job's id.
func CheckID(id string) error {
	switch {
	case id == "":
		return Invalid(FieldID, "is missing: give the job's id")
	case len(id) > MaxIDBytes:
		return Invalid(FieldID, "is %d bytes, over the limit of %d: shorten it", len(id), MaxIDBytes)
	case !isPlainText(id):
		return Invalid(FieldID, "%s is not plain text: use UTF-8 without control characters", Quote(id))
	}
	return nil
}

func isPlainText(text string) bool {
	for _, r := range text {
		if (r < ' ' || r > '~') && unicode.IsControl(r) {
			return false
		}
	}
	return utf8.ValidString(text)
}

// Location is the job's time zone.
func (s *Spec) Location() (*time.Location, error) {
	zone, err := LoadZone(s.Zone)
	if err != nil {
		return nil, &Error{Code: Code(invalidPrefix + FieldZone), Message: err.Error()}
	}
	return zone, nil
}

// namedZone is nil when no zone is given, so that a time without an offset is refused.
func (s *Spec) namedZone() (*time.Location, error) {
	if s.Zone == "" {
		return nil, nil
	}
	return s.Location()
}
