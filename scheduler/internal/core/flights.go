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
	// orphanByID has those that an entry with the same id must wait for. After a failover, each group's worker has its own.
	orphanByID  map[string][]*Firing
	interrupted map[*Firing]bool
}

func newFlights(jobs *index.Index, lanes *dispatch.Dispatcher) *flights {
	return &flights{
		jobs: jobs, lanes: lanes, byJob: map[index.Handle]*Firing{}, orphans: map[*Firing]bool{}, orphanByID: map[string][]*Firing{}, interrupted: map[*Firing]bool{},
	}
}

func (fs *flights) count() int { return len(fs.byJob) + len(fs.orphans) }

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
	if f.Handle != 0 {
		fs.byJob[f.Handle] = f
		return
	}
	fs.orphans[f] = true
	key := entryKey(f)
	fs.orphanByID[key] = append(fs.orphanByID[key], f)
}

// entryKey is that of the entry which would send a firing again: its job's, or its own if it stands alone.
func entryKey(f *Firing) string {
	if f.OwnID != "" {
		return string(record.FiringKey(f.OwnID))
	}
	return f.JobID
}

func (fs *flights) remove(f *Firing) {
	delete(fs.interrupted, f)
	if f.Handle != 0 {
		delete(fs.byJob, f.Handle)
	} else {
		fs.removeOrphan(f)
	}
}

func (fs *flights) removeOrphan(f *Firing) {
	delete(fs.orphans, f)
	key := entryKey(f)
	fs.orphanByID[key] = slices.DeleteFunc(fs.orphanByID[key], func(other *Firing) bool { return other == f })
	if len(fs.orphanByID[key]) == 0 {
		delete(fs.orphanByID, key)
	}
}

// orphan parts a firing from a job that is being removed, since the job's handle will be given out again.
func (fs *flights) orphan(h index.Handle) {
	if f := fs.byJob[h]; f != nil {
		delete(fs.byJob, h)
		f.Handle = 0
		f.Recall()
		fs.add(f)
	}
}

// isBusy reports whether an entry must wait for a firing under way. That of a removed job with the same id becomes its own.
func (fs *flights) isBusy(h index.Handle) bool {
	if fs.byJob[h] != nil {
		return true
	}
	if len(fs.orphanByID) == 0 {
		return false
	}
	orphans := fs.orphanByID[string(fs.jobs.Key(h))]
	if len(orphans) == 0 {
		return false
	}
	f := orphans[0]
	fs.removeOrphan(f)
	f.Handle = h
	fs.add(f)
	return true
}

// recallUnsent takes back the firings that match and have not left.
func (fs *flights) recallUnsent(matches func(*Firing) bool) {
	for _, f := range fs.byJob {
		if !f.Begun() && matches(f) {
			f.Recall()
		}
	}
}

// begun counts the firings that have left, or may yet.
func (fs *flights) begun() (n int) {
	count := func(f *Firing) {
		if f.Counts() {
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
	case f != nil && f.Ticket.Lane.Held() && f.Probe:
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
			JobID: f.JobID, FiringID: f.ID(), Target: f.Profile.Shown, Due: time.UnixMilli(f.Due).UTC(), Sent: time.UnixMilli(f.Sent).UTC(), Run: f.Run, Attempt: f.Attempt,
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
