package service_test

import (
	"encoding/json"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

func (r *rig) ask(subject string, request []byte, reply interface{ ToError() error }) {
	r.Helper()
	msg, err := r.nc.RequestWithContext(r.ctx, subject, request)
	Check(err)
	Check(json.Unmarshal(msg.Data, reply))
	Check(reply.ToError())
}

// copyStream does what nats stream backup and nats stream restore do.
func copyStream(from, to *rig, name string) {
	chunks, err := from.nc.SubscribeSync(from.nc.NewInbox())
	Check(err)
	request, _ := json.Marshal(server.JSApiStreamSnapshotRequest{DeliverSubject: chunks.Subject, NoConsumers: true, CheckMsgs: true})
	var snapshot server.JSApiStreamSnapshotResponse
	from.ask("$JS.API.STREAM.SNAPSHOT."+name, request, &snapshot)

	request, _ = json.Marshal(server.JSApiStreamRestoreRequest{Config: *snapshot.Config, State: *snapshot.State})
	var restore server.JSApiStreamRestoreResponse
	to.ask("$JS.API.STREAM.RESTORE."+name, request, &restore)
	for chunk := from.next(chunks); len(chunk.Data) > 0; chunk = from.next(chunks) {
		_, err := to.nc.RequestWithContext(to.ctx, restore.DeliverSubject, chunk.Data)
		Check(err)
		if chunk.Reply != "" {
			Check(chunk.Respond(nil))
		}
	}
	to.ask(restore.DeliverSubject, nil, &server.JSApiStreamCreateResponse{})
}

// fillForBackup leaves a job, a removed job and a runner.
func (r *rig) fillForBackup() {
	r.add("kept", time.Hour)
	r.add("removed", time.Hour)
	_, err := r.client.Remove(r.ctx, payload.ByID("removed"))
	Check(err)
	_, err = r.client.Register(r.ctx, payload.Runner{Target: "mail.>"})
	Check(err)
}

func (r *rig) checkRestored() {
	s, out := r.serve(service.Config{}), r.subscribe()
	if runners, err := r.client.Runners(r.ctx); err != nil || len(runners) != 1 || s.Status(r.ctx)[0].Stats.Jobs != 1 {
		r.Fatalf("restored %+v with runners %v: %v", s.Status(r.ctx), runners, err)
	}
	_, err := r.client.Run(r.ctx, "kept")
	Check(err)
	if got := r.next(out).Data; !slices.Equal(got, []byte("for kept")) {
		r.Errorf("the payload is %q", got)
	}
}

func TestASnapshotOfALiveJournalRestores(t *testing.T) {
	t.Parallel()
	from, to := newRig(t), newRig(t)
	from.serve(service.Config{})
	from.fillForBackup()
	for _, stream := range []string{"KV_" + journal.Bucket("default"), "natsched-submit-default"} {
		copyStream(from, to, stream)
	}
	to.checkRestored()
}

func TestACopyOfAStoppedStoreRestores(t *testing.T) {
	t.Parallel()
	start := func(store string) (*embedded.Server, *rig) {
		server, err := embedded.Start(embedded.Config{NoListen: true, Store: store, NoSync: true, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Shutdown)
		nc, err := server.Connect()
		if err != nil {
			t.Fatal(err)
		}
		return server, rigOn(t, nc)
	}
	store, backup := t.TempDir(), t.TempDir()
	server, from := start(store)
	s := from.serve(service.Config{})
	from.fillForBackup()
	Check(s.Shutdown(from.ctx))
	server.Shutdown()
	Check(os.CopyFS(backup, os.DirFS(store)))
	_, to := start(backup)
	to.checkRestored()
}
