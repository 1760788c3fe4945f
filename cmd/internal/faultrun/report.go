package faultrun

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

// Report is the result of a run.
type Report struct {
	// Violations are the promises that were broken.
	Violations []Violation
	// Interruption says why the faults ended early, as when a process ended by itself.
	Interruption error
	// Resumed holds, for each fault, how long after it firing was under way again.
	Resumed map[Kind][]time.Duration
	// Latest is the greatest lateness of a job that came due during a fault.
	Latest map[Kind]time.Duration

	Added, Replaced, Removed int // acknowledged
	InFlight                 int // removals that reported a firing in flight
	Refused, Unknown         int
	Stored                   int   // firings of the load's jobs
	Handled, Repeated        int   // firings that a worker or the URL finished, and starts after the first of a firing
	Called                   int   // those of them that were callbacks
	HeldUp                   int   // starts after a removal, of a copy that a fault had held up on its way
	Steps, StepStarts        int   // numbered steps whose order was checked, and their attempts
	Ticks, MergedTicks       int   // firings of the cron jobs with misfire all, and with the default
	DeadTicks                int64 // firings of the latter that were still failing at its next tick
}

// Passed reports whether every fault was ridden out with no promise broken.
func (r *Report) Passed() bool { return len(r.Violations) == 0 && r.Interruption == nil }

func newReport(h *history, interruption error) *Report {
	r := &Report{Violations: check(h), Interruption: interruption, DeadTicks: h.deadTicks, Resumed: map[Kind][]time.Duration{}, Latest: map[Kind]time.Duration{}}
	finished, begun := firstFinished(h.handlings), map[string]bool{}
	for _, handling := range h.handlings {
		if begun[handling.Firing] = true; h.heldUp(handling) {
			r.HeldUp++
		}
	}
	for _, m := range finished {
		if m.Subject != workSubject {
			r.Called++
		}
	}
	r.Handled, r.Repeated = len(finished), len(h.handlings)-len(begun)
	for _, steps := range h.steps {
		r.Steps += steps
	}
	r.StepStarts = len(h.orderedHandlings)
	for _, f := range h.faults {
		resumed, subject, messages := resumedAfter(f, h.messages), jobSubject, h.messages
		if f.kind.hitsWorker() {
			resumed, subject, messages = f.recovered.Sub(f.began), workSubject, finished
		}
		r.Resumed[f.kind] = append(r.Resumed[f.kind], resumed)
		for _, m := range messages {
			if m.Subject == subject && m.Due.After(f.began) && m.Due.Before(f.recovered) {
				r.Latest[f.kind] = max(r.Latest[f.kind], lateness(m, h.requests[m.Job]))
			}
		}
	}
	for _, requests := range h.requests {
		for _, request := range requests {
			switch {
			case request.outcome == refused:
				r.Refused++
			case request.outcome == unknown:
				r.Unknown++
			case request.removal:
				r.Removed++
				r.InFlight += request.reply.InFlight
			case request.version > 0:
				r.Replaced++
			default:
				r.Added++
			}
		}
	}
	stored := map[string]int{}
	for _, m := range h.messages {
		stored[m.Subject]++
	}
	r.Stored, r.Ticks, r.MergedTicks = stored[jobSubject], stored[cronAll], stored[cronOnce]
	return r
}

// lateness counts from the add's answer, if a fault held that up past the due time.
func lateness(m message, requests []request) time.Duration {
	for _, r := range requests {
		if r.due.Equal(m.Due) && r.answered.After(m.Due) {
			return m.stored.Sub(r.answered)
		}
	}
	return m.stored.Sub(m.Due)
}

// resumedAfter measures to the end of the target's last silence during a fault.
// That need not begin with the fault: a leader goes on until its lease lapses.
// A pause too short to tell from a busy machine counts only right after the fault.
func resumedAfter(f fault, messages []message) (resumed time.Duration) {
	const certain, likely = 10 * heartbeat, 2 * heartbeat
	last := f.began
	for _, m := range messages {
		if !m.stored.After(last) || last.After(f.recovered) {
			continue
		}
		silence := m.stored.Sub(last)
		if resumed == 0 || silence > certain || silence > likely && last.Sub(f.began) < 2*likely {
			resumed = m.stored.Sub(f.began)
		}
		last = m.stored
	}
	return resumed
}

var targets = map[Kind]string{
	KillLeader: "1.5 s", TermLeader: "1 s", FreezeLeader: "-", CutLeader: "-", KillNode: "12 s", CutNode: "12 s",
	KillWorker: "5 s", FreezeWorker: "7 s",
}

// Print writes the report for people.
func (r *Report) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FAULT\tCOUNT\tRESUMED: MEDIAN\tWORST\tTARGET\tLATEST JOB")
	for _, kind := range Kinds() {
		if times := slices.Sorted(slices.Values(r.Resumed[kind])); len(times) > 0 {
			fmt.Fprintf(table, "%s\t%d\t%.2f s\t%.2f s\t%s\t%.2f s\n",
				kind, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds(), targets[kind], r.Latest[kind].Seconds())
		}
	}
	fmt.Fprintf(table, "\nAcknowledged: %d adds, %d replacements, %d removals (%d in flight). Refused: %d. Outcome unknown: %d.\n",
		r.Added, r.Replaced, r.Removed, r.InFlight, r.Refused, r.Unknown)
	fmt.Fprintf(table, "Stored: %d firings; %d cron ticks with misfire all, %d with the default (and %d dead).\n", r.Stored, r.Ticks, r.MergedTicks, r.DeadTicks)
	fmt.Fprintf(table, "Handled: %d firings, %d of them callbacks; %d started again; %d held up by a fault and started after their removal.\n", r.Handled, r.Called, r.Repeated, r.HeldUp)
	fmt.Fprintf(table, "In order: %d steps under keys, started %d times.\n", r.Steps, r.StepStarts)
	const mostShown = 20
	for _, v := range r.Violations[:min(len(r.Violations), mostShown)] {
		fmt.Fprintln(table, v)
	}
	if r.Interruption != nil {
		fmt.Fprintln(table, "Cut short:", r.Interruption)
	}
	fmt.Fprintf(table, "Violations: %d\n", len(r.Violations))
	return table.Flush()
}
