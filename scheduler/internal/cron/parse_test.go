package cron_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/scheduler/internal/cron"
)

func TestSpellingsOfOneSchedule(t *testing.T) {
	for typed, plain := range map[string]string{
		" @DAILY\r\n":                 "0 0 * * *",
		"0\u00a09\t* *  mon, wed":     "0 9 * * 1,3",
		"0 9 * * Monday - Friday":     "0 9 * * 1-5",
		"0 9 * sept tues,thurs":       "0 9 * 9 2,4",
		"0 9 * * FRI-MON":             "0 9 * * 0,1,5,6",
		"0 9 * * mon-sun":             "0 9 * * *",
		"0 9 * * 7-2":                 "0 9 * * 0,1,2",
		"0 9 * * 7-7/2":               "0 9 * * 0",
		"0 9 * * 7/3":                 "0 9 * * 0,3,6",
		"0 9 * * 7L":                  "0 0 9 ? * 1L",
		"0 9 * * 7#2":                 "0 0 9 ? * sun#2",
		"0 9 ? * 1":                   "0 9 * * MON",
		"0 9 l,1 12 *":                "0 9 1,31 12 *",
		"5-59/15 * * * *":             "5,20,35,50 * * * *",
		"*/60 */24 * * *":             "0 0 * * *",
		"0 0 9 5c * ?":                "0 9 5 * *",
		"0 0 9 ? * 1C":                "0 9 * * SUN",
		"0 0 9 ? * 1":                 "0 9 * * SUN",
		"0 0 9 * * 1":                 "0 9 * * MON",
		"0 0 9 1 1 ? 2028 , 2030/100": "0 0 9 1 1 ? 2028,2030,2130",
	} {
		got := ticks(mustParse(t, typed, "", nil), newYear(2027), 30)
		want := ticks(mustParse(t, plain, "", nil), newYear(2027), 30)
		if len(want) == 0 || !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Errorf("%q ticks at %v, but %q at %v", typed, got, plain, want)
		}
	}
}

func TestDialectInAnyLetterCase(t *testing.T) {
	if got := mustParse(t, "0 0 9 ? * 1", " UNIX ", nil).Dialect(); got != cron.Unix {
		t.Errorf("got %q, want unix", got)
	}
}

func TestErrorsNameTheCauseAndTheFix(t *testing.T) {
	for _, c := range []struct {
		expr       string
		dialect    cron.Dialect
		cause, fix string
	}{
		{"", "", "empty", "five to seven fields"},
		{"* * * *", "", "number of fields (4)", "give five"},
		{"0 9 * * *", cron.Quartz, "number of fields (5)", "needs six"},
		{"0 0 9 * * ? 2030", cron.Unix, "number of fields (7)", "Sched-Dialect to quartz"},
		{"0 9 * * *", "jenkins", `dialect "jenkins"`, "unix, spring or quartz"},
		{"0 9 * * *", cron.Spring, "number of fields (5)", "needs six"},
		{"H H(0-7) 1 * *", "", "Jenkins", "Sched-Jitter"},
		{"60 * * * * *", "", `second field "60"`, "0 to 59"},
		{"*,61 * * * *", "", `minute field "*,61"`, "0 to 59"},
		{"*/90 * * * *", "", `minute field "*/90"`, "Sched-Period"},
		{"1,,2 * * * *", "", `minute field "1,,2"`, "extra comma"},
		{"0 24 * * *", "", `hour field "24"`, "0 to 23"},
		{"0 9- * * *", "", `hour field "9-"`, "range as 1-5"},
		{"0 0 32w * *", "", `day-of-month field "32w"`, "1 to 31"},
		{"0 0 L3 * *", "", `day-of-month field "L3"`, "L-1 to L-30"},
		{"0 0 * foo *", "", `month field "foo"`, "JAN to DEC"},
		{"0 0 * * 8", "", `day-of-week field "8"`, "Sunday is 0 or 7"},
		{"0 0 * * L", "", `day-of-week field "L"`, "FRIL"},
		{"0 0 * * 5#6", "", `day-of-week field "5#6"`, "1 to 5"},
		{"0 0 9 ? * 0", cron.Quartz, "Sunday is 1 in Quartz", "Sched-Dialect to spring"},
		{"0 0 9 L,15 * ?", cron.Quartz, `day-of-month field "L,15"`, "one job for each"},
		{"0 0 9 1 * MON *", "", `day-of-week field "MON"`, `"?" in exactly one`},
		{"0 0 9 * * ? 2035-2030", "", `year field "2035-2030"`, "2030-2035"},
		{"0 12 * * ? *", "", `month field "?"`, "put a 0 in front"},
		{"@reboot", "", "@reboot", "Sched-Delay"},
		{"@never", "", "@never", "@daily"},
		{"@daily", cron.Quartz, "@daily", "Sched-Dialect"},
		{"@daily /bin/backup", "", `"/bin/backup"`, "remove it"},
		{"0 5 * * 1 /bin/backup", "", `"/bin/backup" is a command`, "remove it"},
		{"30 5 * * 0 root backup", "", `"root backup" is a command`, "remove it"},
		{"0 5 * * * cd /srv && make", "", `"cd /srv && make" is a command`, "remove it"},
		{strings.Repeat("1,", 512) + "1 * * * *", "", "limit of 1024", "ranges and steps"},
	} {
		_, err := cron.Parse(c.expr, c.dialect, nil)
		if err == nil || !strings.Contains(err.Error(), c.cause) || !strings.Contains(err.Error(), c.fix) {
			t.Errorf("Parse(%.40q, %q): got %v, want an error with %q and %q", c.expr, c.dialect, err, c.cause, c.fix)
		}
	}
}

func FuzzParse(f *testing.F) {
	for i, c := range readCases(f, "cases.jsonl") {
		if i%10 == 0 {
			f.Add(c.Expr, uint8(0), uint32(1_800_000_000))
		}
	}
	zone := loadZone(f, "America/Santiago")
	f.Fuzz(func(t *testing.T, expr string, dialect uint8, seconds uint32) {
		entry, err := cron.Parse(expr, []cron.Dialect{"", cron.Unix, cron.Quartz, cron.Spring}[dialect%4], zone)
		if err != nil {
			// Errors travel in headers, and none should come from gronx.
			if strings.ContainsAny(err.Error(), "\r\n") || strings.HasPrefix(err.Error(), "match ") {
				t.Fatalf("%q gave the error %q", expr, err)
			}
			return
		}
		after := time.Unix(int64(seconds), 0)
		tick, ok := entry.Next(after)
		if !ok {
			if n := entry.Count(after, after.AddDate(50, 0, 0)); n != 0 {
				t.Fatalf("%q has no tick after %v, yet counts %d", expr, after, n)
			}
		} else if entry.Count(after, tick) != 1 || entry.Count(after, tick.Add(-time.Second)) != 0 {
			t.Fatalf("%q: Count disagrees that the first tick after %v is %v", expr, after, tick)
		}
	})
}
