package core

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// keptFirings looks after the firings that were held and then went out to silence.
// Each waits unseen for the first worker that registers, in room that nothing else needs.
type keptFirings struct {
	*step
	jobs   *index.Index
	log    *committer
	pager  *pager
	budget *budget

	reviveFrom index.Slot // Those from here on have yet to be matched with the runners.
	slots      []index.Slot
}

// keep adds the command that stores a firing, if it is to be kept.
func (k *keptFirings) keep(w record.Writer, f *Firing, s *record.State) record.Writer {
	p := k.jobs.ProfileOf(k.jobs.At(f.Handle))
	until := min(k.now+k.KeepFired.Milliseconds(), p.Rules.TooLateAt(s))
	job := record.Job{Key: record.FiringKey(f.ID()), Profile: []byte(p.Encoded), Body: f.LatestBody}
	if until <= k.now || !k.budget.allowsKept(int64(len(job.Body))) || len(job.Body)+2*len(job.Profile)+record.StateMargin > k.MaxCommit {
		return w
	}
	job.State = record.State{Serial: k.log.newSerial(), Due: f.Due, Flags: record.FlagAlone | record.FlagKept}
	job.State.Progress = record.Progress{JobID: f.JobID, Runs: f.Run - 1, Missed: f.Missed, RetryAt: until}
	return w.Job(record.OpPut, &job)
}

// runnerRegistered has all of them looked at again.
func (k *keptFirings) runnerRegistered() { k.reviveFrom = index.FirstSlot }

// tend drops those that have expired or are in the way, and sends those that now have a worker.
func (k *keptFirings) tend() {
	if k.jobs.Count[index.Kept] == 0 || !k.log.mayAccept() {
		return
	}
	for range k.Limits.Slice {
		oldest, ok := k.jobs.KeptUntil.Min()
		if !ok || oldest.Time > k.now && k.budget.allowsKept(0) {
			break
		}
		k.log.drop(oldest.Handle)
		k.busy = true
	}
	if k.reviveFrom.Time != record.Never && len(k.jobs.Settings.Runners) > 0 {
		k.revive()
	}
}

func (k *keptFirings) revive() {
	k.slots = k.jobs.Orders[index.Kept].Slice(k.slots[:0], k.reviveFrom, index.LastSlot, k.Limits.Slice)
	k.reviveFrom = index.LastSlot
	var last *index.Profile
	var registered bool
	for _, at := range k.slots {
		if p := k.jobs.ProfileOf(k.jobs.At(at.Handle)); p != last {
			last = p
			_, registered = payload.NarrowestRunner(k.jobs.Settings.Runners, p.Target)
		}
		// A firing shares the pause of its job, which may be on disk.
		if s := k.jobs.StateOf(at.Handle); registered && !k.pager.has([]byte(s.JobID)) {
			k.reviveFrom = index.Earlier(k.reviveFrom, at)
		} else if registered {
			s.Flags, s.RetryAt = s.Flags&^record.FlagKept, 0
			k.jobs.SharePause(&s)
			k.log.setState(at.Handle, &s)
		}
	}
	if len(k.slots) == k.Limits.Slice && k.reviveFrom == index.LastSlot {
		k.reviveFrom, k.busy = k.slots[k.Limits.Slice-1].Successor(), true
	}
}

// replaced adds the command that ends the kept firing of a one-shot job which is declared again.
func (k *keptFirings) replaced(w record.Writer, jobID string) record.Writer {
	if k.jobs.Count[index.Kept] == 0 {
		return w
	}
	for _, h := range k.jobs.Alone[jobID] {
		if k.jobs.At(h).Is(record.FlagKept) && !k.jobs.RulesOf(h).Recurs() {
			w = k.log.dropping(w, h)
		}
	}
	return w
}
