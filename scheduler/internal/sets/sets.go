// Package sets makes a tenant equal to a declared set of jobs, calendars and runners. It plans
// and checks everything first, and then asks the core for ordinary changes, on the caller's goroutine.
//
// A job belongs to a set by its tag, and a calendar or a runner by its Set field. So there is
// nothing to recover after a crash: applying the set again finds what is left to do.
package sets

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/query"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// atOnce is how many requests are under way together, and so can share a commit.
const atOnce = 256

// Applier is safe for concurrent use. Every field is required.
type Applier struct {
	Queries *query.Reader
	Drafts  *draft.Maker
	Now     func() time.Time

	mu sync.Mutex // Instances that start together declare the same set together.
}

// plan is one set on its way. Its steps run in order, and the requests of one step together.
type plan struct {
	*Applier
	set       payload.Set
	now       time.Time
	calendars timing.Calendars // These are the tenant's, as the set will leave them.
	steps     [][]core.Request
	reply     payload.Applied

	formerName string                 // This is the set's old name, if the plan is to rename it.
	otherSet   atomic.Pointer[string] // This set was found to have something that ours declares.
}

// Apply changes nothing unless the whole set passes its checks.
func (a *Applier) Apply(ctx context.Context, set payload.Set) (payload.Applied, error) {
	if err := set.Validate(); err != nil {
		return payload.Applied{}, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	p := a.newPlan(set)
	err := p.make(ctx)
	if other := p.otherSet.Load(); other != nil {
		p, err = a.planRename(ctx, set, *other, err)
	}
	if err != nil {
		return payload.Applied{}, err
	}
	if !set.DryRun {
		if err := p.carryOut(ctx); err != nil {
			return payload.Applied{}, err
		}
	}
	p.fitReply()
	return p.reply, nil
}

func (a *Applier) newPlan(set payload.Set) *plan {
	return &plan{Applier: a, set: set, now: a.Now(), reply: payload.Applied{Differences: []payload.Difference{}}}
}

// make puts what jobs depend on before them, and removes it after them.
func (p *plan) make(ctx context.Context) error {
	members, err := p.members(ctx)
	if err != nil {
		return err
	}
	oldCalendars, err := p.planCalendars(ctx, members)
	if err != nil {
		return err
	}
	oldRunners, err := p.planRunners(ctx)
	if err != nil {
		return err
	}
	if err := p.planJobs(ctx, members); err != nil {
		return err
	}
	// Until the last part, jobs may still need them.
	if p.set.BeforeID == "" {
		for _, name := range oldCalendars {
			p.note(payload.ActionRemoved, payload.KindCalendar, name, nil)
			p.then(&core.RemoveCalendar{Name: name})
		}
		for _, target := range oldRunners {
			p.note(payload.ActionRemoved, payload.KindRunner, target, nil)
			p.then(&core.Unregister{Target: target})
		}
	}
	return nil
}

func (p *plan) then(requests ...core.Request) {
	p.steps = slices.AppendSeq(p.steps, slices.Chunk(requests, atOnce))
}

func (p *plan) carryOut(ctx context.Context) error {
	for i, step := range p.steps {
		err := together(len(step), func(n int) error { return p.Queries.Change(ctx, step[n]) })
		adds, isAdd := step[0].(*core.AddEach)
		for n := 0; isAdd && err == nil && n < len(adds.Reply); n++ {
			err = adds.Reply[n].Err
		}
		if err == nil {
			continue
		}
		if i > 0 || len(step) > 1 || isAdd && len(adds.Drafts) > 1 {
			return payload.Errorf(payload.CodeOutcomeUnknown, "set %s may be applied in part, so apply it again once this is put right: %v", payload.Quote(p.set.Name), err)
		}
		return err
	}
	return nil
}

// together gives the error of the first call that has one.
func together(count int, call func(i int) error) error {
	errs := make([]error, count)
	for first := 0; first < count; first += atOnce {
		var calls sync.WaitGroup
		for i := first; i < min(first+atOnce, count); i++ {
			calls.Go(func() { errs[i] = call(i) })
		}
		calls.Wait()
	}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

func (p *plan) note(action payload.Action, kind payload.ItemKind, name string, fields []payload.FieldChange) {
	switch action {
	case payload.ActionAdded:
		p.reply.Added++
	case payload.ActionChanged:
		p.reply.Changed++
	case payload.ActionRemoved:
		p.reply.Removed++
	case payload.ActionEnded:
		p.reply.Ended++
	}
	p.reply.Differences = append(p.reply.Differences, payload.Difference{Action: action, Kind: kind, Name: name, Fields: fields})
}

// noteDeclared reports whether an item has to be written.
func (p *plan) noteDeclared(kind payload.ItemKind, name string, exists bool, fields []payload.FieldChange) bool {
	switch {
	case !exists:
		p.note(payload.ActionAdded, kind, name, nil)
	case len(fields) > 0:
		p.note(payload.ActionChanged, kind, name, fields)
	default:
		p.reply.Unchanged++
		return false
	}
	return true
}

func (p *plan) fitReply() {
	const counts = 512
	room := p.Queries.MaxMessage() - counts
	for i, difference := range p.reply.Differences {
		encoded, _ := json.Marshal(difference) // Text always encodes.
		if room -= len(encoded) + 1; room < 0 {
			p.reply.Differences, p.reply.Unlisted = p.reply.Differences[:i], len(p.reply.Differences)-i
			return
		}
	}
}

// isPassing reports whether an error says nothing about what was asked.
func isPassing(err error) bool {
	return errors.Is(err, payload.ErrUnavailable) || errors.Is(err, payload.ErrOverloaded)
}
