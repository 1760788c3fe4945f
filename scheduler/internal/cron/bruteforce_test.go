package cron_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const seed = 20270314

// windows are places and years to search. Apia skipped a day in 2011, Troll
// moves by two hours, and 2040 is a leap year past Go's table of changes.
var windows = []struct {
	zone string
	year int
}{
	{"America/Santiago", 2028}, {"Australia/Lord_Howe", 2033}, {"Australia/Lord_Howe", 2044},
	{"America/New_York", 2040}, {"Europe/Berlin", 2100}, {"America/Havana", 2027},
	{"Africa/Casablanca", 2029}, {"Pacific/Apia", 2011}, {"Antarctica/Troll", 2030}, {"UTC", 2027},
}

// sample is an instant and what the zone's clock shows then, as a time in UTC.
type sample struct{ instant, reading time.Time }

func watchClock(zone *time.Location, from, to time.Time, step time.Duration) []sample {
	var samples []sample
	for t := from; t.Before(to); t = t.Add(step) {
		_, offset := t.In(zone).Zone()
		samples = append(samples, sample{t, t.Add(time.Duration(offset) * time.Second)})
	}
	return samples
}

// bruteForce applies the clock-change rule to every sample.
func bruteForce(m model, samples []sample, step time.Duration) []time.Time {
	var found []time.Time
	unseen := samples[0].reading
	for _, s := range samples {
		if !m.realTime {
			if s.reading.Before(unseen) {
				continue
			}
			for ; unseen.Before(s.reading); unseen = unseen.Add(step) {
				if m.matchesMinute(unseen) {
					found = append(found, s.instant)
				}
			}
			unseen = s.reading.Add(step)
		}
		if m.matchesMinute(s.reading) {
			for _, second := range m.seconds {
				found = append(found, s.instant.Add(time.Duration(second)*time.Second))
			}
		}
	}
	return slices.CompactFunc(found, time.Time.Equal)
}

// compare checks Next and Count between many moments, most of them near focus,
// and returns the number of ticks that the entry has among the samples.
func compare(t *testing.T, g generator, m model, zone *time.Location, samples []sample, focus time.Time) int {
	t.Helper()
	start, end := samples[0].instant, samples[len(samples)-1].instant
	want := bruteForce(m, samples, samples[1].instant.Sub(start))
	entry := mustParse(t, m.expr, "", zone)
	if entry.Dialect() != m.dialect || entry.FollowsRealTime() != m.realTime {
		t.Fatalf("seed %d: %q is %s with real time %t", seed, m.expr, entry.Dialect(), entry.FollowsRealTime())
	}
	moments := []time.Time{start, end, focus, focus.Add(-time.Second), focus.Add(-time.Nanosecond)}
	for range 20 {
		moments = append(moments,
			start.Add(time.Duration(g.Int64N(int64(end.Sub(start))))),
			focus.Add(time.Duration(g.between(-9000, 9000))*time.Second))
		if len(want) > 0 {
			if tick := want[g.IntN(len(want))]; tick.After(start) && tick.Before(end) {
				moments = append(moments, tick, tick.Add(-time.Millisecond))
			}
		}
	}
	ticksThrough := func(moment time.Time) int {
		n, _ := slices.BinarySearchFunc(want, moment.Add(time.Nanosecond), time.Time.Compare)
		return n
	}
	for _, after := range moments {
		got, ok := entry.Next(after)
		i := ticksThrough(after)
		if i < len(want) && (!ok || !got.Equal(want[i])) || i == len(want) && ok && !got.After(end) {
			t.Fatalf("seed %d: %q in %s: Next(%v) = %v, %t; want %v",
				seed, m.expr, zone, after, got, ok, want[i:min(i+1, len(want))])
		}
		for _, through := range []time.Time{end, focus, moments[g.IntN(len(moments))]} {
			if got, count := entry.Count(after, through), max(ticksThrough(through)-i, 0); got != int64(count) {
				t.Fatalf("seed %d: %q in %s: Count(%v, %v) = %d, want %d", seed, m.expr, zone, after, through, got, count)
			}
		}
	}
	return len(want)
}

func newYear(year int) time.Time { return time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC) }

func TestAgainstBruteForceAroundClockChanges(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(seed, 1))}
	for _, w := range windows {
		zone := loadZone(t, w.zone)
		foci := []time.Time{newYear(w.year + 1)}
		const step = 30 * time.Minute
		year := watchClock(zone, newYear(w.year), newYear(w.year+1), step)
		for i, s := range year[1:] {
			if s.reading.Sub(year[i].reading) != step {
				foci = append(foci, s.instant)
			}
		}
		if w.zone != "UTC" && len(foci) < 3 {
			t.Fatalf("found %d clock changes in %v, want two or more", len(foci)-1, w)
		}
		for _, focus := range foci {
			samples := watchClock(zone, focus.Add(-60*time.Hour), focus.Add(60*time.Hour), time.Minute)
			total := 0
			for range 40 {
				total += compare(t, g, g.dense(), zone, samples, focus)
			}
			if total == 0 {
				t.Errorf("no entry ticked in %s around %v", zone, focus)
			}
		}
	}
}

func TestAgainstBruteForceOverYears(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(seed, 2))}
	for _, w := range windows {
		zone := loadZone(t, w.zone)
		samples := watchClock(zone, newYear(w.year), newYear(w.year+3), 30*time.Minute)
		total := 0
		for range 40 {
			total += compare(t, g, g.sparse(), zone, samples, newYear(w.year+1))
		}
		if total == 0 {
			t.Errorf("no entry ticked in %v", w)
		}
	}
}
