package service_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

const leastMaxPayload = 64 << 10

// narrowLink is a leaf node and its hub, with the least max_payload that natsched accepts.
type narrowLink struct {
	hub, leaf *rig
	remote    jetstream.JetStream // This is the hub's, from the leaf.
}

// startNarrowLink fails the test if the link has been cut by its end.
func startNarrowLink(t *testing.T) narrowLink {
	t.Parallel()
	hub := startNode(t, fmt.Sprintf("max_payload: %d\njetstream { domain: hub, STORE }\nleafnodes { listen: 127.0.0.1:-1 }", leastMaxPayload))
	leaf := startNode(t, fmt.Sprintf("max_payload: %d\nleafnodes { remotes: [{url: \"nats://127.0.0.1:%d\"}] }", leastMaxPayload, hub.leafPort))
	link := narrowLink{hub: rigOn(t, hub.connect()), leaf: rigOn(t, leaf.connect())}
	link.remote = Must(jsapi.New(link.leaf.nc, "hub"))
	Eventually(t, "the leaf's link", func() bool {
		_, err := link.leaf.nc.Request("$JS.hub.API.INFO", nil, time.Second)
		return err == nil
	})
	connections := func() (ids []uint64) {
		for _, connection := range Must(hub.Leafz(nil)).Leafs {
			ids = append(ids, connection.ID)
		}
		return ids
	}
	first := connections()
	t.Cleanup(func() { Equal(t, "the leaf's connections", connections(), first) })
	return link
}

func TestTheLargestCommitCrossesALeafLink(t *testing.T) {
	link := startNarrowLink(t)
	ctx, cfg := link.leaf.ctx, journal.Config{Name: strings.Repeat("t", 64), RollBytes: 2 * leastMaxPayload}
	writer := Must(journal.Open(ctx, link.remote, cfg))
	largest := bytes.Repeat([]byte("x"), writer.MaxBody())
	const commits = 5
	for seq := uint64(1); seq <= commits; seq++ {
		Check(writer.Append(ctx, seq, largest))
		// A second try compares itself with what is stored.
		Check(writer.Append(ctx, seq, largest))
		read := 0
		Check(Must(journal.Open(ctx, link.remote, cfg)).Scan(ctx, 1, seq, func(_ uint64, body []byte) error {
			read += len(body)
			return nil
		}))
		Equal(t, "the bytes read", read, int(seq)*len(largest))
	}
	Equal(t, "the journal's streams", len(writer.Streams()), 3)
}

func TestALargeJobCutsNoLeafLink(t *testing.T) {
	link := startNarrowLink(t)
	r, cfg := link.leaf, service.Config{JSDomain: "hub"}
	leader, large := r.serve(cfg), bytes.Repeat([]byte("x"), leastMaxPayload*9/10)
	Must(r.client.Submit(r.ctx, client.Spec{ID: "submitted", Target: "out", Delay: time.Hour, Payload: large}))
	Eventually(t, "the submission is taken", func() bool { return Must(r.client.Stats(r.ctx)).Jobs == 1 })
	r.serve(cfg)
	Check(leader.Shutdown(r.ctx))
	Equal(t, "the payload", Must(r.client.Get(r.ctx, "submitted")).Payload, large)
}

func TestManyStreamsCutNoLeafLink(t *testing.T) {
	link := startNarrowLink(t)
	for i := range 40 {
		name := fmt.Sprint("s", i)
		Must(link.hub.js.CreateStream(link.hub.ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{name}, Description: strings.Repeat("x", 2000), Storage: jetstream.MemoryStorage,
		}))
	}
	r := link.leaf
	r.serve(service.Config{JSDomain: "hub"})
	Must(r.client.Add(r.ctx, client.Spec{Target: "s39", Immediate: true}))
	Eventually(t, "the stream has confirmed the firing", func() bool { return Must(r.client.Stats(r.ctx)).Confirmed == 1 })
}

func TestManyRenewalsCutNoLeafLink(t *testing.T) {
	link := startNarrowLink(t)
	hub := link.hub
	bucket := Must(hub.js.CreateKeyValue(hub.ctx, jetstream.KeyValueConfig{Bucket: "leases", Storage: jetstream.MemoryStorage}))
	Must(bucket.Put(hub.ctx, "member", nil))
	loss := func() uint64 { return Must(jsapi.ReadLoss(hub.ctx, link.remote, "KV_leases")).Lost.Bytes }
	Equal(t, "the loss", loss(), 0)
	for range 20_000 {
		Check(hub.nc.PublishMsg(&nats.Msg{Subject: "$KV.leases.anchor"}))
	}
	Must(bucket.Put(hub.ctx, "anchor", nil))
	Equal(t, "the loss after many renewals", loss(), jsapi.UnknownLoss)
}
