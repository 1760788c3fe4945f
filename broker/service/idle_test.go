package service_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

func startLimited(t *testing.T, maxStore int64) *rig {
	s := Must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: maxStore,
	}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	Eventually(t, "the server is up", func() bool { return s.ReadyForConnections(time.Second) })
	nc := Must(nats.Connect(s.ClientURL()))
	t.Cleanup(nc.Close)
	return rigOn(t, nc)
}

func numbered(tenants int) (cfg service.Config) {
	for i := range tenants {
		cfg.Tenants = append(cfg.Tenants, service.Tenant{Name: fmt.Sprint("t", i)})
	}
	return cfg
}

func (r *rig) hasReserve(tenant string) bool {
	reserve, err := r.js.Stream(r.ctx, "natsched-reserve-"+tenant)
	return err == nil && reserve.CachedInfo().State.Bytes >= 4<<20
}

func TestATenantGetsAConsumerAndAReserveWhenItNeedsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve(numbered(3))
	intake, out := Must(r.js.Stream(r.ctx, service.IntakeStream("t1"))), Must(r.nc.SubscribeSync("t1.out"))
	Eventually(t, "the first tenant has a reserve", func() bool { return r.hasReserve("t0") })
	Equal(t, "the consumers of an idle intake", Must(intake.Info(r.ctx)).State.Consumers, 0)

	tenant := Must(client.New(r.nc, "t1"))
	Must(tenant.Submit(r.ctx, client.Spec{ID: "submitted", Target: "t1.out", Immediate: true}))
	Equal(t, "the firing", r.next(out).Header.Get(payload.HeaderFiredJob), "submitted")
	Equal(t, "a small tenant has a reserve", r.hasReserve("t1"), false)
	Must(tenant.Add(r.ctx, client.Spec{Target: "t1.out", Delay: time.Hour, Payload: make([]byte, 100_000)}))
	Eventually(t, "the tenant that has grown has a reserve", func() bool { return r.hasReserve("t1") })
	Equal(t, "an idle tenant has a reserve", r.hasReserve("t2"), false)
}

func TestASmallTenantBorrowsRoomInAFullStore(t *testing.T) {
	t.Parallel()
	r := startLimited(t, 12<<20)
	r.serve(numbered(2))
	small := Must(client.New(r.nc, "t1"))
	Must(small.Add(r.ctx, client.Spec{ID: "a", Target: "t1.out", Delay: time.Hour}))
	Eventually(t, "the first tenant has a reserve", func() bool { return r.hasReserve("t0") })
	// This leaves room for the first tenant's probe, so only the small tenant finds the store full.
	hog := Must(r.js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "hog", Subjects: []string{"hog"}}))
	for err := error(nil); err == nil; {
		_, err = r.js.Publish(r.ctx, "hog", make([]byte, 100_000))
	}
	Check(hog.DeleteMsg(r.ctx, 1))

	bulky := client.Spec{Target: "t1.out", Delay: time.Hour, Payload: make([]byte, 300_000)}
	Must(small.Add(r.ctx, bulky))
	Eventually(t, "an add is refused", func() bool {
		_, err := small.Add(r.ctx, bulky)
		return errors.Is(err, payload.ErrFull)
	})
	Must(small.Remove(r.ctx, payload.All()))
	Equal(t, "the jobs left", Must(small.Stats(r.ctx)).Jobs, 0)
}

func TestIntakesThatAreMadeTogetherGetEqualShares(t *testing.T) {
	t.Parallel()
	const store, tenants = 200 << 20, 12
	r := startLimited(t, store)
	r.serve(numbered(tenants))
	for _, tenant := range numbered(tenants).Tenants {
		const share = store / 4 / tenants
		if limit := Must(r.js.Stream(r.ctx, service.IntakeStream(tenant.Name))).CachedInfo().Config.MaxBytes; limit < share*2/3 || limit > share {
			t.Errorf("the intake of %s may hold %d bytes, and its share is %d", tenant.Name, limit, share)
		}
	}
}
