package cron

import (
	"fmt"
	"sync"
	"testing"
	"time"
)

func TestEqualArgumentsShareAnEntry(t *testing.T) {
	entries := make([]*Entry, 8)
	var wg sync.WaitGroup
	for i := range entries {
		wg.Go(func() {
			zone, err := time.LoadLocation("Asia/Tokyo") // a new Location each time
			if err == nil {
				entries[i], err = Parse("7 7 * * *", "", zone)
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, entry := range entries {
		if entry != entries[0] {
			t.Fatalf("got %p and %p, want one entry", entry, entries[0])
		}
	}
}

func TestUnnamedZonesDoNotShareAnEntry(t *testing.T) {
	for hours := range 3 {
		entry, err := Parse("0 12 * * *", "", time.FixedZone("", hours*3600))
		if err != nil {
			t.Fatal(err)
		}
		if tick, _ := entry.Next(time.Unix(0, 0)); tick.Hour() != 12-hours {
			t.Errorf("noon at UTC+%d came at %v", hours, tick)
		}
	}
}

func TestCacheIsBounded(t *testing.T) {
	c := cache{entries: map[cacheKey]*Entry{}}
	for i := range 2 * maxCached {
		key := cacheKey{expr: fmt.Sprint(i)}
		if entry := c.add(key, &Entry{}); c.get(key) != entry {
			t.Fatalf("entry %d was not kept", i)
		}
	}
	if len(c.entries) != maxCached {
		t.Errorf("the cache holds %d entries, want %d", len(c.entries), maxCached)
	}
}

func BenchmarkParse(b *testing.B) {
	for name, run := range map[string]func(string) (*Entry, error){
		"cached": func(expr string) (*Entry, error) { return Parse(expr, "", nil) },
		"new":    func(expr string) (*Entry, error) { return parse(expr, "") },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := run("0 15 10 ? * 6L"); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
