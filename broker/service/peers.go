package service

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	peerSubject   = "$NATSCHED.instances"
	announceEvery = 250 * time.Millisecond
	forgetAfter   = 1500 * time.Millisecond
	// moveEvery lets one hand-over show in everyone's figures before the next.
	moveEvery = time.Second
)

// member is an instance as it describes itself.
type member struct {
	Instance string               `json:"instance"`
	State    State                `json:"state"`
	Leads    []string             `json:"leads"`
	Follows  []string             `json:"follows"`  // It has caught up with these tenants.
	Journals map[string]journalID `json:"journals"` // The key is a tenant's name.

	heard time.Time
}

// peers spreads tenants over the instances. It only advises: leases decide who
// leads, so a message that is lost or late costs balance and nothing else.
type peers struct {
	nc       *nats.Conn
	describe func() member
	soon     chan struct{}

	mu       sync.Mutex
	others   map[string]member
	movedAt  time.Time
	gaveAway map[string]time.Time // This holds when each hand-over that is under way began.
}

func joinPeers(nc *nats.Conn, instance string, describe func() member, heard func(member)) (*peers, error) {
	p := &peers{nc: nc, describe: describe, soon: make(chan struct{}, 1), others: map[string]member{}, gaveAway: map[string]time.Time{}}
	_, err := nc.Subscribe(peerSubject, func(msg *nats.Msg) {
		m := member{heard: time.Now()}
		if json.Unmarshal(msg.Data, &m) != nil || m.Instance == instance {
			return
		}
		heard(m)
		p.mu.Lock()
		defer p.mu.Unlock()
		if _, known := p.others[m.Instance]; !known {
			p.announceSoon()
		}
		p.others[m.Instance] = m
		// Once a hand-over is complete, there is no reason to hold back from that tenant.
		for _, tenant := range m.Leads {
			delete(p.gaveAway, tenant)
		}
	})
	return p, err
}

func (p *peers) announceSoon() {
	select {
	case p.soon <- struct{}{}:
	default:
	}
}

func (p *peers) announce() {
	body, _ := json.Marshal(p.describe()) // Strings always encode.
	_ = p.nc.Publish(peerSubject, body)   // The next announcement makes up for a failure.
}

func (p *peers) run(ctx context.Context) {
	tick := time.NewTicker(announceEvery)
	defer tick.Stop()
	for {
		p.announce()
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
	return p.living(func(m member) bool { return m.State != StateShutDown && slices.Contains(m.Follows, tenant) })
}

func (p *peers) otherFollows(tenant string) bool { return len(p.followers(tenant)) > 0 }

func (p *peers) otherLeads(tenant string) bool {
	return len(p.living(func(m member) bool { return slices.Contains(m.Leads, tenant) })) > 0
}

// deference is how long to leave a free lease to an instance that is better placed.
func (p *peers) deference(tenant string) time.Duration {
	self, followers := p.describe(), p.followers(tenant)
	if len(followers) == 0 {
		return 0
	}
	p.mu.Lock()
	justGaveAway := time.Since(p.gaveAway[tenant]) < loneGrace+moveEvery
	p.mu.Unlock()
	if justGaveAway || !slices.Contains(self.Follows, tenant) {
		return time.Second
	}
	if slices.ContainsFunc(followers, func(m member) bool { return outranks(m, self, 1) }) {
		return 200 * time.Millisecond
	}
	return 0
}

// outranks reports whether a should lead before b: it is started and b is not,
// or it leads fewer tenants by a margin.
func outranks(a, b member, margin int) bool {
	if a.State != b.State {
		return a.State == StateStarted
	}
	return len(a.Leads)+margin <= len(b.Leads)
}

// awaitBetterLeader names an instance that should take a tenant over from this
// one, or returns nothing when ctx ends. A margin of two keeps tenants from
// going back and forth.
func (p *peers) awaitBetterLeader(ctx context.Context, tenant string) string {
	for {
		select {
		case <-ctx.Done():
			return ""
		case <-time.After(announceEvery + rand.N(announceEvery)):
		}
		self := p.describe()
		for _, m := range p.followers(tenant) {
			if outranks(m, self, 2) && p.claimMove(tenant, m.State != self.State) {
				return m.Instance
			}
		}
	}
}

func (p *peers) claimMove(tenant string, urgent bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !urgent && time.Since(p.movedAt) < moveEvery {
		return false
	}
	p.movedAt, p.gaveAway[tenant] = time.Now(), time.Now()
	return true
}
