package service

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	peerSubject   = "$NATSCHED.instances"
	announceEvery = 250 * time.Millisecond
	// An instance that was heard this lately is running, whatever its lease says.
	aliveFor    = 3 * announceEvery
	forgetAfter = 1500 * time.Millisecond
)

// member is an instance as it describes itself.
type member struct {
	Instance string               `json:"instance"`
	State    State                `json:"state"`
	Format   int                  `json:"format"` // It writes this version of the journal.
	Leads    []string             `json:"leads"`
	Follows  []string             `json:"follows"`  // It has caught up with these tenants.
	Journals map[string]journalID `json:"journals"` // The key is a tenant's name.

	leads, follows map[string]bool
	announcement   string
	heard          time.Time
}

func (m member) isRunning() bool { return m.State != StateShutDown }

func (m member) isAlive() bool { return time.Since(m.heard) < aliveFor }

// mayLead is false for a leader that has died by the time that its lease runs out.
func (m member) mayLead() bool { return m.isRunning() && m.isAlive() }

// peers knows of the other instances. It only advises: leases decide who
// leads, so a message that is lost or late never costs a job.
type peers struct {
	nc       *nats.Conn
	describe func() member
	soon     chan struct{}
	older    olderInstances
	// allHeardBy is when every instance that was running before this one will have announced itself.
	allHeardBy time.Time

	mu       sync.Mutex
	self     member // This is our own last announcement.
	others   map[string]member
	gaveAway map[string]time.Time // This holds when each hand-over that is under way began.
}

func joinPeers(nc *nats.Conn, instance string, describe func() member, heard func(member)) (*peers, error) {
	p := &peers{nc: nc, describe: describe, soon: make(chan struct{}, 1), others: map[string]member{}, gaveAway: map[string]time.Time{}}
	p.older.byName = map[string]olderInstance{}
	_, err := nc.Subscribe(peerSubject, func(msg *nats.Msg) {
		m, ok := p.read(msg.Data)
		if !ok {
			return
		}
		m.heard = time.Now()
		if m.Instance == instance {
			p.older.hearSelf(m.heard)
			return
		}
		p.older.hear(m)
		heard(m)
		p.mu.Lock()
		defer p.mu.Unlock()
		if _, known := p.others[m.Instance]; !known {
			p.announceSoon()
		}
		p.others[m.Instance] = m
		// Once a hand-over is complete, there is no reason to hold back from that tenant.
		for tenant := range p.gaveAway {
			if m.leads[tenant] {
				delete(p.gaveAway, tenant)
			}
		}
	})
	return p, err
}

// read decodes only an announcement that is new, since one that names many tenants is long.
func (p *peers) read(announcement []byte) (m member, ok bool) {
	p.mu.Lock()
	self := p.self
	p.mu.Unlock()
	if self.Instance != "" && self.announcement == string(announcement) {
		return self, true
	}
	if same := p.living(func(m member) bool { return m.announcement == string(announcement) }); len(same) > 0 {
		return same[0], true
	}
	if json.Unmarshal(announcement, &m) != nil {
		return m, false
	}
	m.announcement, m.leads, m.follows = string(announcement), setOf(m.Leads), setOf(m.Follows)
	return m, true
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func (p *peers) announceSoon() {
	select {
	case p.soon <- struct{}{}:
	default:
	}
}

// announce returns the number of tenants that it named.
func (p *peers) announce() int {
	self := p.describe()
	body, _ := json.Marshal(self) // Strings always encode.
	self.announcement = string(body)
	p.mu.Lock()
	p.self = self
	p.mu.Unlock()
	_ = p.nc.Publish(peerSubject, body) // The next announcement makes up for a failure.
	return len(self.Journals)
}

func (p *peers) run(ctx context.Context) {
	// Without a rest, many tenants that change hands at once would each be announced with all the others.
	const restPerTenant = 100 * time.Microsecond
	tick := time.NewTicker(announceEvery)
	defer tick.Stop()
	for {
		sleep.For(ctx, min(time.Duration(p.announce())*restPerTenant, announceEvery))
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-p.soon:
		}
	}
}

// living lists the other instances that match.
func (p *peers) living(matches func(member) bool) (found []member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, m := range p.others {
		if time.Since(m.heard) > forgetAfter {
			delete(p.others, name)
		} else if matches(m) {
			found = append(found, m)
		}
	}
	return found
}

func (p *peers) followers(tenant string) []member {
	return p.living(func(m member) bool { return m.mayLead() && m.follows[tenant] })
}

func (p *peers) otherFollows(tenant string) bool { return len(p.followers(tenant)) > 0 }

func (p *peers) otherLeads(tenant string) bool {
	return len(p.living(func(m member) bool { return m.leads[tenant] })) > 0
}

func (p *peers) anyFollows() bool {
	return len(p.living(func(m member) bool { return m.isRunning() && len(m.Follows) > 0 })) > 0
}

func (p *peers) isLeading(instance string) bool {
	return len(p.living(func(m member) bool { return m.Instance == instance && len(m.Leads) > 0 && m.isAlive() })) > 0
}

func (p *peers) noteHandOver(tenant string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gaveAway[tenant] = time.Now()
}

func (p *peers) isHandingOver(tenant string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.gaveAway[tenant]) < loneGrace+moveEvery
}
