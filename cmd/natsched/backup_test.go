package main

import (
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
)

func submitTo(t *testing.T, js jetstream.JetStream, id string) {
	Must(js.PublishMsg(t.Context(), &nats.Msg{
		Subject: "sched.default.submit", Header: nats.Header{"Sched-Id": {id}, "Sched-Target": {"out"}, "Sched-Delay": {"1h"}},
	}))
}

func (s served) awaitJob(id string) {
	Eventually(s.t, "job "+id, func() bool { return strings.Contains(s.do("ls").prints(), id) })
}

func TestABackupRestoresEverythingOnce(t *testing.T) {
	t.Parallel()
	store, live, stopped := t.TempDir(), filepath.Join(t.TempDir(), "live"), filepath.Join(t.TempDir(), "stopped")
	s := awaitReady(natsched(t, serveArgs(store)...))
	nc := Must(nats.Connect(s.nats))
	defer nc.Close()
	s.do("add", "out", "the payload", "--id", "kept", "--delay", "1h").prints()
	s.do("register", "mail.>", "--rate", "50").prints()
	// The intake still holds this one, and would bring it back if it were taken again.
	submitTo(t, Must(jetstream.New(nc)), "removed")
	s.awaitJob("removed")
	s.do("rm", "removed").prints()
	s.do("backup", live).prints("Saved tenant default", "1 submission")
	if info := Must(os.Stat(live)); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file's mode is %v", info.Mode())
	}
	s.do("restore", live, "--replace").fails("nothing was changed", "still serves")
	s.do("add", "out", "--id", "later", "--delay", "1h").prints()
	s.stop()
	withStore(t, store, func(js jetstream.JetStream) { submitTo(t, js, "waiting") })
	natsched(t, "backup", stopped, "--store", store).prints("2 submissions")

	fresh := filepath.Join(t.TempDir(), "new")
	natsched(t, "restore", stopped, "--store", fresh).prints("Restored tenant default")
	s = awaitReady(natsched(t, serveArgs(fresh)...))
	s.awaitJob("waiting")
	s.do("stats", "--json").prints(`"jobs":3`)
	s.do("get", "kept").prints("the payload")
	s.do("runners").prints("mail.>")
	s.stop()

	// The store's own record of the last commit is past the backup's.
	natsched(t, "restore", live, "--store", store).fails("has 2 jobs", "--replace")
	natsched(t, "restore", live, "--store", store, "--replace").prints()
	s = awaitReady(natsched(t, serveArgs(store)...))
	again := Must(nats.Connect(s.nats))
	defer again.Close()
	submitTo(t, Must(jetstream.New(again)), "new")
	s.awaitJob("new")
	s.do("stats", "--json").prints(`"jobs":2`)
}

func TestRestoreRefusesBeforeItChangesAnything(t *testing.T) {
	t.Parallel()
	store, file := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	awaitReady(natsched(t, serveArgs(store)...)).stop()
	natsched(t, "backup", file, "--store", store, "--tenant", "shop").fails("tenant shop has no journal")
	natsched(t, "backup", file, "--store", store).prints()
	whole, fresh := string(Must(os.ReadFile(file))), filepath.Join(t.TempDir(), "new")
	natsched(t, "restore", writeFile(t, "cut", whole[:len(whole)/2]), "--store", fresh).fails("is cut short")
	natsched(t, "restore", file, "--store", fresh, "--tenant", "shop").fails("give --tenant default")
	natsched(t, "restore", file, "--store", fresh, "--dry-run").prints("Would restore tenant default")
	if _, err := os.Stat(fresh); err == nil {
		t.Error("a store was created")
	}
	natsched(t, "restore", file, "--store", store).prints("Restored")
	withStore(t, store, func(js jetstream.JetStream) { submitTo(t, js, "waiting") })
	natsched(t, "restore", file, "--store", store).fails("has waiting submissions")
}

func TestBackupAndRestoreReachADomain(t *testing.T) {
	t.Parallel()
	server := Must(embedded.Start(embedded.Config{
		Listen: "127.0.0.1:0", Store: t.TempDir(), ConfigFile: writeFile(t, "nats.conf", "jetstream { domain: hub }"), NoSync: true, Logger: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(server.Shutdown)
	there := func(args ...string) *call {
		return natsched(t, append(args, "--server", server.URL(), "--js-domain", "hub", "--tenant", "shop")...)
	}
	file := filepath.Join(t.TempDir(), "backup")
	s := awaitReady(there("serve", "--http", "off", "--log-format", "json"))
	s.do("add", "shop.out", "--tenant", "shop", "--delay", "1h").prints()
	there("backup", file).prints("Saved tenant shop")
	s.do("add", "shop.out", "--tenant", "shop", "--delay", "1h").prints()
	s.stop()
	there("restore", file, "--replace").prints("Restored tenant shop")
	there("journal", "inspect").prints("jobs 1", "damage none")
}
