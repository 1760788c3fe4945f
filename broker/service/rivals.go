package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// journalID tells a tenant's journal from one of the same name in another JetStream,
// such as a leaf node's. Leases cannot, since each JetStream has its own.
type journalID struct {
	Hash    string `json:"hash"`
	Created int64  `json:"created"`
}

func identify(j *journal.Journal, domain string) journalID {
	sum := sha256.Sum256([]byte(j.Secret() + " " + domain))
	return journalID{Hash: fmt.Sprintf("%x", sum[:8]), Created: j.Created().UnixMilli()}
}

// yieldsTo settles which of two that both serve must stop: the older journal goes on.
func (id journalID) yieldsTo(other journalID) bool {
	return id.Hash != other.Hash && cmp.Or(cmp.Compare(id.Created, other.Created), cmp.Compare(id.Hash, other.Hash)) > 0
}

func rivalError(instance string) error {
	return fmt.Errorf("instance %s serves this tenant from another journal, in another JetStream, and each job would fire twice: "+
		"give both the same --js-domain, or their tenants different names", instance)
}

// yieldTo closes the tenant's intake, which would go on storing the rival's submissions, and says why the tenant stops.
func (t *tenant) yieldTo(ctx context.Context, instance string) error {
	js, err := jsapi.New(t.service.peers.nc, t.service.cfg.JSDomain)
	if err == nil {
		err = intake.Close(ctx, js, t.Name)
	}
	return errors.Join(rivalError(instance), err)
}

// othersListen is false if no instance can be there, which spares a lone one the wait to hear from them.
func othersListen(nc *nats.Conn) bool {
	_, err := nc.Request(peerSubject, nil, 50*time.Millisecond)
	return !errors.Is(err, nats.ErrNoResponders)
}

// awaitIntroductions gives the instances that serve some tenants time to say so.
func (p *peers) awaitIntroductions(ctx context.Context, tenants []Tenant) {
	p.announce()
	p.allHeardBy = time.Now().Add(2 * announceEvery)
	unheard := func(t Tenant) bool { return len(p.serving(t.Name)) == 0 }
	for slices.ContainsFunc(tenants, unheard) && time.Now().Before(p.allHeardBy) && sleep.For(ctx, 5*time.Millisecond) {
	}
}

// serving lists the other instances that have a tenant's journal open.
func (p *peers) serving(tenant string) []member {
	return p.living(func(m member) bool { return m.isRunning() && m.Journals[tenant] != journalID{} })
}

// checkRivals stops each tenant that another instance serves from an older journal.
func (s *Service) checkRivals(m member) {
	for _, t := range s.opened() {
		if theirs, serves := m.Journals[t.Name]; serves && m.isRunning() && t.journalID.yieldsTo(theirs) {
			t.halt(t.yieldTo(context.Background(), m.Instance))
		}
	}
}
