package datefile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
)

func events(bodies ...string) string {
	return "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nBEGIN:VEVENT\r\n" + strings.Join(bodies, "\r\nEND:VEVENT\r\nBEGIN:VEVENT\r\n") + "\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
}

func read(text string) ([]string, error) {
	return Read(strings.NewReader(text), time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC))
}

func TestFilesAsTheyAreSaved(t *testing.T) {
	for _, text := range []string{
		"\uFEFF2027-12-25\r\n\r\n2027-12-24 Christmas Eve # half a day\r\n",
		"Days off 2027;\nName;Date\nEve;24.12.2027\n;\nDay;25.12.2027\n",
		"Date,Name\r\"Friday, December 24, 2027\",Eve\r12/25/2027 0:00,\"Day, first\"\r",
		"24-Dec-27\tEve\n2027/12/25\tDay",
		"2027-12-24,\"Eve; half\na day\"\nDay;Dec 25, 2027\n",
		"2027-12-24..2027-12-25",
		"Holidays 2027/28\nDec 24, 2027 through Dec 25, 2027",
		"Store #4;\u200e2027-12-24\n25 Dec 2027 until 25 Dec 2027 #shut",
		events("DTSTART;VALUE=DATE:20271224\r\nDTEND;VALUE=DATE:20271226", "DTSTART;VALUE=DATE:20270101\r\nSTATUS:CANCELLED"),
		events("DTSTART;TZID=\"W. Europe Standard Time\":20271224T000000\r\nDURATION:P2D"),
		events("DTSTART;VALUE=DATE:20271223\r\nRRULE:FREQ=DAILY;COUNT=3\r\nEXDATE;VALUE=DATE:20271223"),
		events("UID:a\r\nDTSTART;VALUE=DATE:20271224\r\nRRULE:FREQ=YEARLY;COUNT=2", "UID:a\r\nRECURRENCE-ID;VALUE=DATE:20281224\r\nDTSTART;VALUE=DATE:20271225"),
	} {
		Equal(t, text, fmt.Sprint(read(text)), "[2027-12-24 2027-12-25] <nil>")
	}
}

func TestWhatIsUnclearIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"Date\n01/02/2027":                 `line 2: "01/02/2027" could have the day or the month first`,
		"2027-02-30\n2027-03-01":           "line 1",
		"2027-12-24\nChristmas":            "line 2",
		"2027-12-24,2027-12-31":            "separate dates or a range",
		"24-26 Dec 2027\n2027-01-01":       "line 1",
		"1. März 2027;x\n2027-01-01":       "line 1",
		"Eve 2027-12-24\n2027-01-01":       "line 1",
		"2027–12–24\n2027-01-01":           "line 1",
		"24 Dec 2027 and 31 Dec 2027":      "more than one date",
		"Date\n":                           "no date",
		events("DTSTART:20271224T090000Z"): "all-day",
	} {
		_, err := read(text)
		Equal(t, fmt.Sprint(err, " has ", want), strings.Contains(fmt.Sprint(err), want), true)
	}
}
