package cron_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/scheduler/internal/cron"
)

type recordedCase struct {
	Dialect, Expr, Zone string
	After               time.Time
	Next                []time.Time
	Invalid             bool
}

func readCases(t testing.TB, name string) []recordedCase {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	var cases []recordedCase
	for line := range bytes.Lines(data) {
		var c recordedCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func loadZone(t testing.TB, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func mustParse(t testing.TB, expr string, dialect cron.Dialect, zone *time.Location) *cron.Entry {
	t.Helper()
	entry, err := cron.Parse(expr, dialect, zone)
	if err != nil {
		t.Fatalf("Parse(%q, %q): %v", expr, dialect, err)
	}
	return entry
}

// ticks returns up to n ticks that follow after.
func ticks(entry *cron.Entry, after time.Time, n int) []time.Time {
	var found []time.Time
	for tick, ok := entry.Next(after); ok && len(found) < n; tick, ok = entry.Next(tick) {
		found = append(found, tick)
	}
	return found
}

func TestRecordedCases(t *testing.T) {
	cases := append(readCases(t, "cases.jsonl"), readCases(t, "clock-changes.jsonl")...)
	if len(cases) != 641 {
		t.Fatalf("read %d cases, want 641", len(cases))
	}
	for _, c := range cases {
		dialect := cron.Dialect(strings.TrimSuffix(c.Dialect, "-seconds"))
		if c.Invalid {
			if _, err := cron.Parse(c.Expr, dialect, nil); err == nil {
				t.Errorf("%q was accepted as %s", c.Expr, dialect)
			}
			continue
		}
		for _, given := range []cron.Dialect{dialect, ""} {
			if given == "" && dialect == cron.Unix && strings.Contains(c.Expr, "?") {
				continue // Spring's "?" reads as Quartz unless the dialect is given
			}
			entry := mustParse(t, c.Expr, given, loadZone(t, c.Zone))
			if entry.Dialect() != dialect {
				t.Errorf("%q was read as %s, want %s", c.Expr, entry.Dialect(), dialect)
			}
			if got := ticks(entry, c.After, 5); !slices.EqualFunc(got, c.Next, time.Time.Equal) {
				t.Errorf("%q in %s after %v:\n got %v\nwant %v", c.Expr, c.Zone, c.After, got, c.Next)
			}
			for i, tick := range c.Next {
				if got := entry.Count(c.After, tick); got != int64(i+1) {
					t.Errorf("%q in %s: %d ticks in (%v, %v], want %d", c.Expr, c.Zone, got, c.After, tick, i+1)
				}
			}
		}
	}
}
