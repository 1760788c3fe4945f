package jobfile

import (
	"bytes"
	"context"
	"encoding/json"
	"io"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// calendarLine is how a file holds a calendar. It comes before the jobs that use it.
type calendarLine struct {
	Calendar *payload.Calendar `json:"set_calendar"`
}

func writeCalendars(ctx context.Context, c *client.Client, w io.Writer) error {
	calendars, err := c.Calendars(ctx)
	for i := 0; i < len(calendars) && err == nil; i++ {
		calendars[i].Jobs = 0
		err = show.JSON(w, calendarLine{&calendars[i]})
	}
	return err
}

// readCalendar gives nil for a line that holds something else.
func readCalendar(number int, text []byte) (*payload.Calendar, error) {
	var probe struct {
		Calendar json.RawMessage `json:"set_calendar"`
	}
	if !bytes.Contains(text, []byte(`"set_calendar"`)) || json.Unmarshal(text, &probe) != nil || probe.Calendar == nil {
		return nil, nil
	}
	var calendar payload.Calendar
	err := payload.Decode(probe.Calendar, &calendar)
	if err == nil {
		err = scheduler.CheckCalendar(calendar)
	}
	if err != nil {
		return nil, onLine(number, err)
	}
	return &calendar, nil
}
