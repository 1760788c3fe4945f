package datefile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func events(bodies ...string) string {
	return "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nBEGIN:VEVENT\r\n" + strings.Join(bodies, "\r\nEND:VEVENT\r\nBEGIN:VEVENT\r\n") + "\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
}

var newYear = time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)

func read(text string) ([]string, error) { return readWith(text, Options{}) }

func readWith(text string, options Options) ([]string, error) {
	options.Now = newYear
	f, err := Read(strings.NewReader(text), options)
	if err != nil {
		return nil, err
	}
	return f.Dates(), nil
}

const (
	christmas = "[2027-12-24 2027-12-25] <nil>"
	bothDays  = "DTSTART;VALUE=DATE:20271224\r\nDTEND;VALUE=DATE:20271226"
	otherDay  = "DTSTART;VALUE=DATE:20270214\r\n"
)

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
		Equal(t, text, fmt.Sprint(read(text)), christmas)
	}
}

func TestTables(t *testing.T) {
	for _, text := range []string{
		"Date,Name\n1960/1/1,Old\n2027/12/24,Eve\n2027年12月25日,Day",
		"12/24/27\n12/25/27",
		"24.12.27\n25.12.27",
		"Subject,Start Date,End Date\nShutdown,2027-12-24,2027-12-25",
		"Was;Von;Bis\nEve, all day;24.12.2027;\nDay;25.12.2027;25.12.2027",
		"Subject,Start Date,Start Time,End Date,End Time,All day event,Reminder Date\n" +
			"Shut,12/24/2027,12:00:00 AM,12/26/2027,12:00:00 AM,True,12/23/2027\nParty,12/20/2027,6:00:00 PM,12/20/2027,9:00:00 PM,False,",
		"Date,From,To\n2027-12-24,09:00,17:00\n2027-12-25,09:00,17:00",
		"date,is_holiday\n2027-12-23,0\n2027-12-24,1\n2027-12-25,1",
		"Date,Working day\n2027-12-23,Yes\n2027-12-24,No\n2027-12-25,No",
		"Date,Holiday\n2027-12-24,Eve\n2027-12-25,Day",
		"Date,Name,Fixed\n2027-12-24,Eve,False\n2027-12-25,Day,True",
		"Date,Name,Type\n2027-02-14,Valentine,Observance\n2027-12-24,Eve,Public\n2027-12-25,Day,Public",
		"Exported on,2026-11-30\n\n#,Date,Note\n10001,2027-12-24,agreed on 3 March 2026\n#,Date,Note\n10002,2027-12-25,May 1 rules",
		"| Date | Name |\n|---|---|\n| 2027-12-24 | Eve |\n| 2027-12-25 | Day |",
		"```csv\n2027-12-24\n2027-12-25\n```",
		"2027, 12, 24\n2027, 12, 25",
	} {
		Equal(t, text, fmt.Sprint(read(text)), christmas)
	}
}

func TestTheColumnSettlesTheOrder(t *testing.T) {
	for text, want := range map[string]string{
		"A,03/05/2027\nB,31/05/2027": "[2027-05-03 2027-05-31] <nil>",
		"A,03/05/2027\nB,05/31/2027": "[2027-03-05 2027-05-31] <nil>",
		"A,03/05/2027\nB,26/03/27":   "[2027-03-26 2027-05-03] <nil>",
		"1/2/27\n12/25/27":           "[2027-01-02 2027-12-25] <nil>",
	} {
		Equal(t, text, fmt.Sprint(read(text)), want)
	}
}

func TestOptionsSettleTheRest(t *testing.T) {
	for text, options := range map[string]Options{
		"24/12/27\n25/12/27": {Order: payload.DayFirst},
		"27/12/24\n27/12/25": {Order: payload.YearFirst},
		"Added,Day off\n2026-01-05,2027-12-24\n2026-01-05,2027-12-25":             {Columns: []string{"day_off"}},
		"2027-12-24,Shut,2027-12-25":                                              {Columns: []string{"1", "3"}},
		"Datum;Frei\n23.12.2027;0\n24.12.2027;1\n25.12.2027;1":                    {Where: []Condition{{"frei", "1"}}},
		events(bothDays+"\r\nCATEGORIES:Work,Closed", otherDay+"CATEGORIES:Work"): {Where: []Condition{{"categories", "closed"}}},
	} {
		Equal(t, text, fmt.Sprint(readWith(text, options)), christmas)
	}
}

func TestEvents(t *testing.T) {
	const daily = "\r\nRRULE:FREQ=DAILY;UNTIL="
	for _, text := range []string{
		events(bothDays, otherDay+`DESCRIPTION:Observance\nTo hide observances\, go to Google Calendar Settings`),
		events(bothDays, otherDay+"UID:20270214_abc@google.com\r\nDESCRIPTION:Gedenktag\\nIn Google Kalender ausblenden"),
		events(bothDays + "\r\nDESCRIPTION:Observance of Christmas"),
		events(bothDays, otherDay+"X-APPLE-SPECIAL-DAY:ALTERNATE-WORKDAY"),
		events(bothDays+"\r\nX-APPLE-SPECIAL-DAY:WORK-HOLIDAY", otherDay+"SUMMARY:Rain Water"),
		events(bothDays, "DTSTART:20271220T090000Z", "DTSTART:20271221T000000\r\nDTEND:20271221T120000", "DTSTART;VALUE=DATE:19600101"),
		events("DTSTART;VALUE=DATE:20271224\r\nDTEND:20271224T235900", "DTSTART:20271225T000000\r\nDTEND:20271225T235959"),
		events("DTSTART:20271223T230000Z\r\nDTEND:20271225T230000Z\r\nX-MICROSOFT-CDO-ALLDAYEVENT:TRUE"),
		events("DTSTART:20271223T110000Z\r\nDTEND:20271225T110000Z\r\nX-MICROSOFT-CDO-ALLDAYEVENT:TRUE"),
		events("DTSTART:20271224T080000Z\r\nDTEND:20271225T080000Z\r\nX-MICROSOFT-CDO-ALLDAYEVENT:TRUE" + daily + "20271226T075959Z"),
		events("DTSTART;VALUE=DATE:20271224") + "\r\n" + events("DTSTART;VALUE=DATE:20271225"),
		strings.Replace(events(bothDays), "END:VCALENDAR", "CALSCALE:GREGORIAN\r\nEND:VCALENDAR", 1),
		events("DTSTART;TZID=Europe/Berlin:20271224T000000" + daily + "20271224T230000Z"),
		events("DTSTART;TZID=/mozilla.org/20050126_1/Europe/Berlin:20271224T000000" + daily + "20271225T225959Z"),
		events("DTSTART;TZID=Eastern Standard Time:20271224T000000" + daily + "20271226T045959Z"),
		events("DTSTART;TZID=Europe/Berlin:20271223T000000\r\nEXDATE:20271222T230000Z" + daily + "20271225"),
	} {
		Equal(t, text, fmt.Sprint(read(text)), christmas)
	}
}

func TestWhatIsPassedOverIsTold(t *testing.T) {
	f := Must(Read(strings.NewReader("Date,Name\n1/2/1960,Old\n31/5/2026,New"), Options{Now: newYear}))
	Equal(t, "passed over", f.PassedOver(), []string{`Passed over 1 (a title or heading): line 1 "Date,Name"`, `Passed over 1 (before 1970): line 2 "Old"`})
	Equal(t, "notes", f.Notes, []string{"Its dates are read day-first, the only order that fits them all.", "All of its days are in the past."})
}

func TestWhatIsUnclearIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"Date\n01/02/2027":                                  `line 2: "01/02/2027" could have the day or the month first`,
		"2027-02-30\n2027-03-01":                            "line 1",
		"2027-12-24\nChristmas":                             "line 2",
		"2027-12-24,2027-12-31":                             "separate dates or a range",
		"24-26 Dec 2027\n2027-01-01":                        "line 1",
		"1. März 2027;x\n2027-01-01":                        "line 1",
		"Eve 2027-12-24\n2027-01-01":                        "line 1",
		"2027–12–24\n2027-01-01":                            "line 1",
		"24 Dec 2027 and 31 Dec 2027":                       "more than one date",
		"Date\n":                                            "no date",
		events("SUMMARY:Lunch\r\nDTSTART:20271224T090000Z"): `(not a whole day): "Lunch"`,
		"B,26/03/27":                                        "a year of two digits",
		"01/02/2027\n03/04/2027":                            "--date-order",
		"01/02/2027\n13/01/2027\n01/13/2027":                `line 3: read day-first, "01/13/2027" is not a date`,
		"Date,Name\nJan 1,A\n2027-03-26,B":                  `line 2: "Jan 1" has no year`,
		"1 January,A\n2027-03-26,B":                         "line 1",
		"Date,Name\nTBD,A\n2027-03-26,B":                    "line 2",
		"Added,Day off\n2026-01-05,2027-12-24":              `--date-column "Added"`,
		"2027-12-24,2027-12-32":                             "line 1",
		"Start,End\n2027-12-24,2027-12-20":                  "earlier date first",
		"Datum;Frei\n23.12.2027;0\n24.12.2027;1":            "--where 'Frei=VALUE'",
		"Date\n46388":                                       "have a spreadsheet show",
		"7027-12-24":                                        "check its year",
		"PK\x03\x04":                                        "save it as CSV",
	} {
		_, err := read(text)
		Equal(t, fmt.Sprint(err, " has ", want), strings.Contains(fmt.Sprint(err), want), true)
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range []string{"Start;End\n1/2/27;13/2/27", "date,off\n2027-01-01,1", events(bothDays + "\r\nRRULE:FREQ=YEARLY;UNTIL=20300101T000000Z")} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		dates, _ := read(text)
		for _, date := range dates {
			if _, err := payload.ParseDates(date); err != nil {
				t.Errorf("%q gives %s, which %v", text, date, err)
			}
		}
	})
}
