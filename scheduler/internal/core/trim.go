package core

import (
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	trimInterval = 2 * time.Second
	// History is trimmed in this many steps, so it may last that much longer on disk.
	trimSteps = 48
)

// floorsWith adds the present to the past floors, and thins them out.
func (c *compactor) floorsWith(floor uint64) []record.PastFloor {
	keep := c.KeepFired.Milliseconds()
	floors := slices.Clone(c.jobs.Settings.Floors)
	for len(floors) > 1 && floors[1].Time <= c.now-keep {
		floors = floors[1:]
	}
	if n := len(floors); n > 1 && (c.now-floors[n-2].Time < keep/trimSteps || n > 3*trimSteps) {
		floors = floors[:n-1]
	}
	return append(floors, record.PastFloor{Time: c.now, Floor: floor})
}

// trim drops the commits that history no longer needs. A firing's payload was
// above the floor when it was sent, so the trim trails the floor by KeepFired,
// or by less where the budget or the store is short.
func (c *compactor) trim(busy activity) {
	floor, short := c.log.durableFloor, c.Room.Short()
	if urgent := floor != c.trimmedFloor && (short || c.KeepFired == 0); c.trimming || !urgent && c.Steady.Sub(c.trimmedAt) < trimInterval {
		return
	}
	if !short && floor == c.trimmedFloor && c.Room.Stored == c.trimmedBytes && c.Steady.Sub(c.trimmedAt) < c.IdleTrim {
		return
	}
	var before uint64
	for _, past := range c.jobs.Settings.Floors {
		if past.Time <= c.now-c.KeepFired.Milliseconds() {
			before = past.Floor
		}
	}
	// With no firing to remember, what lies below the floor would only slow the server's start.
	noHistory := c.jobs.Settings.History < max(before, c.firstKept, 1) && busy.inFlight == 0
	if short || c.KeepFired == 0 || noHistory {
		before = floor
	} else if excess := c.Room.Stored - c.MaxBytes; excess > 0 && c.firstKept > 0 && c.firstKept < floor {
		// Commits differ in size, so this is a guess, which the next trim betters.
		share := min(float64(excess)/float64(max(c.Room.Stored-c.jobs.Ledger.Bytes, 1))+0.05, 1)
		before = max(before, c.firstKept+1+uint64(share*float64(floor-c.firstKept)))
	}
	if before = min(before, floor); !short {
		before = min(before, busy.oldestNeeded)
	}
	c.trimming, c.trimmedFloor, c.out.Trim = true, floor, &Trim{before}
}

func (c *compactor) trimmed(in *Trimmed) {
	if c.trimming, c.trimmedAt = false, c.Steady; in.Err == nil {
		c.firstKept, c.trimmedBytes = in.First, c.Room.Stored
	}
}
