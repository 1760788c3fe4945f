package lock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	anchorScope = "natsched.group"
	// forever is the TTL of a member, so that a contender who knows nothing of groups never takes it over.
	forever = 100 * 365 * 24 * time.Hour
	// memberWrites bounds the writes that a renewal can find ahead of it.
	memberWrites = 8
	// memberReads bounds the looks that a release sets off, so that none times out behind the others.
	memberReads = 16
	auditEvery  = time.Second
	// calmAfter is how long a slow renewal keeps the TTL from being shortened.
	calmAfter = 10 * time.Second
)

// GroupOptions adjust how soon a [Group]'s locks are taken over. Their functions must be quick.
type GroupOptions struct {
	// ShortTTL replaces the Locker's TTL while Hurry returns true and renewals are quick. A nil Hurry means never.
	ShortTTL time.Duration
	Hurry    func() bool
	// Alive, if set, says whether an owner is known by other means to be running.
	// Its locks are then left to it for 5 s longer than it has asked.
	Alive func(owner string) bool
}

// Group holds any number of locks for the cost of renewing one, its anchor. Each
// names the anchor, and is lost with it. All who contend for those locks should
// do so through a Group. It is safe for concurrent use.
type Group struct {
	locker        *Locker
	opts          GroupOptions
	reads, writes chan struct{}
	workers       sync.WaitGroup

	founding chan struct{} // Whoever has filled this owns founder.
	founder  *contender

	mu      sync.Mutex
	anchor  *anchor // This is nil while the Group holds nothing.
	watches map[string]*watch
}

// anchor is the lease that a Group renews. Its name is used only once, so one that has ended stays so.
type anchor struct {
	*Lease
	group *Group
	// members has the id of each record that may name the anchor. The lease is nil until it is granted.
	members map[string]*Lease
}

// Group returns a Group that holds nothing yet. Close it after use.
func (l *Locker) Group(opts GroupOptions) *Group {
	return &Group{
		locker: l, opts: opts, watches: map[string]*watch{},
		reads: make(chan struct{}, memberReads), writes: make(chan struct{}, memberWrites), founding: make(chan struct{}, 1),
	}
}

// Campaign is [Locker.Campaign] for a lock that the Group then holds.
func (g *Group) Campaign(ctx context.Context, scope, key string, opts CampaignOptions) (*Lease, error) {
	c := g.locker.contend(scope, key)
	c.campaign, c.opts, c.group = true, opts, g
	defer c.stopWatching()
	return c.run(ctx)
}

// Close frees whatever the Group still holds. It comes after every Campaign has returned.
func (g *Group) Close(ctx context.Context) {
	g.mu.Lock()
	a := g.anchor
	g.mu.Unlock()
	if a != nil {
		_ = a.Release(ctx) // An anchor that is not released expires.
	}
	g.workers.Wait()
}

func (g *Group) read(ctx context.Context, n name) (entry, error) {
	select {
	case <-ctx.Done():
		return entry{}, ctx.Err()
	case g.reads <- struct{}{}:
		defer func() { <-g.reads }()
	}
	return g.locker.bucket.read(ctx, n)
}

// take writes a member's record over a revision.
func (g *Group) take(ctx context.Context, n name, revision uint64) (*Lease, error) {
	id := uuid.NewString()
	a, err := g.enrol(ctx, id)
	if err != nil {
		return nil, err
	}
	l := &Lease{
		bucket: g.locker.bucket, name: n, revision: revision, campaign: true, anchor: a,
		record: record{Owner: g.locker.owner, Locker: g.locker.id, ID: id, TTL: forever, Anchor: a.name.key},
	}
	select {
	case <-ctx.Done():
		a.strikeOff(id)
		return nil, ctx.Err()
	case g.writes <- struct{}{}:
	}
	l.token, err = l.bucket.claim(context.WithoutCancel(ctx), n, l.record, revision)
	<-g.writes
	switch {
	case errors.Is(err, errConflict):
		a.strikeOff(id)
		return nil, err
	case err != nil:
		a.drop(l) // The write may yet land.
		return nil, err
	}
	l.revision = l.token
	l.ctx, l.cancel = context.WithCancelCause(a.ctx)
	g.mu.Lock()
	defer g.mu.Unlock()
	a.members[id] = l
	return l, nil
}

// enrol adds a member to the anchor, which it takes first if there is none.
func (g *Group) enrol(ctx context.Context, id string) (*anchor, error) {
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case g.founding <- struct{}{}:
		defer func() { <-g.founding }()
	}
	g.mu.Lock()
	if a := g.anchor; a != nil && a.ctx.Err() == nil {
		defer g.mu.Unlock()
		a.members[id] = nil
		return a, nil
	}
	g.mu.Unlock()
	// One contender makes every try, so that it knows a write of its own that was not acknowledged.
	if g.founder == nil {
		g.founder = g.locker.contend(anchorScope, uuid.NewString())
		g.founder.campaign, g.founder.hurry = true, g.opts.shortTTL
		if short := g.opts.shortTTL(); short > 0 {
			g.founder.record.TTL = short
		}
	}
	lease, _, err := g.founder.step(ctx)
	if err != nil {
		g.founder.record.TTL = g.locker.TTL()
		return nil, err
	} else if lease == nil {
		return nil, errConflict
	}
	a := &anchor{Lease: lease, group: g, members: map[string]*Lease{id: nil}}
	g.workers.Go(a.audit)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.founder, g.anchor = nil, a
	return a, nil
}

func (o GroupOptions) shortTTL() time.Duration {
	if o.Hurry == nil || !o.Hurry() {
		return 0
	}
	return o.ShortTTL
}

// abandoned reports whether r names the Group's anchor and is not one of its members.
func (g *Group) abandoned(r record) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.anchor == nil || g.anchor.name.key != r.Anchor {
		return false
	}
	_, enrolled := g.anchor.members[r.ID]
	return !enrolled
}

// drop frees a member's lock. That would not expire, so it tries for as long as the anchor lasts.
func (a *anchor) drop(member *Lease) <-chan error {
	done := make(chan error, 1)
	a.group.workers.Go(func() {
		var err error
		select {
		case <-a.ctx.Done():
		case a.group.writes <- struct{}{}:
			err = member.free(a.ctx)
			<-a.group.writes
		}
		a.strikeOff(member.record.ID)
		a.noteRelease()
		done <- err
	})
	return done
}

// strikeOff releases the anchor with its last member.
func (a *anchor) strikeOff(id string) {
	g := a.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if delete(a.members, id); len(a.members) > 0 {
		return
	}
	if g.anchor == a {
		g.anchor = nil
	}
	g.workers.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), a.bucket.writeTimeout)
		defer cancel()
		_ = a.Release(ctx) // An anchor that is not released expires.
	})
}

// release is [Lease.Release] for a member.
func (a *anchor) release(ctx context.Context, member *Lease) (err error) {
	member.cancel(nil)
	ctx, cancel := member.releaseContext(ctx)
	defer cancel()
	select {
	case err = <-a.drop(member):
	case <-ctx.Done():
		err = ctx.Err()
	}
	return err
}

// audit looks at one member after another, since no renewal would notice that a key has been deleted by hand.
func (a *anchor) audit() {
	for sleep.For(a.ctx, auditEvery) {
		var member *Lease
		a.group.mu.Lock()
		for _, member = range a.members {
			break
		}
		a.group.mu.Unlock()
		if member == nil {
			continue
		}
		if e, err := a.bucket.read(a.ctx, member.name); errors.Is(err, errNotLease) || err == nil && (e.revision > member.token || e.revision == 0) {
			member.lose()
		}
	}
}
