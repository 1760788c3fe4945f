//go:build unix

package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
)

// emptyNATS gives the URL of a server that has no default tenant.
func emptyNATS(t *testing.T) string { return serve(t, "--tenant", "other").nats }

func serveThrough(t *testing.T, url string) served {
	return awaitReady(natsched(t, "serve", "--server", url, "--http", "off", "--log-format", "json", "--index", t.TempDir()))
}

func TestMoveTakesATenantFromARunningServeAndBack(t *testing.T) {
	t.Parallel()
	store, url := t.TempDir(), emptyNATS(t)
	old := awaitReady(natsched(t, serveArgs(store)...))
	old.do("add", "out", "the payload", "--id", "kept", "--delay", "1h").prints()
	old.do("move").fails("--to")
	old.do("move", "--to", old.nats).fails("has not moved", "JetStream that it is in")
	taken := serve(t)
	old.do("move", "--to", taken.nats).fails("has not moved", "still serves")
	taken.do("add", "out", "--delay", "1h").prints()
	old.do("move", "--to", taken.nats).fails("has not moved", "with 1 job")

	old.do("move", "--to", url).prints("Moved tenant default to " + url)
	old.do("add", "out", "--delay", "1h").fails("default")
	old.do("add", "out", "--delay", "1h", "--submit").fails("default")
	moved := serveThrough(t, url)
	moved.do("get", "kept").prints("the payload")
	moved.do("add", "out", "--id", "later", "--delay", "1h").prints()
	old.do("move", "--to", url).prints("Moved tenant default")

	// A backup that still ran on the old side would pass for one of the tenant.
	file := filepath.Join(t.TempDir(), "backup")
	old.do("backup", file).fails("has moved to " + url)
	old.do("backup", file, "--moved").prints()
	old.do("restore", file).fails("has moved", "--replace")
	revived := t.TempDir()
	natsched(t, "restore", file, "--store", revived).prints()
	awaitReady(natsched(t, serveArgs(revived)...)).do("get", "kept").prints("the payload")

	moved.do("move", "--to", old.nats).prints()
	old.stop()
	awaitReady(natsched(t, serveArgs(store)...)).do("stats", "--json").prints(`"jobs":2`)
}

func TestMoveTakesATenantFromTheStoreOfAServeThatWasKilled(t *testing.T) {
	t.Parallel()
	store, url := t.TempDir(), emptyNATS(t)
	old := startMortal(t, store)
	old.do("add", "out", "--id", "kept", "--delay", "1h").prints()
	old.interrupt()
	withStore(t, store, func(js jetstream.JetStream) { submitTo(t, js, "waiting") })
	natsched(t, "move", "--store", store, "--to", url).prints()
	natsched(t, "serve", "--store", store, "--listen", "127.0.0.1:0", "--http", "off").fails("has moved to " + url)
	moved := serveThrough(t, url)
	moved.awaitJob("waiting")
	moved.awaitJob("kept")
}

func TestTheDocumentedPermissionsAllowBackupRestoreAndMove(t *testing.T) {
	t.Parallel()
	_, conf, _ := strings.Cut(string(Must(os.ReadFile("../../docs/tenants.md"))), "```conf\n")
	conf, _, _ = strings.Cut(conf, "```")
	conf = regexp.MustCompile(`\$\w+_PASSWORD`).ReplaceAllString(conf, "secret")
	conf = strings.Replace(conf, `"sched.*.events.*",`, `"sched.*.events.*", "sched.*.instances.ping",`, 1)
	start := func() string {
		server := Must(embedded.Start(embedded.Config{
			Listen: "127.0.0.1:0", Store: t.TempDir(), ConfigFile: writeFile(t, "nats.conf", conf), NoSync: true, Logger: slog.New(slog.DiscardHandler),
		}))
		t.Cleanup(server.Shutdown)
		return strings.Replace(server.URL(), "//", "//natsched:secret@", 1)
	}
	from, to, file := start(), start(), filepath.Join(t.TempDir(), "backup")
	at := func(url string, args ...string) *call {
		return natsched(t, append(args, "--server", url, "--tenant", "shop")...)
	}
	team := func(url string, args ...string) *call {
		return at(strings.Replace(url, "natsched:", "shop:", 1), append(args, "--inbox-prefix", "_INBOX_shop")...)
	}
	serveAt := func(url string) served {
		return awaitReady(at(url, "serve", "--http", "off", "--log-format", "json", "--index", t.TempDir()))
	}
	serveAt(from).stop()
	team(from, "add", "shop.out", "--id", "waiting", "--delay", "1h", "--submit").prints()
	at(from, "backup", file).prints("1 submission")
	at(from, "restore", file, "--replace").prints()
	serveAt(from)
	if report := at(from, "move", "--to", to).prints(); strings.Contains(report, "secret") {
		t.Errorf("the report has the password: %s", report)
	}
	serveAt(to)
	Eventually(t, "the job", func() bool { return strings.Contains(team(to, "ls").prints(), "waiting") })
}

func TestServeFinishesARestoreThatWasKilledAfterItsSwitch(t *testing.T) {
	t.Parallel()
	url, file := emptyNATS(t), filepath.Join(t.TempDir(), "backup")
	s := serveThrough(t, url)
	for _, id := range []string{"a", "b", "c", "d"} {
		s.do("add", "out", string(make([]byte, 900_000)), "--id", id, "--delay", "1h").prints()
	}
	s.do("backup", file).prints()
	s.do("rm", "--all", "--yes").prints()
	s.stop()

	nc := Must(nats.Connect(url))
	defer nc.Close()
	switched := Must(nc.SubscribeSync("$JS.EVENT.ADVISORY.STREAM.DELETED." + journalStream))
	Check(nc.Flush())
	restore := spawn(t, "restore", file, "--server", url, "--replace")
	Must(switched.NextMsg(Patience))
	_ = restore.process.Kill() // If it has ended by now, the tenant must be the new one too.
	<-restore.done
	serveThrough(t, url).do("stats", "--json").prints(`"jobs":4`)
}
