package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/query"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// ask runs the world until a request is answered, so it must not be called from an event.
func (c *clients) ask(t *term, r core.Request) error {
	if t.over {
		return core.ErrNotLeading
	}
	answered := false
	c.send(t, r, func(error) { answered = true })
	if !c.runUntil(time.Minute, func() bool { return answered || t.over }) {
		failf("stuck: a %T has had no answer for a minute", r)
	}
	if !answered && !t.host.crashed {
		failf("a term ended, and left a %T with no answer", r)
	} else if !answered {
		return core.ErrAbandoned
	}
	return r.Header().Err
}

// reading is one query, through the scheduler's own reader.
type reading struct {
	*clients
	query.Reader
	term  *term
	since uint64 // This was the journal's last commit when it began.
}

func (c *clients) query() {
	t := c.anyLeader()
	if t == nil {
		return
	}
	ask := func(_ context.Context, r core.Request) error { return c.ask(t, r) }
	r := &reading{clients: c, term: t, since: c.journal.Last(), Reader: query.Reader{
		Tenant: tenant, KeepFired: t.host.config.KeepFired, Journal: flakyLog{c.world}, Records: t.host.sources.Records, Store: t.host.sources.Store,
		MaxMessage: c.journal.MaxBody, Steady: func() time.Time { return epoch }, Read: ask, Change: ask,
	}}
	pick(c.world, r.get, r.get, r.list, r.export, r.history, r.replay, r.stats, r.audit, r.audit)(context.Background())
}

// unchanged lists the jobs that a current leader's answer must show, since no commit has touched them meanwhile.
func (r *reading) unchanged() []*job {
	return r.model.where(func(j *job) bool { return r.term.current() && j.changedIn <= r.since && !j.Is(record.FlagKept) })
}

func (r *reading) get(ctx context.Context) {
	id := r.anyID()
	got, err := r.Get(ctx, payload.Ref{ID: id})
	for _, j := range r.unchanged() {
		if j.key == id && (errors.Is(err, payload.ErrNotFound) || err == nil && r.model.declarationOf(got.Payload) != j.declared) {
			failf("lost: get gives %q and %v for %v", got.Payload, err, j)
		}
	}
}

func (j *job) is(id string, s *payload.Standing) bool {
	key := id
	if s.Firing != "" {
		key = string(record.FiringKey(s.Firing))
	}
	return key == j.key && s.Next.UnixMilli() == j.Next() && s.Runs == j.Runs
}

func (r *reading) list(ctx context.Context) {
	page, err := r.List(ctx, payload.ListQuery{Paging: payload.Paging{Limit: payload.MaxPage}})
	for _, j := range r.unchanged() {
		if err == nil && !j.Is(record.FlagDead) && !slices.ContainsFunc(page.Jobs, func(got payload.Job) bool { return j.is(got.ID, &got.Standing) }) {
			failf("lost: the list lacks %v", j)
		}
	}
}

func (r *reading) export(ctx context.Context) {
	page, err := r.Export(ctx, payload.ExportQuery{Paging: payload.Paging{Limit: payload.MaxPage}})
	jobs := make([]payload.Exported, len(page.Jobs))
	for i, encoded := range page.Jobs {
		if err := jobs[i].UnmarshalJSON(encoded); err != nil {
			failf("the export has %s: %v", encoded, err)
		}
	}
	for _, j := range r.unchanged() {
		same := func(got payload.Exported) bool {
			return j.is(got.ID, &got.Standing) && r.model.declarationOf(got.Payload) == j.declared
		}
		if err == nil && !slices.ContainsFunc(jobs, same) {
			failf("lost: the export lacks %v", j)
		}
	}
}

func (r *reading) history(ctx context.Context) {
	page, _ := r.History(ctx, payload.HistoryQuery{NewestFirst: true, Paging: payload.Paging{Limit: 10}}) // A fault leaves the page empty.
	for _, line := range page.Firings {
		if _, ok := r.model.delivered[line.Firing]; !ok && line.Outcome == payload.OutcomeDelivered {
			failf("history has %s as delivered, and no worker took it", line.Firing)
		}
	}
}

// replay's outcome is checked as its commits land and its firings leave.
func (r *reading) replay(ctx context.Context) {
	_, _ = r.Replay(ctx, payload.ReplayQuery{ID: r.anyID(), From: payload.TimeOf(r.wall().Add(-3 * sec)), To: payload.TimeOf(r.wall()), Unconfirmed: r.oneIn(2)})
}

func (r *reading) stats(context.Context) {
	stats := new(core.Stats)
	r.send(r.term, pick[core.Request](r.world, new(core.DueNext), new(core.Deliveries), new(core.Runners), new(core.Position)), ignore)
	if r.ask(r.term, stats) == nil && stats.Reply.Jobs+stats.Reply.Dead < len(r.unchanged()) {
		failf("lost: the stats are %+v, and the journal has %q", stats.Reply, r.model.keys())
	}
}

func (r *reading) audit(context.Context) { r.auditAtRest(r.term) }

// auditAtRest returns nil if the leader was not at rest when it answered.
func (c *clients) auditAtRest(t *term) *core.Audit {
	if !c.runUntil(sec, func() bool { return t.settled && len(t.inputs)+len(t.inbox) == 0 }) {
		return nil
	}
	audit, last := new(core.Audit), c.journal.Last()
	if c.ask(t, audit) != nil || !t.current() || c.journal.Last() != last || audit.Index.Applied != last {
		return nil
	}
	c.model.checkAudit(audit)
	return audit
}
