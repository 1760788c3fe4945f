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
	for i := range drafts {
		d, result := &drafts[i], &results[i]
		var old handle
		if old, result.Added, result.Err = l.judge(d); result.Err != nil {
			return result.Err
		}
		if changes(result.Status) {
			start := len(w)
			d.record.state.serial = l.newSerial()
			w = w.record(opPut, &d.record)
			if growth += int64(len(w) - start); old == 0 {
				jobs++
			} else {
				growth -= int64(l.at(old).record.size)
			}
		}
		if d.request != (requestID{}) && result.Status != payload.StatusDuplicate {
			w = w.request(d.request, l.now, d.record.key)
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
	if w = append(w, further...); len(w) > 0 {
		l.write(w)
	}
	for i := range drafts {
		if d := &drafts[i]; changes(results[i].Status) {
			l.keepBody(d)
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

// judge says what adding a draft would do, and to which job.
func (l *leader) judge(d *Draft) (old handle, added payload.Added, err error) {
	if d.request != (requestID{}) {
		if id, seen := l.requests.find(d.request, l.now); seen {
			return 0, l.asAdded(l.find([]byte(id)), id, payload.StatusDuplicate), nil
		}
	}
	added = payload.Added{ID: d.id, Status: payload.StatusCreated, Next: payload.UnixMilli(d.record.state.due), Dialect: d.rules.dialect()}
	old = l.find(d.record.key)
	switch digest := d.record.state.digest; {
	case old == 0:
	case d.ifExists == payload.IfExistsFail:
		err = payload.Errorf(payload.CodeExists, "a job with the id %s exists: use another id, or let Sched-If-Exists be replace or keep", payload.Quote(d.id))
	case d.ifExists == payload.IfExistsKeep, digest != 0 && !d.restores && digest == l.stateOf(old).digest:
		added = l.asAdded(old, d.id, payload.StatusUnchanged)
	default:
		added.Status = payload.StatusReplaced
	}
	if err == nil && changes(added.Status) {
		err = d.unfit
	}
	return old, added, err
}

func (l *leader) asAdded(h handle, id string, status payload.Status) payload.Added {
	added := payload.Added{ID: id, Status: status}
	if h != 0 {
		added.Next, added.Dialect = payload.UnixMilli(l.at(h).due), l.rulesOf(h).dialect()
	}
	return added
}

// keepBody saves reading back a job that is about to fire.
func (l *leader) keepBody(d *Draft) {
	if d.record.state.due > max(l.now+2*aheadLeast, l.cache.aheadFrom.time) {
		return
	}
	if h := l.find(d.record.key); h != 0 && l.wantsBodySoon(h) {
		l.cache.put(h, d.record.body)
	}
}
