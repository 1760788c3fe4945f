package service

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/scheduler/sleep"
)

// A leader writes its own journal format, which stops every instance that cannot read it.
// So during a rolling upgrade an instance only follows, for as long as an older one can lead.

const (
	// stateHoldingBack is announced in place of the real state. No build hands tenants to a state other than its own or started.
	stateHoldingBack State = "holding back"

	// unannouncedFormat is the newest format of the builds that do not announce theirs.
	unannouncedFormat = 2

	// olderSilence is how long an older instance must be unheard to count as gone. A mistake would stop it, so this outlasts a stall.
	olderSilence = 3 * time.Second

	holdBackPoll = 10 * time.Millisecond
)

// olderInstances knows the running instances that write an older format than this build.
type olderInstances struct {
	mu     sync.Mutex
	byName map[string]olderInstance
	// listened counts only the time in which our own announcements came back, so an outage of ours is nobody's silence.
	listened time.Duration
	echoedAt time.Time
}

type olderInstance struct {
	member
	lastHeard time.Duration // This is on the clock of listened.
}

func (m member) format() int { return cmp.Or(m.Format, unannouncedFormat) }

func (m member) serves(tenant string) bool {
	_, opened := m.Journals[tenant]
	return opened || m.leads[tenant] || m.follows[tenant]
}

func (o *olderInstances) hear(m member) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if m.format() < journal.Version && m.isRunning() {
		o.byName[m.Instance] = olderInstance{m, o.listened}
	} else {
		delete(o.byName, m.Instance)
	}
}

func (o *olderInstances) hearSelf(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.listened += min(now.Sub(o.echoedAt), announceEvery)
	o.echoedAt = now
	for name, m := range o.byName {
		if o.listened-m.lastHeard > olderSilence {
			delete(o.byName, name)
		}
	}
}

// ableToLead names one that serves a tenant and can read its journal, which has a format. It is empty if there is none.
func (o *olderInstances) ableToLead(tenant string, format int) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, m := range o.byName {
		if m.serves(tenant) && m.format() >= format {
			return name
		}
	}
	return ""
}

// heldBackBy names an older instance to which the tenant must be left, or is empty.
func (t *tenant) heldBackBy() string {
	return t.service.peers.older.ableToLead(t.Name, t.commits.Format())
}

// awaitOlderInstances returns once leading would stop no other instance, or ctx has ended.
func (t *tenant) awaitOlderInstances(ctx context.Context) {
	peers := t.service.peers
	if t.commits.Format() < journal.Version {
		sleep.For(ctx, time.Until(peers.allHeardBy))
	}
	older := t.heldBackBy()
	if older == "" {
		return
	}
	t.Logger.Info("only following while an older natsched can lead", "older", older)
	for t.heldBackBy() != "" && sleep.For(ctx, holdBackPoll) {
	}
	peers.announceSoon()
}
