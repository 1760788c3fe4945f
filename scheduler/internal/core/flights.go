package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// flights knows which firings are under way, and so what state each job is in.
type flights struct {
	jobs  *index.Index
	lanes *dispatch.Dispatcher

	byJob   map[index.Handle]*Firing
	orphans map[*Firing]bool // Their jobs have been removed.
}

func (fs *flights) count() int { return len(fs.byJob) + len(fs.orphans) }

// awaitsReceivers leaves out the probes for workers that have gone, which an onlooker keeps in flight for their whole time.
func (fs *flights) awaitsReceivers() bool {
	for _, f := range fs.byJob {
		if !f.Unattended || !f.ticket.Lane.Held() {
			return true
		}
	}
	return len(fs.orphans) > 0
}

// of gives a job's firing, or nil. It may be of an earlier incarnation.
func (fs *flights) of(h index.Handle) *Firing { return fs.byJob[h] }

// current gives the firing of a job's present incarnation, or nil.
func (fs *flights) current(h index.Handle, s *record.State) *Firing {
	if f := fs.byJob[h]; f != nil && f.IsOf(s) {
		return f
	}
	return nil
}

func (fs *flights) add(f *Firing) {
	if f.handle != 0 {
		fs.byJob[f.handle] = f
	} else {
		fs.orphans[f] = true
	}
}

func (fs *flights) remove(f *Firing) {
	if f.handle != 0 {
		delete(fs.byJob, f.handle)
	} else {
		delete(fs.orphans, f)
	}
}

// orphan parts a firing from a job that is being removed, since the job's handle will be given out again.
func (fs *flights) orphan(h index.Handle) {
	if f := fs.byJob[h]; f != nil {
		delete(fs.byJob, h)
		f.handle, fs.orphans[f] = 0, true
		f.recall()
	}
}

func (fs *flights) recallAll() {
	for _, f := range fs.byJob {
		f.recall()
	}
}

// recallUnsent takes back the firings that match and have not left.
func (fs *flights) recallUnsent(matches func(*Firing) bool) {
	for _, f := range fs.byJob {
		if matches(f) {
			f.phase.CompareAndSwap(phaseQueued, phaseRecalled)
		}
	}
}

// begun counts the firings that have left, or may yet.
func (fs *flights) begun() (n int) {
	count := func(f *Firing) {
		if f.phase.Load() != phaseRecalled {
			n++
		}
	}
	for _, f := range fs.byJob {
		count(f)
	}
	for f := range fs.orphans {
		count(f)
	}
	return n
}

// stateOf adds to what the journal says of a job whether it is held or running.
func (fs *flights) stateOf(h index.Handle) payload.State {
	stored := fs.jobs.StoredState(h)
	f, e := fs.byJob[h], fs.jobs.At(h)
	switch {
	case stored == payload.StateDead || stored == payload.StatePaused:
	case f != nil && f.ticket.Lane.Held() && f.Probe:
		return payload.StateHeld
	case f != nil && f.Serial == e.Serial:
		return payload.StateRunning
	case e.Place == index.PlaceLane && fs.lanes.Counts().Held > 0 && fs.lanes.Lane(fs.jobs.ProfileOf(e).Target).Held():
		return payload.StateHeld
	}
	return stored
}

// selects reports whether a span takes in an entry.
func (fs *flights) selects(span record.Span, h index.Handle) bool {
	e := fs.jobs.At(h)
	if span.HasStoredState() {
		return fs.jobs.InSpan(span, e)
	}
	return !e.Is(record.FlagKept) && span.Covers(e.Next, fs.jobs.ProfileOf(e).Target, fs.jobs.ProfileOf(e).Tags) && fs.stateOf(h) == span.State
}

// Delivery describes a firing that is under way.
type Delivery struct {
	JobID, FiringID string
	Target          string // Its credentials are hidden.
	Due, Sent       time.Time
	Run             int64
	Attempt         int
}

func (fs *flights) describe() (deliveries []Delivery) {
	add := func(f *Firing) {
		deliveries = append(deliveries, Delivery{
			JobID: f.JobID, FiringID: f.ID(), Target: f.profile.Shown, Due: time.UnixMilli(f.Due).UTC(), Sent: time.UnixMilli(f.Sent).UTC(), Run: f.Run, Attempt: f.Attempt,
		})
	}
	for _, f := range fs.byJob {
		add(f)
	}
	for f := range fs.orphans {
		add(f)
	}
	slices.SortFunc(deliveries, func(a, b Delivery) int { return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.FiringID, b.FiringID)) })
	return deliveries
}
