package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Garbage may grow to the larger of these before it is collected.
const (
	leastGarbage   = 64 << 20
	garbagePercent = 30
)

// paceCollector sets the garbage collector's pace after each cycle, until ctx
// ends or unless GOGC is set. Go's default would collect a small heap many
// times a second under load, and let a large one double, though the index holds
// no pointers and is cheap to collect around.
func paceCollector(ctx context.Context) {
	if ctx.Err() != nil || os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(collectorPercent(live[0].Value.Uint64()))
	// An object with a pointer is not batched with others, so it dies in the next cycle.
	runtime.AddCleanup(new(*int), paceCollector, ctx)
}

func collectorPercent(live uint64) int {
	const smallestHeap = 8 << 20
	return int(max(100*leastGarbage/max(live, smallestHeap), garbagePercent))
}
