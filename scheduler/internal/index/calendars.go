package index

import (
	"fmt"
	"maps"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/record"
)

func (x *Index) applyCalendar(content []byte) error {
	r := record.NewReader(content)
	name, encoded := r.Text(), r.Bytes()
	if err := r.End(); err != nil {
		return err
	}
	if len(encoded) == 0 {
		delete(x.Calendars, name)
		return nil
	}
	// Compaction writes every calendar again, and compiling one is slow.
	if old := x.Calendars[name]; old != nil && slices.Equal(old.Encoded, encoded) {
		return nil
	}
	var declared payload.Calendar
	err := payload.Decode(encoded, &declared)
	if err == nil {
		x.Calendars[name], err = calendar.New(declared)
	}
	if err != nil {
		return fmt.Errorf("%w the calendar %s (%w)", record.ErrNewer, name, err)
	}
	return nil
}

// CalendarNames are in order, so that what is written from them never varies.
func (x *Index) CalendarNames() []string { return slices.Sorted(maps.Keys(x.Calendars)) }

// AppendCalendars appends the commands that set every calendar.
func (x *Index) AppendCalendars(w record.Writer) record.Writer {
	for _, name := range x.CalendarNames() {
		w = w.Calendar(name, x.Calendars[name].Encoded)
	}
	return w
}

// countCalendarUser goes by name, since a replay may meet a job before its calendar.
func (x *Index) countCalendarUser(e *Entry, delta int) {
	name := x.ProfileOf(e).Rules.Spec.Calendar
	if name == "" || e.Is(record.FlagAlone) {
		return
	}
	if x.CalendarUsers[name] += delta; x.CalendarUsers[name] == 0 {
		delete(x.CalendarUsers, name)
	}
}
