package cron_test

import (
	"testing"
	"time"

	"github.com/natsched/natsched/scheduler/internal/cron"
)

func TestEntriesThatNeverTick(t *testing.T) {
	zone := loadZone(t, "America/New_York")
	for _, expr := range []string{
		"0 0 30 2 *",
		"0 0 0 L-29 2 ?",
		"0 0 0 29 2 ? 2100",
		"0 0 0 1 1 ? 2020",
		"0 * 2 ? 3 1#2", // follows real time, and always lies in the spring gap
	} {
		entry := mustParse(t, expr, "", zone)
		if tick, ok := entry.Next(newYear(2027)); ok {
			t.Errorf("%q ticks at %v", expr, tick)
		}
		if n := entry.Count(newYear(2027), newYear(2127)); n != 0 {
			t.Errorf("%q has %d ticks", expr, n)
		}
	}
}

func TestRareTicks(t *testing.T) {
	for _, c := range []struct{ expr, after, want string }{
		{"0 0 29 2 *", "2096-03-01T00:00:00Z", "2104-02-29T05:00:00Z"},
		{"0 0 0 ? 2 SUN#5", "2088-03-01T00:00:00Z", "2128-02-29T05:00:00Z"},
		{"0 0 0 1 1 ? 2030", "0001-01-01T00:00:00Z", "2030-01-01T05:00:00Z"},
		// The entry's last hour is one that repeats.
		{"0 * 1 7 11 ? 2027", "2027-11-07T05:59:30Z", "2027-11-07T06:00:00Z"},
		{"0 * 1 7 11 ?", "2027-11-07T05:59:30Z", "2027-11-07T06:00:00Z"},
	} {
		after, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := mustParse(t, c.expr, "", loadZone(t, "America/New_York")).Next(after)
		if got.Format(time.RFC3339) != c.want {
			t.Errorf("%q after %s: got %v, want %s", c.expr, c.after, got, c.want)
		}
	}
}

func TestCountOverACentury(t *testing.T) {
	after, through := newYear(2027), newYear(2127)
	entry := mustParse(t, "* * * * * *", "", loadZone(t, "Australia/Lord_Howe"))
	if got, want := entry.Count(after, through), through.Unix()-after.Unix(); got != want {
		t.Errorf("got %d, want %d", got, want)
	}
}

func TestNextAndCountDoNotAllocate(t *testing.T) {
	entry := mustParse(t, "0 15 10 ? * 6L", "", loadZone(t, "Europe/Berlin"))
	if n := testing.AllocsPerRun(100, func() {
		tick, _ := entry.Next(newYear(2040))
		entry.Count(tick, newYear(2041))
	}); n != 0 {
		t.Errorf("%v allocations, want none", n)
	}
}

var benchmarked = []struct{ name, expr, zone string }{
	{"every second", "* * * * * *", "America/New_York"},
	{"five minutes UTC", "*/5 * * * *", "UTC"},
	{"weekdays", "0 9 * * MON-FRI", "Europe/Berlin"},
	{"last Friday", "0 15 10 ? * 6L", "Europe/Berlin"},
	{"leap day", "0 0 29 2 *", "Europe/Berlin"},
	{"never", "0 0 30 2 *", "Europe/Berlin"},
}

func benchmarkEach(b *testing.B, run func(entry *cron.Entry, moment time.Time)) {
	b.Helper()
	var moments [365]time.Time
	for day := range moments {
		moments[day] = newYear(2041).Add(time.Duration(day) * (24*time.Hour + 4*time.Minute))
	}
	for _, c := range benchmarked {
		b.Run(c.name, func(b *testing.B) {
			entry := mustParse(b, c.expr, "", loadZone(b, c.zone))
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				run(entry, moments[i%len(moments)])
			}
		})
	}
}

func BenchmarkNext(b *testing.B) {
	benchmarkEach(b, func(entry *cron.Entry, t time.Time) { entry.Next(t) })
}

func BenchmarkCountMinute(b *testing.B) {
	benchmarkEach(b, func(entry *cron.Entry, t time.Time) { entry.Count(t, t.Add(time.Minute)) })
}

func BenchmarkCountYear(b *testing.B) {
	benchmarkEach(b, func(entry *cron.Entry, t time.Time) { entry.Count(t, t.Add(365*24*time.Hour)) })
}
