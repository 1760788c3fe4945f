package main

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/cmd/internal/spoken"
)

func TestSpokenTimes(t *testing.T) {
	berlin := Must(time.LoadLocation("Europe/Berlin"))
	saturday := time.Date(2027, time.March, 27, 10, 0, 0, 0, berlin)
	for text, want := range map[string]string{
		"09:00": "03-28 07:00", "5:30 PM": "03-27 16:30", "Tomorrow at 9am": "03-28 07:00", "noon today": "03-27 11:00", "sat 09:00": "04-03 07:00", "+1h": "01-01 00:00",
	} {
		Equal(t, text, Must(spoken.Clock(text, berlin, saturday, true)).Format("01-02 15:04"), want)
	}
	t.Setenv("TZ", ":/usr/share/zoneinfo/Asia/Tokyo")
	Equal(t, "Local", Must(resolveLocal("local")), "Asia/Tokyo")
}

func TestAnUnnamedZoneIsUTCOnlyIfItIsAllYear(t *testing.T) {
	for name, want := range map[string]bool{"UTC": true, "Europe/London": false, "Europe/Berlin": false, "Atlantic/Azores": false} {
		for _, month := range []time.Month{time.January, time.July} {
			Equal(t, name, keepsUTC(time.Date(2027, month, 4, 0, 0, 0, 0, Must(time.LoadLocation(name)))), want)
		}
	}
}
