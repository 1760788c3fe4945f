package client_test

import (
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestACalendarGivesAYearsNoticeOfItsLastKnownHolidays(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.StartingAt(time.Date(2051, time.December, 1, 0, 0, 0, 0, time.UTC)))
	wanted := payload.Calendar{Name: "nz", Holidays: "NZ"}
	Equal(t, "over a year before", Must(b.Client.SetCalendar(t.Context(), wanted)).Warning, "")

	b.Jump(60 * 24 * time.Hour)
	for _, shown := range []payload.Calendar{Must(b.Client.SetCalendar(t.Context(), wanted)), Must(b.Client.Calendars(t.Context()))[0]} {
		Equal(t, "warns: "+shown.Warning, strings.Contains(shown.Warning, "only through 2052"), true)
	}
}
