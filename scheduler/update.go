package scheduler

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

// Update changes some fields of a job. Only a change of timing moves its due
// time, and that ends any firing that is failing or under way.
func (s *Scheduler) Update(ctx context.Context, u payload.Update) *Pending[payload.Job] {
	if err := u.Validate(); err != nil {
		return Refused[payload.Job](err)
	}
	return changeLater(ctx, s, func(l *leader, answer func(payload.Job, error)) {
		l.withDeclaration(u.ID, answer, func(old payload.Spec) func(handle) (payload.Job, error) {
			spec, err := u.Apply(old)
			var d Draft
			if err == nil {
				d, err = s.draft(&spec)
			}
			if err == nil {
				err = u.CheckOptions(&spec)
			}
			return func(h handle) (payload.Job, error) {
				if err != nil {
					return payload.Job{}, err
				}
				return l.update(h, &u, &old, &spec, &d)
			}
		})
	})
}

// withDeclaration reads a job's declaration and calls prepare, both off the
// loop, and then calls the function that prepare returns in it. No other request
// is served meanwhile, but the job may fire.
func (l *leader) withDeclaration(id string, answer func(payload.Job, error), prepare func(payload.Spec) func(handle) (payload.Job, error)) {
	h := l.find([]byte(id))
	if h == 0 {
		answer(payload.Job{}, l.notFound(payload.Ref{ID: id}))
		return
	}
	l.updating = true
	at := l.at(h).record
	written := make(chan struct{})
	l.afterCommit(1, func(error) { close(written) })
	l.workers.Go(func() {
		select {
		case <-written:
		case <-l.ctx.Done():
			return
		}
		var finish func(handle) (payload.Job, error)
		spec, err := readDeclaration(l.ctx, l.cfg.Journal, at)
		if err == nil {
			finish = prepare(spec)
		}
		l.mail.Post(func() {
			l.updating = false
			switch h := l.find([]byte(id)); {
			case h == 0:
				answer(payload.Job{}, l.notFound(payload.Ref{ID: id}))
			case err == nil:
				answer(finish(h))
			case l.at(h).record != at:
				l.withDeclaration(id, answer, prepare)
			default:
				answer(payload.Job{}, cannotRead(err))
			}
		})
	})
}

func (l *leader) update(h handle, u *payload.Update, old, spec *payload.Spec, d *Draft) (payload.Job, error) {
	s, r := l.carriedOver(h, d), d.rules
	timing, moves := newTiming(u, old, spec, s.runs > 0)
	var passed int64
	if moves = moves || r.dialect() != l.rulesOf(h).dialect(); moves {
		if l.rulesOf(h).recurs() {
			passed = l.overdue(h, &s)
		}
		if err := l.retime(h, &s, &timing, r); err != nil {
			return payload.Job{}, err
		}
	}
	if spec.Period == 0 && !r.recurs() {
		s.step = 0 // it has become a one-shot job
	}
	if err := r.refuseIfSpent(&s); err != nil {
		return payload.Job{}, err
	}
	d.record.state = s
	w := l.commands().record(opPut, &d.record)
	if err := l.checkRoom(0, int64(len(w))-int64(l.at(h).record.size), int64(len(w))); err != nil {
		return payload.Job{}, err
	}
	var skipped []payload.Event
	if moves {
		w, skipped = l.linePassingOver(w, h, passed), l.passOver(h, passed)
	}
	l.write(w)
	l.keepBody(d, s.due)
	l.emit(skipped...)
	l.emit(payload.Event{Kind: payload.EventUpdated, ID: d.id, Target: d.shown, Due: payload.UnixMilli(s.due)})
	return l.describeWhole(h, *spec), nil
}

// newTiming gives the declaration from which an updated job's due time would be
// worked out afresh, and says whether the update calls for that.
func newTiming(u *payload.Update, old, spec *payload.Spec, started bool) (timing payload.Spec, moves bool) {
	differ := func(names ...payload.Field) bool {
		return slices.ContainsFunc(names, func(name payload.Field) bool { return old.Get(name) != spec.Get(name) })
	}
	switch {
	case spec.Cron != "":
		return *spec, differ(payload.FieldCron, payload.FieldZone, payload.FieldDelay, payload.FieldAt)
	case u.Set.HasDelay(), !spec.At.IsZero() && differ(payload.FieldAt):
		// A new start. Even the same delay is one, since it counts from now.
		return *spec, true
	case spec.Period == 0:
		return *spec, old.Cron != ""
	case old.Cron == "" && !started && (spec.HasDelay() || !spec.At.IsZero()):
		// Its start is still to come, whatever the period.
		return *spec, false
	}
	// The start is spent or cleared, so a period counts from now.
	timing = *spec
	timing.Delay, timing.Immediate, timing.At = 0, false, time.Time{}
	return timing, differ(payload.FieldCron, payload.FieldPeriod) || !started && differ(payload.FieldDelay, payload.FieldAt)
}

// retime gives the job a new incarnation, so that the end of a firing under way leaves it alone.
func (l *leader) retime(h handle, s *state, timing *payload.Spec, r *rules) error {
	due, err := r.firstOrRefusal(timing, l.clock)
	if err != nil {
		return err
	}
	old := *s
	if l.rulesOf(h).recurs() {
		s.sent = l.sentBy(h, s)
	}
	if r.cron != nil {
		if due = r.unsentTick(s, due); due == never {
			return payload.Invalid(payload.FieldCron, "has no tick left that the job has not sent: give another entry, or remove the job")
		}
	}
	if f := l.flights[h]; f != nil && f.isOf(s) && !f.Probe && f.recall() {
		if s.runs++; s.resume == 0 && r.recurs() {
			s.step++
		}
	}
	if r.cron != nil || l.rulesOf(h).cron != nil {
		s.step = 0
	}
	s.forgetFailures()
	s.due, s.resume, s.missed, s.runningAt = due, 0, 0, r.runningFrom(timing, l.clock)
	if s.serial, s.generation = l.incarnationAfter(h, &old, due); s.serial == 0 {
		s.serial = l.newSerial()
	}
	return nil
}

// refuseIfSpent refuses rules under which a job would never fire again.
func (r *rules) refuseIfSpent(s *state) error {
	const remedy = "so the job would never fire again: remove it instead"
	switch due := cmp.Or(s.resume, s.due); {
	case due > r.until:
		return payload.Invalid(payload.FieldUntil, "is before the next firing, at %s, %s", payload.UnixMilli(due), remedy)
	case s.runs >= r.limit:
		return payload.Invalid(payload.FieldLimit, "%d has been reached, %s", r.limit, remedy)
	case r.cron == nil && r.repeat >= 0 && s.step > r.repeat:
		return payload.Invalid(payload.FieldRepeat, "%d has been used up, %s", r.repeat, remedy)
	}
	return nil
}

// Run fires a job now, paused or not. A recurring job keeps its schedule.
func (s *Scheduler) Run(ctx context.Context, ref payload.Ref) *Pending[payload.Job] {
	ref.Firing = ""
	if err := ref.Validate(); err != nil {
		return Refused[payload.Job](err)
	}
	return change(ctx, s, func(l *leader) (payload.Job, error) {
		h := l.find([]byte(ref.ID))
		if h == 0 {
			return payload.Job{}, l.notFound(ref)
		}
		st := l.stateOf(h)
		if !l.dispatching() {
			return payload.Job{}, payload.Invalid(payload.FieldState, "is standby, in which nothing fires: start the scheduler first")
		}
		if f := l.flights[h]; st.failures > 0 || st.resume != 0 || f != nil && f.recall() {
			return payload.Job{}, payload.Invalid(payload.FieldState, "of job %s is that a firing is under way or waits to be retried: let it end first", payload.Quote(ref.ID))
		}
		st.resume, st.due = max(st.due, 1), l.now
		l.write(l.commands().stateChange(l.key(h), &st))
		job := l.describe(h)
		l.emit(payload.Event{Kind: payload.EventUpdated, ID: ref.ID, Target: job.Target, Due: job.Next})
		return job, nil
	})
}
