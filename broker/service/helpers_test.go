package service_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// rig is a NATS server or cluster, with a client of the default tenant.
type rig struct {
	*testing.T
	ctx    context.Context
	nc     *nats.Conn
	js     jetstream.JetStream
	client *client.Client
}

func newRig(t *testing.T) *rig {
	t.Helper()
	server, err := embedded.Start(embedded.Config{NoListen: true, Store: t.TempDir(), NoSync: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Shutdown)
	nc, err := server.Connect()
	if err != nil {
		t.Fatal(err)
	}
	return rigOn(t, nc)
}

func rigOn(t *testing.T, nc *nats.Conn) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, nc: nc}
	var err error
	r.js, err = jetstream.New(nc)
	Check(err)
	r.client, err = client.New(nc, payload.DefaultTenant)
	Check(err)
	return r
}

// open returns an instance that may not be ready yet.
func (r *rig) open(cfg service.Config) *service.Service {
	r.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(r.Output(), nil))
	}
	s, err := service.Open(r.ctx, r.nc, cfg)
	Check(err)
	r.Cleanup(func() { _ = s.Shutdown(context.Background()) })
	return s
}

func (r *rig) serve(cfg service.Config) *service.Service {
	r.Helper()
	s := r.open(cfg)
	Check(s.WaitReady(r.ctx))
	return s
}

func (r *rig) add(id string, delay time.Duration) {
	r.Helper()
	_, err := r.client.Add(r.ctx, client.Spec{ID: id, Target: "out", Delay: delay, Immediate: delay == 0, Payload: []byte("for " + id)})
	Check(err)
}

func (r *rig) subscribe() *nats.Subscription {
	r.Helper()
	sub, err := r.nc.SubscribeSync("out")
	Check(err)
	Check(r.nc.FlushWithContext(r.ctx))
	return sub
}

// received takes what has reached the server for sub so far, as job ids.
func (r *rig) received(sub *nats.Subscription) (ids []string) {
	r.Helper()
	Check(r.nc.FlushWithContext(r.ctx))
	count, _, err := sub.Pending()
	Check(err)
	for range count {
		ids = append(ids, r.next(sub).Header.Get(payload.HeaderFiredJob))
	}
	return ids
}

func (r *rig) next(sub *nats.Subscription) *nats.Msg {
	r.Helper()
	msg, err := sub.NextMsgWithContext(r.ctx)
	Check(err)
	return msg
}

func (r *rig) leads(s *service.Service) (count int) {
	for _, tenant := range s.Status(r.ctx) {
		if tenant.Leading {
			count++
		}
	}
	return count
}
