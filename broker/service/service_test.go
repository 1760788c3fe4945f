package service_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

func TestLifecycle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, out := r.serve(service.Config{Standby: true}), r.subscribe()
	expect := func(state service.State, ids ...string) {
		t.Helper()
		Check(s.WaitIdle(r.ctx))
		if got := r.received(out); s.State() != state || !slices.Equal(got, ids) {
			t.Fatalf("%q fired in state %s, want %q in %s", got, s.State(), ids, state)
		}
	}
	overdue := func(id string) {
		_, err := r.client.Add(r.ctx, client.Spec{ID: id, Target: "out", At: time.Now().Add(-time.Second)})
		Check(err)
	}
	overdue("a")
	expect(service.StateStandby)
	Check(errors.Join(s.Start(), s.Start()))
	expect(service.StateStarted, "a")
	Check(s.Start())
	expect(service.StateStarted)

	Check(s.Standby())
	overdue("b")
	expect(service.StateStandby)

	Check(errors.Join(s.Shutdown(r.ctx), s.Shutdown(r.ctx)))
	<-s.Done()
	for _, err := range []error{s.Start(), s.Standby(), s.WaitReady(r.ctx), s.WaitIdle(r.ctx)} {
		if !errors.Is(err, service.ErrShutDown) || s.State() != service.StateShutDown {
			t.Errorf("in state %s: %v", s.State(), err)
		}
	}
	// An instance's standby is not the tenant's, so it ends with the instance.
	s = r.serve(service.Config{})
	expect(service.StateStarted, "b")
}

func TestADeliveryUnderWayIsListedAndAwaited(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, out := r.serve(service.Config{}), r.subscribe()
	_, err := r.client.Add(r.ctx, client.Spec{ID: "slow", Target: "out", Immediate: true, Ack: time.Hour})
	Check(err)
	firing := r.next(out)
	deliveries, err := s.Deliveries(r.ctx)
	if err != nil || len(deliveries) != 1 || deliveries[0].JobID != "slow" || deliveries[0].FiringID != firing.Header.Get(payload.HeaderMsgID) {
		t.Fatalf("under way: %+v, %v", deliveries, err)
	}
	brief, cancel := context.WithTimeout(r.ctx, 100*time.Millisecond)
	defer cancel()
	if err := s.WaitIdle(brief); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("WaitIdle with a firing unconfirmed: %v", err)
	}

	stopped := make(chan error, 1)
	go func() { stopped <- s.Shutdown(context.Background()) }()
	Eventually(r.T, "the shutdown to begin", func() bool { return s.State() == service.StateShutDown })
	Check(firing.Respond(nil))
	Check(<-stopped)

	s = r.serve(service.Config{})
	Check(s.WaitIdle(r.ctx))
	if deliveries, err := s.Deliveries(r.ctx); err != nil || len(deliveries) > 0 || len(r.received(out)) > 0 {
		t.Errorf("a firing that was confirmed during the shutdown came again: %+v, %v", deliveries, err)
	}
}

func TestAFiringLeftByShutdownComesAgainUnderItsID(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	s, out := r.serve(service.Config{}), r.subscribe()
	_, err := r.client.Add(r.ctx, client.Spec{Target: "out", Immediate: true, Ack: time.Hour})
	Check(err)
	first := r.next(out).Header.Get(payload.HeaderMsgID)
	r.serve(service.Config{})
	Check(s.Shutdown(r.ctx))
	again := r.next(out)
	if id := again.Header.Get(payload.HeaderMsgID); id != first {
		t.Errorf("sent as %s, then as %s", first, id)
	}
	Check(again.Respond(nil))
}

func TestADamagedJournalStopsTheService(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	Check(r.serve(service.Config{}).Shutdown(r.ctx))
	bucket, err := r.js.Stream(r.ctx, "KV_"+journal.Bucket("default"))
	Check(err)
	ack, err := r.js.Publish(r.ctx, bucket.CachedInfo().Config.Subjects[0], []byte("not a commit"))
	Check(err)
	s := r.open(service.Config{})
	if damage, ok := errors.AsType[*journal.DamageError](s.WaitReady(r.ctx)); !ok || damage.Commit != ack.Sequence || s.Err() == nil {
		t.Errorf("stopped with %v, want damage to commit %d", s.Err(), ack.Sequence)
	}
}

func TestOpenRefuses(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := r.js.CreateKeyValue(r.ctx, jetstream.KeyValueConfig{Bucket: journal.Bucket("brief"), TTL: time.Hour})
	Check(err)
	tenants := func(list ...service.Tenant) service.Config { return service.Config{Tenants: list} }
	for want, cfg := range map[string]service.Config{
		"give 1 to 5":          {Replicas: 6},
		"stands alone":         {Replicas: 3},
		"the instance's name":  {Reclaim: true},
		"negative budget":      {MaxJobs: -1},
		"my host":              {CallbackHosts: []string{"my host"}},
		"is not a name":        tenants(service.Tenant{Name: "my.shop"}),
		"named twice":          tenants(service.Tenant{Name: "shop"}, service.Tenant{Name: "Shop"}),
		"a..b":                 tenants(service.Tenant{Name: "shop", Targets: []string{"a..b"}}),
		"remove the age limit": tenants(service.Tenant{Name: "brief"}),
	} {
		cfg.Logger = slog.New(slog.DiscardHandler)
		if _, err := service.Open(r.ctx, r.nc, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := service.Open(r.ctx, nil, service.Config{}); err == nil {
		t.Error("no connection was taken for one")
	}

	plain, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	Check(err)
	plain.Start()
	defer plain.Shutdown()
	Eventually(r.T, "the server", func() bool { return plain.ReadyForConnections(time.Second) })
	nc, err := nats.Connect("", nats.InProcessServer(plain))
	Check(err)
	defer nc.Close()
	if _, err := service.Open(r.ctx, nc, service.Config{}); err == nil || !strings.Contains(err.Error(), "JetStream is not enabled") {
		t.Errorf("without JetStream: %v", err)
	}
}
