package payload

import (
	"errors"
	"iter"
	"strings"
	"time"
)

// Field names a part of a request as JSON spells it.
type Field string

// The fields of a [Spec]. Each has a header: "if_exists" is Sched-If-Exists.
const (
	FieldID         Field = "id"
	FieldTarget     Field = "target"
	FieldZone       Field = "zone"
	FieldDelay      Field = "delay"
	FieldAt         Field = "at"
	FieldPeriod     Field = "period"
	FieldRepeat     Field = "repeat"
	FieldBackToBack Field = "back_to_back"
	FieldCron       Field = "cron"
	FieldDialect    Field = "dialect"
	FieldEvery      Field = "every"
	FieldCalendar   Field = "calendar"
	FieldOffDay     Field = "off_day"
	FieldUntil      Field = "until"
	FieldLimit      Field = "limit"
	FieldSpacing    Field = "spacing"
	FieldMisfire    Field = "misfire"
	FieldGrace      Field = "grace"
	FieldJitter     Field = "jitter"
	FieldAck        Field = "ack"
	FieldAttempts   Field = "attempts"
	FieldBackoff    Field = "backoff"
	FieldKey        Field = "key"
	FieldPriority   Field = "priority"
	FieldTags       Field = "tags"
	FieldPaused     Field = "paused"
	FieldMethod     Field = "method"
	FieldIfExists   Field = "if_exists"
)

// Fields that have no header of their own.
const (
	FieldHeaders  Field = "headers"
	FieldPayload  Field = "payload"
	FieldState    Field = "state"
	FieldFrom     Field = "from"
	FieldTo       Field = "to"
	FieldCursor   Field = "cursor"
	FieldCount    Field = "count"
	FieldTenant   Field = "tenant"
	FieldTag      Field = "tag"
	FieldAtMost   Field = "at_most"
	FieldRevision Field = "revision"
	FieldBy       Field = "by"
)

// field ties one part of a Spec to its text, so that headers, JSON and command
// line flags all read and refuse a value alike.
type field struct {
	name   Field
	header string
	bare   bool                      // JSON holds it without quotes.
	list   bool                      // Its text has commas between items, and JSON may give it as an array.
	array  bool                      // JSON is written as an array too.
	set    func(*Spec, string) error // The text is trimmed and not empty.
	get    func(*Spec) string        // It returns "" if the field is not set.
	clear  func(*Spec)
	check  func(*Spec) error // It checks a value that was set in Go, and may normalise it.
}

// The zone and the interval come before the times, whose reading depends on them.
var fields = [...]field{
	textField(FieldID, "Sched-Id", func(s *Spec) *string { return &s.ID }, nil),
	textField(FieldTarget, "Sched-Target", func(s *Spec) *string { return &s.Target }, nil),
	textField(FieldZone, "Sched-Zone", func(s *Spec) *string { return &s.Zone }, tidyZone),
	everyField(),
	textField(FieldCalendar, "Sched-Calendar", func(s *Spec) *string { return &s.Calendar }, tidyCalendar),
	delayField(),
	timeField(FieldAt, "Sched-At", func(s *Spec) *time.Time { return &s.At }),
	durationField(FieldPeriod, "Sched-Period", time.Millisecond, func(s *Spec) *time.Duration { return &s.Period }),
	repeatField(),
	boolField(FieldBackToBack, "Sched-Back-To-Back", func(s *Spec) *bool { return &s.BackToBack }),
	textField(FieldCron, "Sched-Cron", func(s *Spec) *string { return &s.Cron }, tidyCron),
	keywordField(FieldDialect, "Sched-Dialect", func(s *Spec) *Dialect { return &s.Dialect }, DialectUnix, DialectSpring, DialectQuartz),
	keywordField(FieldOffDay, "Sched-Off-Day", func(s *Spec) *OffDay { return &s.OffDay }, OffDaySkip, OffDayNext, OffDayPrevious),
	timeField(FieldUntil, "Sched-Until", func(s *Spec) *time.Time { return &s.Until }),
	countField(FieldLimit, "Sched-Limit", func(s *Spec) *int { return &s.Limit }),
	keywordField(FieldSpacing, "Sched-Spacing", func(s *Spec) *Spacing { return &s.Spacing }, SpacingRate, SpacingDelay),
	keywordField(FieldMisfire, "Sched-Misfire", func(s *Spec) *Misfire { return &s.Misfire }, MisfireOnce, MisfireAll, MisfireSkip),
	durationField(FieldGrace, "Sched-Grace", time.Millisecond, func(s *Spec) *time.Duration { return &s.Grace }),
	durationField(FieldJitter, "Sched-Jitter", 0, func(s *Spec) *time.Duration { return &s.Jitter }),
	durationField(FieldAck, "Sched-Ack", time.Millisecond, func(s *Spec) *time.Duration { return &s.Ack }),
	countField(FieldAttempts, "Sched-Attempts", func(s *Spec) *int { return &s.Attempts }),
	backoffField(),
	textField(FieldKey, "Sched-Key", func(s *Spec) *string { return &s.Key }, tidyKey),
	priorityField(),
	tagsField(),
	boolField(FieldPaused, "Sched-Paused", func(s *Spec) *bool { return &s.Paused }),
	keywordField(FieldMethod, "Sched-Method", func(s *Spec) *string { return &s.Method }, "GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"),
	keywordField(FieldIfExists, "Sched-If-Exists", func(s *Spec) *IfExists { return &s.IfExists }, IfExistsReplace, IfExistsKeep, IfExistsFail, IfExistsOnce),
}

// Set reads one field from text, as a header or a flag gives it. Set the zone
// before a time that has no offset.
func (s *Spec) Set(name Field, text string) error {
	f := fieldNamed(name)
	if f == nil {
		return unknownField(string(name))
	}
	return f.read(s, text)
}

// Get is the text of one field, or empty if it is not set.
func (s *Spec) Get(name Field) string {
	if f := fieldNamed(name); f != nil {
		return f.get(s)
	}
	return ""
}

// Given yields the fields that are set, as text, in the order of [Fields].
func (s *Spec) Given() iter.Seq2[Field, string] {
	return func(yield func(Field, string) bool) {
		for i := range fields {
			if text := fields[i].get(s); text != "" && !yield(fields[i].name, text) {
				return
			}
		}
	}
}

// Fields lists what [Spec.Set] takes, in an order that is safe to set them in.
func Fields() []Field {
	names := make([]Field, len(fields))
	for i := range fields {
		names[i] = fields[i].name
	}
	return names
}

func fieldNamed(name Field) *field {
	for i := range fields {
		if fields[i].name == name {
			return &fields[i]
		}
	}
	return nil
}

func unknownField(name string) *Error {
	return Errorf(CodeInvalidRequest, "unknown field %s: check its spelling, or leave it out", Quote(name))
}

func (f *field) read(s *Spec, text string) error {
	if text = strings.TrimSpace(text); text == "" {
		return Invalid(f.name, "(%s) is empty: give a value, or leave it out", f.header)
	}
	if err := f.set(s, text); err != nil {
		return f.refuse(text, err)
	}
	return nil
}

func (f *field) refuse(text string, cause error) error {
	if refusal, ok := errors.AsType[*Error](cause); ok {
		return refusal
	}
	return Invalid(f.name, "(%s) %s %v", f.header, Quote(text), cause)
}
