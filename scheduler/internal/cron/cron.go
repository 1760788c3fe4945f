// Package cron reads Unix, Spring and Quartz cron entries and finds their ticks
// in a time zone.
//
// Five fields are Unix: minute, hour, day of month, month and day of week, with
// Sunday as 0 or 7. Seven are Quartz, with seconds first, the year last and Sunday as 1.
// Six may be in any dialect: [Readings] says whether that matters.
//
// When clocks change, an entry with a fixed hour and minute still ticks once:
// at the end of a gap, or in the first pass of a repeated hour. An entry whose
// hour or minute starts with "*" ticks whenever the clock shows a match.
package cron

import (
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // zones must load on hosts that have no database
)

// Dialect says how an entry numbers weekdays and combines its two day fields.
// The empty Dialect means Quartz for an entry with a "?" or a year that Quartz
// accepts, and otherwise Unix. Stored jobs rely on that.
type Dialect string

const (
	// Unix is crontab's five fields, or six with seconds first. Sunday is 0 or
	// 7, and when both day fields are restricted either may match.
	Unix Dialect = "unix"
	// Spring is six fields with seconds first. The week runs from Monday as 1 to
	// Sunday as 7 or 0, and both day fields must match.
	Spring Dialect = "spring"
	// Quartz is six fields with seconds first, and an optional year. Sunday is
	// 1, and one of the day fields is "?".
	Quartz Dialect = "quartz"
)

const (
	maxEntryBytes = 1024
	maxCached     = 4096
)

// Entry is a parsed cron entry in a time zone. It never changes, so it is safe
// for concurrent use.
type Entry struct {
	calendar calendar
	zone     *time.Location
	dialect  Dialect
	realTime bool
	refusal  error // Only the cache holds an entry that has one.

	// These are the entry as it was written.
	words          []string // Seconds come first.
	matches        [year + 1]match
	withoutSeconds bool
	either         bool // A day need match only one of the day fields.
}

// Dialect returns the dialect the entry was read in; it is never empty.
func (e *Entry) Dialect() Dialect { return e.dialect }

// FollowsRealTime reports whether "*" leads the entry's hour or minute. Such an
// entry ticks in both passes of a repeated hour, and not for times in a gap.
func (e *Entry) FollowsRealTime() bool { return e.realTime }

// Parse reads expr, in any letter case and spacing. A nil zone means UTC. An
// error names the field that is wrong, its value and the fix. An entry that is
// well formed but never ticks, such as one for 30 February, is accepted.
//
// Calls with equal arguments share one Entry while it stays in a bounded cache.
func Parse(expr string, dialect Dialect, zone *time.Location) (*Entry, error) {
	if len(expr) > maxEntryBytes {
		return nil, fmt.Errorf("the entry is %d bytes, over the limit of %d: shorten its lists with ranges and steps",
			len(expr), maxEntryBytes)
	}
	if zone == nil {
		zone = time.UTC
	}
	_, offset := time.Unix(0, 0).In(zone).Zone()
	key := cacheKey{expr: expr, dialect: dialect, zone: zone.String(), offset: offset}
	entry := shared.get(key)
	if entry == nil {
		var err error
		// A refusal is kept too, since each declaration tries every dialect.
		if entry, err = parse(strings.Clone(expr), dialect); err != nil {
			entry = &Entry{refusal: err}
		}
		entry.zone = zone
		entry = shared.add(key, entry)
	}
	if entry.refusal != nil {
		return nil, entry.refusal
	}
	return entry, nil
}

type cacheKey struct {
	expr    string
	dialect Dialect
	zone    string
	offset  int // tells apart fixed zones, whose names need not differ
}

type cache struct {
	mu      sync.RWMutex
	entries map[cacheKey]*Entry
}

var shared = cache{entries: map[cacheKey]*Entry{}}

func (c *cache) get(key cacheKey) *Entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[key]
}

// add stores entry and returns it, or returns the one that got there first.
func (c *cache) add(key cacheKey, entry *Entry) *Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first := c.entries[key]; first != nil {
		return first
	}
	if len(c.entries) >= maxCached {
		for arbitrary := range c.entries {
			delete(c.entries, arbitrary)
			break
		}
	}
	// The caller's strings may be slices of a whole request.
	key.expr, key.dialect = strings.Clone(key.expr), Dialect(strings.Clone(string(key.dialect)))
	c.entries[key] = entry
	return entry
}
