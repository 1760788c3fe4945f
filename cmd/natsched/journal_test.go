package main

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const journalStream = "KV_natsched-jobs-default"

// withStore runs a bare NATS server on a store that no serve holds.
func withStore(t *testing.T, store string, use func(jetstream.JetStream)) {
	t.Helper()
	server, err := embedded.Start(embedded.Config{NoListen: true, Store: store, Logger: slog.New(slog.DiscardHandler)})
	Check(err)
	defer server.Shutdown()
	nc, err := server.Connect()
	Check(err)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(Patience))
	Check(err)
	use(js)
}

// spoil flips a bit of the commit that holds text, in the server's own file.
func spoil(t *testing.T, store, text string) {
	t.Helper()
	spoilStream(t, store, journalStream, text)
}

func spoilStream(t *testing.T, store, stream, text string) {
	t.Helper()
	blocks, _ := filepath.Glob(filepath.Join(store, "jetstream", "*", "streams", stream, "msgs", "*.blk"))
	for _, block := range blocks {
		data, err := os.ReadFile(block)
		Check(err)
		if i := bytes.Index(data, []byte(text)); i >= 0 {
			data[i] ^= 1
			Check(os.WriteFile(block, data, 0o600))
			return
		}
	}
	t.Fatalf("%q is not in %q", text, blocks)
}

func (s served) stop() {
	s.t.Helper()
	s.interrupt()
	s.exits(0)
}

func TestJournalRecoversFromADamagedCommit(t *testing.T) {
	t.Parallel()
	store, file := t.TempDir(), filepath.Join(t.TempDir(), "jobs.jsonl")
	s := awaitReady(natsched(t, serveArgs(store)...))
	s.do("add", "out", "first payload", "--id", "before", "--delay", "1h").prints()
	s.do("add", "out", "the payload to spoil", "--id", "spoiled", "--delay", "1h").prints()
	s.do("add", "out", "last payload", "--id", "after", "--cron", "@daily").prints()
	s.do("register", "mail.>", "--rate", "50").prints()
	s.do("standby").prints()
	natsched(t, "journal", "inspect", "--store", store).fails("is running on")
	natsched(t, "journal", "inspect", "--server", s.nats).prints("jobs 3", "damage none")
	natsched(t, "journal", "inspect", "--server", s.nats, "--tenant", "shop").fails("tenant shop has no journal")
	s.stop()
	natsched(t, "journal", "delete", "--store", store, "--yes").fails("is not damaged")

	spoil(t, store, "the payload to spoil")
	found := decodeLines[findings](t, natsched(t, "journal", "inspect", "--store", store, "--json").exits(exitFailure))[0]
	if found.Jobs != 2 || len(found.Damage) != 1 || !found.Standby || len(found.Runners) != 1 {
		t.Fatalf("found %+v", found)
	}
	commit := found.Damage[0].commits()
	natsched(t, serveArgs(store)...).fails("is damaged: "+commit+" ", "natsched journal")
	inspect := natsched(t, "journal", "inspect", "--store", store)
	inspect.fails("journal salvage")
	wantIn(t, inspect.stdout.String(), "damage "+commit+": ", "floor 1")

	natsched(t, "journal", "salvage", file, "--store", store).prints("Salvaged 2 jobs", commit, "MISSING", "BACK", "natsched standby", "mail.>")
	if info, err := os.Stat(file); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v: %v", info, err)
	}
	natsched(t, "journal", "delete", "--store", store).fails("2 readable jobs", "--yes")
	natsched(t, "journal", "delete", "--store", store, "--yes").prints("Deleted natsched-jobs-default")

	s = awaitReady(natsched(t, serveArgs(store)...))
	s.do("import", file).prints("Imported 2 jobs")
	s.do("get", "before").prints("first payload")
	s.do("get", "after").prints("last payload", "@daily")
}

func TestJournalDeleteOnAServerKeepsOnlyWaitingSubmissions(t *testing.T) {
	t.Parallel()
	server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: slog.New(slog.DiscardHandler)})
	Check(err)
	t.Cleanup(server.Shutdown)
	nc, err := server.Connect()
	Check(err)
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(Patience))
	Check(err)
	submit := func(id string) {
		_, err := js.PublishMsg(t.Context(), &nats.Msg{
			Subject: "sched.default.submit", Header: nats.Header{"Sched-Id": {id}, "Sched-Target": {"out"}, "Sched-Delay": {"1h"}},
		})
		Check(err)
	}
	listed := func(s served, id string) bool { return strings.Contains(s.do("ls").prints(), id) }
	serveThere := func() served {
		return awaitReady(natsched(t, "serve", "--server", server.URL(), "--http", "off", "--log-format", "json"))
	}
	s := serveThere()
	intake, err := js.Stream(t.Context(), "natsched-submit-default")
	Check(err)
	submit("taken")
	Eventually(t, "the submission to be taken", func() bool { return listed(s, "taken") })
	bucket, err := js.Stream(t.Context(), "KV_natsched-jobs-default")
	Check(err)
	_, err = js.Publish(t.Context(), bucket.CachedInfo().Config.Subjects[0], []byte("somebody else's"))
	Check(err)
	s.interrupt()
	<-s.done
	submit("waiting")
	if info, err := intake.Info(t.Context()); err != nil || info.State.Msgs == 0 {
		t.Fatalf("the intake is empty: %v", err)
	}

	instance, err := nc.Subscribe(payload.PingSubject("default"), func(msg *nats.Msg) { _ = msg.Respond(nil) })
	Check(err)
	Check(nc.Flush())
	natsched(t, "journal", "delete", "--server", server.URL(), "--yes").fails("still serves")
	Check(instance.Unsubscribe())
	Check(nc.Flush())
	natsched(t, "journal", "delete", "--server", server.URL(), "--yes", "--json").prints(`"deleted"`)

	s = serveThere()
	Eventually(t, "the waiting submission to be taken", func() bool { return listed(s, "waiting") })
	if listed(s, "taken") {
		t.Error("a submission became a job twice")
	}
}

func TestJournalAsksForTheConfigurationThatOpensIt(t *testing.T) {
	t.Parallel()
	store, config := t.TempDir(), writeFile(t, "nats.conf", "accounts { SHOP { jetstream: on, users: [{user: a, password: a}] } }")
	awaitReady(natsched(t, append(serveArgs(store), "--nats-config", config)...)).stop()
	natsched(t, "journal", "inspect", "--store", store).fails("account SHOP", "--nats-config")
	natsched(t, "journal", "accept", "--store", store, "--yes").fails("account SHOP")
	natsched(t, "journal", "inspect", "--store", store, "--nats-config", config).prints("damage none")
}

func TestJournalRefusesMistakes(t *testing.T) {
	t.Parallel()
	absent := filepath.Join(t.TempDir(), "absent")
	natsched(t, "journal", "inspect", "--store", absent).fails("is not a store")
	if _, err := os.Stat(absent); err == nil {
		t.Error("a store was created")
	}
	natsched(t, "journal", "inspect", "--store", absent, "--server", "nats://127.0.0.1:1").fails("keep one kind")
	natsched(t, "journal", "inspect", "--store", absent, "--tenant", "my.shop").fails("is not a name")
	natsched(t, "journal", "salvage", "--store", absent).fails("an argument is missing")
	natsched(t, "journal", "repair").fails("unknown command")
}
