package core

import (
	"time"
)

// Effects is what a step asks for. Each field names the input that reports on it.
type Effects struct {
	// Write is to be appended to the journal. [Written] follows, or else the end of the term.
	Write *Commit
	// Announce is in the journal, so its requests are to be answered and its events told, in order. [Announced] follows each.
	Announce []*Commit
	// Send is to be delivered, in order for each target. The slice is the caller's. [Outcomes] follow.
	Send []*Firing
	// Interrupt is firings under way whose receivers are to be told to stop. Their outcomes follow as usual.
	Interrupt []*Firing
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

// Outcomes report on firings.
type Outcomes []Outcome

// Trim asks to drop the commits before one.
type Trim struct{ Before uint64 }

// Trimmed gives the first commit that a [Trim] has left.
type Trimmed struct {
	First uint64
	Err   error
}

func (Written) input()   {}
func (Announced) input() {}
func (Outcomes) input()  {}
func (Trimmed) input()   {}
