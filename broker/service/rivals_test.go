package service_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

func (r *rig) submitJob(id string) error {
	header := nats.Header{"Sched-Id": {id}, "Sched-Target": {"out"}, "Sched-Delay": {"1h"}}
	_, err := r.js.PublishMsg(r.ctx, &nats.Msg{Subject: "sched.default.submit", Header: header}, jetstream.WithRetryAttempts(0))
	return err
}

// hear lets the instances on two servers hear each other, until it is undone.
func hear(a, b *rig) (undo func()) {
	var relays []*nats.Conn
	for from, to := range map[*rig]*rig{a: b, b: a} {
		relay := Must(from.nc.Opts.Connect())
		from.Cleanup(relay.Close)
		Must(relay.Subscribe("$NATSCHED.instances", func(msg *nats.Msg) {
			if msg.Header == nil {
				_ = to.nc.PublishMsg(&nats.Msg{Subject: msg.Subject, Data: msg.Data, Header: nats.Header{"Relayed": {"1"}}})
			}
		}))
		Check(relay.Flush())
		relays = append(relays, relay)
	}
	return func() { relays[0].Close(); relays[1].Close() }
}

func TestARivalThatStopsClosesItsIntake(t *testing.T) {
	t.Parallel()
	older, newer := newRig(t), newRig(t)
	older.serve(service.Config{})
	wantClosed := func(why error) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(why), "from another journal") {
			t.Fatalf("the rival stopped with %v", why)
		}
		if err := newer.submitJob("doubled"); !errors.Is(err, jetstream.ErrNoStreamResponse) {
			t.Errorf("submitting to the rival gave %v", err)
		}
	}

	running := newer.serve(service.Config{})
	unlink := hear(older, newer)
	Eventually(t, "the rival stops", func() bool { return running.Err() != nil })
	wantClosed(running.Err())
	unlink()

	Check(newer.serve(service.Config{}).Shutdown(newer.ctx))
	Check(newer.submitJob("waiting"))
	unlink = hear(older, newer)
	_, err := service.Open(newer.ctx, newer.nc, service.Config{})
	wantClosed(err)
	unlink()

	newer.serve(service.Config{})
	Check(newer.submitJob("later"))
	Eventually(t, "both submissions are taken", func() bool { return Must(newer.client.Stats(newer.ctx)).Jobs == 2 })
}

// textWatch calls back when a log has some text.
type textWatch struct {
	text string
	seen func()
}

func (w textWatch) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		w.seen()
	}
	return len(line), nil
}

func TestWaitingForADomainNamesIt(t *testing.T) {
	t.Parallel()
	_, leaf := startLeaf(t, ownJetStream)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	log := slog.New(slog.NewTextHandler(textWatch{"waiting for JetStream", cancel}, nil))
	if _, err := service.Open(ctx, leaf.connect(), service.Config{JSDomain: "nope", Logger: log}); !strings.Contains(fmt.Sprint(err), `domain "nope"`) {
		t.Errorf("Open gave %v", err)
	}
}
