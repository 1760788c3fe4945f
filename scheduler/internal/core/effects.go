package core

import (
	"time"

	"github.com/natsched/natsched/scheduler/internal/delivery"
)

// Effects is what a step asks for. Each field names the input that reports on it.
type Effects struct {
	// Write is to be appended to the journal. [Written] follows, or else the end of the term.
	Write *Commit
	// Announce is in the journal, so its requests are to be answered and its events told, in order. [Announced] follows each.
	Announce []*Commit
	// Send goes to NATS and to callbacks. What comes of it is [Heard].
	Send delivery.Outgoing
	// Reads are to be performed, in any order. Each gives the input that follows it.
	Reads []Read
	// Trim asks to drop old commits and measure the store. [Trimmed] follows.
	Trim     *Trim
	Warnings []Warning

	Sleep         time.Duration // The next step is due after this long, if no input comes.
	TakesRequests bool          // A request would be served at once.
	Settled       bool          // Every request has been served, and every commit written.
	InFlight      int
	Err           error // The term must end, and no other effect is to be carried out.
}

// Warning is for the log.
type Warning struct{ Message, JobID string }

// Input is a [Request], or a report on an effect.
type Input interface{ input() }

// Written reports that the last commit asked for is in the journal.
type Written struct{}

// Announced gives a commit back, once its requests have been answered and its events told.
type Announced struct{ *Commit }

// Heard is a worker's request, or a report on what was sent.
type Heard struct{ delivery.Report }

// Woken only has a step taken.
type Woken struct{}

// Trim asks to drop the commits before one.
type Trim struct{ Before uint64 }

// Trimmed gives the first commit that a [Trim] has left.
type Trimmed struct {
	First uint64
	Err   error
}

func (Written) input()   {}
func (Announced) input() {}
func (Heard) input()     {}
func (Woken) input()     {}
func (Trimmed) input()   {}
