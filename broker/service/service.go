// Package service runs natsched inside a program, against any NATS server with
// JetStream. It is what natsched serve calls.
//
// Any number of instances may serve the same tenants. Each tenant has one leader
// at a time, and the others follow its journal, ready to take over.
package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/natsched/natsched/broker/internal/gateway"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
)

// State is where a Service is in its life.
type State string

// In standby an instance takes jobs and fires none. Being shut down is final.
const (
	StateStandby  State = "standby"
	StateStarted  State = "started"
	StateShutDown State = "shut down"
)

// ErrShutDown is the answer of a Service that has been shut down.
var ErrShutDown = errors.New("the service has been shut down")

// Service is one instance of natsched.
type Service struct {
	cfg      Config
	conns    *connections
	domain   string // This is the domain that JetStream reports.
	leases   string // This is the bucket that holds the leases.
	limits   jsapi.Limits
	survey   jsapi.Survey // The intakes share this.
	locker   *lock.Locker
	group    *lock.Group   // This holds every tenant's lease.
	starting chan struct{} // See [Service.admit].
	leading  atomic.Int64
	streams  *gateway.Streams
	peers    *peers

	// Replacing a tenant takes both locks, so either one is enough to read tenants.
	reopening  sync.Mutex
	tenantsMu  sync.Mutex
	tenants    []*tenant
	schedulers map[string]*Scheduler // The key is a tenant's name. The map is fixed once Open returns.

	stop     context.CancelFunc
	done     chan struct{}
	mu       sync.Mutex
	state    State
	err      error
	deadline time.Time // Deliveries must finish by then. It is zero if there is no limit.
}

// Open binds the tenants' buckets, creating those that are missing, and starts
// serving. A tenant that cannot be served, as with a damaged journal, stops alone:
// see [Service.Status]. Journals are replayed in the background: see [Service.WaitReady].
//
// The Service connects as nc did, with its servers and credentials, but on
// connections of its own: it needs some with no reconnect buffer, and its traffic
// should not hold up the program's. Only ctx's end during Open matters.
func Open(ctx context.Context, nc *nats.Conn, cfg Config) (*Service, error) {
	if nc == nil {
		return nil, errors.New("the NATS connection is nil: pass the one from nats.Connect")
	}
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Service{cfg: cfg, done: make(chan struct{}), state: StateStarted, stop: stop, schedulers: map[string]*Scheduler{}}
	s.starting = make(chan struct{}, startsAtOnce)
	s.conns = &connections{like: nc, domain: cfg.JSDomain, log: cfg.Logger, warns: true, refusals: new(jsapi.Refusals), pingEvery: pingEvery, ended: func(cause error) { s.shutDown(cause, time.Time{}) }}
	for _, tenant := range cfg.Tenants {
		t, err := s.newTenant(tenant)
		if err != nil {
			stop()
			return nil, err
		}
		t.conns.ended = t.halt
		s.tenants = append(s.tenants, t)
	}
	if err := s.bind(ctx); err != nil {
		stop()
		s.release()
		return nil, err
	}
	for _, t := range s.tenants {
		if t.isOpen.Load() {
			s.schedulers[t.Name] = newScheduler(t.Scheduler)
		}
	}
	if cfg.Standby {
		_ = s.Standby() // It fails only after a shutdown.
	}
	go s.run(running)
	return s, nil
}

func (s *Service) identity() gateway.Identity {
	return gateway.Identity{Instance: s.cfg.Instance, Version: s.cfg.Version}
}

func (s *Service) run(ctx context.Context) {
	// Deliveries need to know of streams until the last tenant has stopped.
	supporting, stopSupport := context.WithCancel(context.WithoutCancel(ctx))
	var support, tenants sync.WaitGroup
	support.Go(func() { s.streams.Run(supporting) })
	support.Go(func() { s.peers.run(supporting) })
	support.Go(func() { s.balance(ctx) })
	support.Go(func() { s.watchServers(supporting) })
	defer context.AfterFunc(ctx, s.peers.announceSoon)()
	faults := make([]error, len(s.cfg.Tenants))
	for i, t := range s.allTenants() {
		if t.isOpen.Load() {
			tenants.Go(func() { faults[i] = s.supervise(ctx, t) })
		}
	}
	tenants.Wait()
	s.shutDown(errors.Join(faults...), time.Time{})
	closing, cancel := context.WithTimeout(supporting, time.Second)
	s.group.Close(closing)
	cancel()
	stopSupport()
	support.Wait()
	s.release()
	close(s.done)
}

func (s *Service) release() {
	for _, t := range s.allTenants() {
		t.release()
	}
	s.conns.close()
}

func (s *Service) shutDown(cause error, deadline time.Time) {
	s.mu.Lock()
	if s.state != StateShutDown {
		s.state, s.err, s.deadline = StateShutDown, cause, deadline
	}
	s.mu.Unlock()
	s.stop()
}

// Shutdown stops taking requests, lets the deliveries under way finish, and hands
// the tenants over. It waits for those deliveries for up to 10 s, or half a second
// if another instance is ready to take over; any that are left are sent again
// under the same ids. The Service cannot be started again.
func (s *Service) Shutdown(ctx context.Context) error {
	deadline, _ := ctx.Deadline()
	s.shutDown(nil, deadline)
	select {
	case <-s.done:
		return s.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Done is closed once the Service has stopped, by Shutdown or by itself.
func (s *Service) Done() <-chan struct{} { return s.done }

// Err says why the Service stopped by itself, as when no tenant is left that it can serve.
func (s *Service) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// State is this instance's alone. The standby operation holds a tenant on all instances.
func (s *Service) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Start makes the instance fire jobs. Starting it twice does nothing more.
func (s *Service) Start() error {
	return s.enter(StateStarted, (*Scheduler).StartDispatching)
}

// Standby stops the instance from starting firings. It hands its tenants to any
// instance that is started, and takes jobs for the rest.
func (s *Service) Standby() error {
	return s.enter(StateStandby, (*Scheduler).StopDispatching)
}

func (s *Service) enter(state State, tell func(*Scheduler)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == StateShutDown {
		return ErrShutDown
	}
	s.state = state
	for _, scheduler := range s.schedulers {
		tell(scheduler)
	}
	s.peers.announceSoon()
	return nil
}

func (s *Service) allTenants() []*tenant {
	s.tenantsMu.Lock()
	defer s.tenantsMu.Unlock()
	return slices.Clone(s.tenants)
}

// opened lists the tenants that are served here.
func (s *Service) opened() []*tenant {
	return slices.DeleteFunc(s.allTenants(), func(t *tenant) bool { return !t.isServed() })
}

// sentinel is the journal that finds out for all tenants when the store is full.
func (s *Service) sentinel() *journal.Journal {
	s.tenantsMu.Lock()
	defer s.tenantsMu.Unlock()
	if i := slices.IndexFunc(s.tenants, (*tenant).isServed); i >= 0 {
		return s.tenants[i].commits
	}
	return nil
}

// Instance is this instance's name.
func (s *Service) Instance() string { return s.cfg.Instance }

// Tenants names the tenants served.
func (s *Service) Tenants() []string {
	names := make([]string, len(s.cfg.Tenants))
	for i, t := range s.cfg.Tenants {
		names[i] = t.Name
	}
	return names
}

// Scheduler is a tenant's scheduler, or nil if that tenant is not served.
func (s *Service) Scheduler(tenant string) *Scheduler { return s.schedulers[tenant] }
