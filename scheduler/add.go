package scheduler

import (
	"context"

	"github.com/natsched/natsched/payload"
)

// Result is what became of one Draft.
type Result struct {
	payload.Added
	Err error
}

// AddEach adds jobs, each on its own, and calls done with the result for each
// once they are in the journal. It does not wait for that. Done must be quick,
// and drafts must be left alone until it is called.
func (s *Scheduler) AddEach(ctx context.Context, drafts []Draft, done func([]Result)) {
	results := make([]Result, len(drafts))
	answer := func(err error) {
		for i := range results {
			if err != nil {
				results[i].Err = err
			}
		}
		done(results)
	}
	s.submit(ctx, request{refuse: answer, serve: func(l *leader) {
		for i := range drafts {
			results[i].Err = l.addAll(drafts[i:i+1], results[i:i+1], nil)
		}
		l.afterCommit(len(drafts), answer)
	}})
}

// Add adds one job.
func (s *Scheduler) Add(ctx context.Context, spec payload.Spec) (payload.Added, error) {
	d, err := s.Prepare(&spec, s.Now())
	if err != nil {
		return payload.Added{}, err
	}
	return change(ctx, s, func(l *leader) (payload.Added, error) {
		results := make([]Result, 1)
		err := l.addAll([]Draft{d}, results, nil)
		return results[0].Added, err
	}).Wait(ctx)
}

// addAll adds every draft or none, in one commit, together with any further
// commands. On a refusal, the result of the draft at fault has the error too.
func (l *leader) addAll(drafts []Draft, results []Result, further writer) error {
	w := l.commands()
	var jobs int
	var growth int64
	var retimed []verdict
	for i := range drafts {
		d := &drafts[i]
		v, err := l.judge(d)
		if results[i] = (Result{v.Added, err}); err != nil {
			return err
		}
		if changes(v.Status) {
			if v.Status == payload.StatusReplaced && l.rulesOf(v.old).recurs() && !v.state.is(flagAlone) {
				if old := l.stateOf(v.old); v.state.serial != old.serial || v.state.generation != old.generation {
					retimed, w = append(retimed, v), l.linePassingOver(w, v.old, v.passed)
				}
			}
			if !v.state.is(flagAlone) {
				w = l.dropKept(w, d.id)
			}
			rec, start := d.record, len(w)
			if rec.state = v.state; rec.state.serial == 0 {
				rec.state.serial = l.newSerial()
			}
			w = w.record(opPut, &rec)
			if growth += int64(len(w) - start); v.Status == payload.StatusCreated {
				jobs++
			} else {
				growth -= int64(l.at(v.old).record.size)
			}
		}
		if d.request != (requestID{}) && v.Status != payload.StatusDuplicate {
			w = w.request(d.request, seenRequest{l.now, v.Status, d.id})
		}
	}
	if limit := l.cfg.Journal.MaxBody() - preambleSize; len(w)+len(further) > limit {
		return payload.Errorf(payload.CodeTooLarge, "the jobs take %d bytes together, over the limit of %d for one commit: send fewer at a time", len(w), limit)
	}
	if len(w) > 0 {
		if err := l.checkRoom(jobs, growth, int64(len(w))); err != nil {
			return err
		}
	}
	var skipped []payload.Event
	for _, v := range retimed {
		skipped = append(skipped, l.passOver(v.old, v.passed)...)
	}
	if w = append(w, further...); len(w) > 0 {
		l.write(w)
	}
	l.emit(skipped...)
	for i := range drafts {
		if d := &drafts[i]; changes(results[i].Status) {
			l.keepBody(d, results[i].Next.UnixMilli())
			if !d.record.state.is(flagAlone) {
				l.emit(payload.Event{Kind: payload.EventScheduled, ID: d.id, Target: d.shown, Due: results[i].Next})
			}
		}
	}
	return nil
}

func changes(status payload.Status) bool {
	return status == payload.StatusCreated || status == payload.StatusReplaced
}

// keepBody saves reading back a job that is about to fire, or whose firing under way may die.
func (l *leader) keepBody(d *Draft, due int64) {
	soon := due <= max(l.now+2*aheadLeast, l.cache.aheadFrom.time)
	if !soon && l.inFlight == 0 {
		return
	}
	h := l.find(d.record.key)
	if f := l.flights[h]; f != nil {
		f.latestBody = d.record.body
	}
	if soon && h != 0 && l.wantsBodySoon(h) {
		l.cache.put(h, d.record.body)
	}
}
