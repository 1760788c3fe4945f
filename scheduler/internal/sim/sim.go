// Package sim tests the scheduler by deterministic simulation. It runs several instances, a
// journal, a lease, clients and workers on one goroutine in simulated time, and injects
// faults. Every choice comes from one seed, so a failure replays exactly.
//
// instance.go, term.go and network.go stand in for package scheduler, and sender.go for the gateway.
// clients.go and queries.go make the load, workers.go and receivers.go take the firings, and faults.go
// makes the faults. model.go, checks.go and attempts.go say what must hold of the journal, and
// settle.go what must hold in the end.
//
// sendings.go watches what a leader sends, and parts.go, replies.go and contacts.go what it is told. On that
// rest the checks of order and priority in turns.go, of keys, windows and rates in gates.go, of
// lateness in delays.go, of calendars in timeoff.go, and of the promises to workers in promises.go
// and interrupts.go.
// shifts.go and sweeps.go check changes to many jobs. bugs_test.go plants the bugs that show that
// each check can fail.
package sim

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/sim/memjournal"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

const (
	ms  = time.Millisecond
	sec = time.Second

	// faultyFor is how long a run has load and faults, before it is left to settle.
	faultyFor = 30 * sec
	// mostSteps ends a run whose core spins.
	mostSteps = 2_000_000
	tenant    = "sim"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// Report says what a run did.
type Report struct {
	Steps, Commits, Answers, Firings, Inherited int
	Interrupts, Batches                         int
	Compactions                                 int // This counts the rises of the floor.
	Checkpoints                                 int // This counts those of leaders.
	Audits                                      int // This counts the comparisons of a leader with a fresh replay.
	Faults                                      Faults
	Hash                                        uint32 // This covers the time of every event, every commit and every firing.
}

// Run simulates one seed, and returns the first check that failed. It tells what happens to trace, unless that is nil.
func Run(seed uint64, trace io.Writer) (report Report, err error) {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), trace: trace}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = fmt.Errorf("at %v: %s", w.now, cause)
		default:
			err = fmt.Errorf("at %v: panic: %v\n%s", w.now, cause, debug.Stack())
		}
		report = w.report
	}()
	w.begin()
	for w.now < faultyFor {
		w.runFor(w.upTo(400 * ms))
		w.clients.query()
	}
	w.settle()
	return w.report, nil
}

// world is the clock, the queue of events and the source of chance, with the parts that share them.
type world struct {
	rand   *rand.Rand
	now    time.Duration
	skew   time.Duration // The wall clock is this far ahead.
	events []event       // The next is last.
	trace  io.Writer
	report Report

	settings  settings
	faults    *injector
	journal   memjournal.Journal
	lease     lease
	instances []*instance
	clients   *clients
	fleet     *fleet
	receivers *receivers
	model     *model
}

type event struct {
	at     time.Duration
	happen func()
}

func (w *world) begin() {
	w.settings = chooseSettings(w)
	w.logf("settings: %+v", w.settings)
	w.model, w.faults, w.clients = newModel(w), newInjector(w), newClients(w)
	w.fleet, w.receivers = newFleet(w), newReceivers(w)
	for i := range 3 {
		w.instances = append(w.instances, startInstance(w, i, new(memory.Engine)))
	}
}

func (w *world) after(d time.Duration, happen func()) {
	at := w.now + d
	i, _ := slices.BinarySearchFunc(w.events, at, func(e event, at time.Duration) int { return cmp.Compare(at, e.at) })
	w.events = slices.Insert(w.events, i, event{at, happen})
}

// repeat does something at random intervals for the rest of the run.
func (w *world) repeat(longest time.Duration, happen func()) {
	w.after(w.upTo(longest), func() {
		happen()
		w.repeat(longest, happen)
	})
}

// runUntil reports whether something came about within a time.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for deadline := w.now + limit; !done(); {
		next := w.events[len(w.events)-1]
		if next.at > deadline {
			w.now = deadline
			return false
		}
		w.now, w.events = next.at, w.events[:len(w.events)-1]
		w.report.Hash = w.report.Hash*31 + uint32(w.now)
		next.happen()
	}
	return true
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

func (w *world) wall() time.Time { return epoch.Add(w.now + w.skew) }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(1 + w.rand.Int64N(int64(d)))
}

// millis is upTo for a duration that a job declares.
func (w *world) millis(d time.Duration) time.Duration { return w.upTo(d).Truncate(ms) + ms }

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) hash(data []byte) { w.report.Hash = crc32.Update(w.report.Hash, crc32.IEEETable, data) }

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%12.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// violation unwinds a run to [Run], since nothing after a failed check means anything.
type violation string

func failf(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }
