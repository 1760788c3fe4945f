package core

import (
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// adder stores drafts. declare.go says what becomes of a job that has the id already.
type adder struct {
	*step
	jobs    *index.Index
	log     *committer
	budget  *budget
	flights *flights
	bodies  *bodyCache
	kept    *keptFirings
	repeats *repeats

	precedence *precedence
}

func (a *adder) addEach(r *AddEach) {
	r.Reply = make([]Result, len(r.Drafts))
	for i := range r.Drafts {
		r.Reply[i].Err = a.add(r.Drafts[i:i+1], r.Reply[i:i+1], r.After, nil)
	}
}

func (a *adder) addTogether(r *AddTogether) (err error) {
	r.Reply = make([]Result, len(r.Drafts))
	if r.DryRun {
		for i := range r.Drafts {
			v, err := a.judge(&r.Drafts[i])
			r.Reply[i] = Result{Added: v.Added, Err: err}
		}
	} else {
		err = a.add(r.Drafts, r.Reply, r.After, nil)
	}
	if i := slices.IndexFunc(r.Reply, func(r Result) bool { return r.Err != nil }); i >= 0 {
		return payload.InJob(i, r.Reply[i].Err)
	}
	return err
}

func (a *adder) resend(r *Resend) {
	for ; r.Added < len(r.Drafts); r.Added++ {
		d := r.Drafts[r.Added : r.Added+1]
		// One that is waiting already, from an earlier replay, goes out once.
		if h := a.jobs.Find(d[0].Job.Key); h != 0 && !a.jobs.At(h).Is(record.FlagDead|record.FlagKept) {
			continue
		}
		if r.Refusal = a.add(d, make([]Result, 1), record.IntakePosition{}, nil); r.Refusal != nil {
			return
		}
	}
}

// Stores reports whether an add with this status stored its job.
func Stores(status payload.Status) bool {
	return status == payload.StatusCreated || status == payload.StatusReplaced
}

// addition gathers the commands of some drafts, and what they would cost.
type addition struct {
	commands record.Writer
	jobs     int
	growth   int64
	retimed  []verdict
}

// add adds every draft or none, in one commit, together with any further
// commands. On a refusal, the result of the draft at fault has the error too.
func (a *adder) add(drafts []draft.Draft, results []Result, after record.IntakePosition, further record.Writer) error {
	all := addition{commands: a.log.commands()}
	for i := range drafts {
		v, err := a.judge(&drafts[i])
		if err == nil {
			all.commands, err = a.precedence.overtake(all.commands, after, &drafts[i], v.Status)
		}
		if results[i] = (Result{Added: v.Added, Err: err}); err != nil {
			return err
		}
		a.gather(&all, &drafts[i], &v)
		results[i].Next, results[i].due = v.Next, v.state.Due
	}
	size := len(all.commands)
	if limit := a.MaxCommit - record.PreambleSize; size+len(further) > limit {
		return payload.Errorf(payload.CodeTooLarge, "the jobs take %d bytes together, over the limit of %d for one commit: send fewer at a time", size, limit)
	}
	if size > 0 {
		if err := a.budget.check(all.jobs, all.growth, int64(size)); err != nil {
			return err
		}
	}
	var skipped []payload.Event
	for _, v := range all.retimed {
		skipped = append(skipped, a.passOver(v.old, v.passed)...)
	}
	if size+len(further) > 0 {
		a.log.write(append(all.commands, further...))
	}
	a.log.emit(skipped...)
	for i := range drafts {
		if d := &drafts[i]; Stores(results[i].Status) {
			a.bodies.stored(&d.Job, results[i].Next.UnixMilli())
			if !d.Job.State.Is(record.FlagAlone) {
				a.log.emit(timeEvent(payload.EventScheduled, d.ID, d.Shown, results[i].due, results[i].Next.UnixMilli()))
			}
		}
	}
	return nil
}

func (a *adder) gather(all *addition, d *draft.Draft, v *verdict) {
	w := all.commands
	if Stores(v.Status) {
		if v.retimes {
			all.retimed, w = append(all.retimed, *v), a.linePassingOver(w, v.old, v.passed)
		}
		if !v.state.Is(record.FlagAlone) {
			w = a.kept.replaced(w, d.ID)
		}
		job, start := d.Job, len(w)
		if job.State = v.state; job.State.Serial == 0 {
			job.State.Serial = a.log.newSerial()
		} else {
			job.State.Revised = a.log.newSerial()
		}
		// Its jitter follows from its serial, so only now is it known when the job goes out.
		d.Rules.With(a.jobs.Calendars).Plan(&job.State, a.now)
		v.Next = payload.UnixMilli(job.State.Next())
		if v.old == 0 {
			w = w.Job(record.OpCreate, &job)
		} else {
			w = w.Job(record.OpPut, &job)
		}
		if all.growth += int64(len(w) - start); v.Status == payload.StatusCreated {
			all.jobs++
		} else {
			all.growth -= int64(a.jobs.At(v.old).Record.Size)
		}
	}
	if d.Request != (record.RequestID{}) && v.Status != payload.StatusDuplicate {
		w = w.Request(d.Request, record.SeenRequest{At: a.now, Status: v.Status, JobID: d.ID})
	}
	all.commands = w
}
