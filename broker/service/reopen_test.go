package service_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// startReloadable returns a rig, and a function that lowers the server's max_payload to 128 KiB by a reload.
func startReloadable(t *testing.T) (r *rig, lower func()) {
	opts := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir()}
	s := Must(server.NewServer(opts.Clone()))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	Eventually(t, "the server is up", func() bool { return s.ReadyForConnections(time.Second) })
	nc := Must(nats.Connect(s.ClientURL()))
	t.Cleanup(nc.Close)
	return rigOn(t, nc), func() {
		opts.MaxPayload = 128 << 10
		Check(s.ReloadOptions(opts))
	}
}

func TestLoweringMaxPayloadByReload(t *testing.T) {
	t.Parallel()
	// Each of these makes one of the tenant's connections send more than the new limit.
	for connection, provoke := range map[string]func(*rig){
		"deliveries": func(r *rig) { Must(r.client.Run(r.ctx, "big")) },
		"requests":   func(r *rig) { Must(r.client.Get(r.ctx, "big")) },
		"journal": func(r *rig) {
			// The update rewrites the whole job. It is refused, or cut off with its connection.
			if _, err := r.client.Update(r.ctx, payload.Update{ID: "big", Set: client.Spec{Attempts: 9}}); err == nil {
				r.Error("a job over the limit was written")
			}
		},
	} {
		t.Run(connection, func(t *testing.T) {
			t.Parallel()
			r, lower := startReloadable(t)
			s := r.serve(service.Config{Tenants: []service.Tenant{{Name: "default"}, {Name: "shop"}}})
			var heard atomic.Bool
			s.Scheduler("default").AddListener(func(e payload.Event) {
				if e.Kind == payload.EventFired && e.ID == "small" {
					heard.Store(true)
				}
			})
			out := r.subscribe()
			Must(r.client.Add(r.ctx, client.Spec{ID: "big", Target: "out", Delay: time.Hour, Backoff: time.Hour, Payload: make([]byte, 600_000)}))
			// Filling a reserve would meet the new limit first, and on the journal's connection every time.
			Eventually(t, "the reserve is full", func() bool {
				reserve, err := r.js.Stream(r.ctx, "natsched-reserve-default")
				return err == nil && reserve.CachedInfo().State.Bytes >= 4<<20
			})
			lower()
			provoke(r)
			if connection != "deliveries" {
				Must(r.client.Run(r.ctx, "big"))
			}

			Eventually(t, "the job shows its error", func() bool {
				job := Must(r.client.Get(r.ctx, "big"))
				return job.PayloadOmitted && strings.Contains(job.LastError, "max_payload of 131072")
			})
			r.add("small", 0)
			Equal(t, "the next firing", r.next(out).Header.Get(payload.HeaderFiredJob), "small")
			Eventually(t, "the listener hears of it", heard.Load)
			Must(Must(client.New(r.nc, "shop")).Stats(r.ctx))
			Equal(t, "the faults", Each(s.Status(r.ctx), func(s service.TenantStatus) error { return s.Fault }), []error{nil, nil})

			var failure error
			for _, failure = range r.client.Export(r.ctx) {
			}
			if !errors.Is(failure, client.ErrTooLarge) || !strings.Contains(failure.Error(), `job "big"`) {
				t.Errorf("the export gave %v", failure)
			}
		})
	}
}
