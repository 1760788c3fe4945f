//go:build unix

package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
)

// addUntilKilled leaves a journal with a payload to spoil in its middle.
func addUntilKilled(t *testing.T, store string) {
	m := startMortal(t, store)
	for i := range 200 {
		_, err := m.client.Add(t.Context(), client.Spec{ID: fmt.Sprint(i), Target: "out", Delay: time.Hour, Payload: fmt.Appendf(nil, "<payload %d>", i)})
		Check(err)
	}
	m.interrupt()
}

func TestLostTailIsNoticedOnTheEmbeddedServer(t *testing.T) {
	// Losing only the last commit, or the first, is no less a loss.
	for _, first := range []int{0, 100, 199} {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			t.Parallel()
			store := t.TempDir()
			addUntilKilled(t, store)
			spoil(t, store, fmt.Sprintf("<payload %d>", first))
			for range 2 {
				natsched(t, serveArgs(store)...).fails("has lost its end", "natsched journal")
				inspect := natsched(t, "journal", "inspect", "--store", store)
				inspect.fails("is damaged")
				wantIn(t, inspect.stdout.String(), fmt.Sprint("jobs ", first), "lost from the journal's end")
			}
			natsched(t, "journal", "accept", "--store", store).fails("--yes")
			natsched(t, "journal", "accept", "--store", store, "--yes").prints("Accepted")
			natsched(t, "journal", "accept", "--store", store, "--yes").fails("has lost nothing")
			awaitReady(natsched(t, serveArgs(store)...)).do("stats").prints(fmt.Sprintln("jobs", first))
		})
	}
}

func TestLostTailOfAnEmbeddedJournalShowsThroughItsServer(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	addUntilKilled(t, store)
	spoil(t, store, "<payload 199>")
	// The other tenant keeps the server up.
	both := append(serveArgs(store), "--tenant", "default", "--tenant", "shop")
	s := awaitReady(natsched(t, both...))
	natsched(t, "journal", "inspect", "--server", s.nats).fails("is damaged")
	natsched(t, "journal", "accept", "--server", s.nats, "--yes").prints("Accepted")
	s.stop()
	natsched(t, "journal", "inspect", "--store", store).prints("damage none")
	awaitReady(natsched(t, both...)).do("stats").prints("jobs 199")
}

func TestLostTailIsNoticedInAStoreWithNoWitness(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	addUntilKilled(t, store)
	spoil(t, store, "<payload 100>")
	Check(os.Remove(filepath.Join(store, "natsched-jobs-default.last")))
	Check(os.RemoveAll(streamDir(store, leasesStream)))
	// Only the first server reports the loss.
	for range 2 {
		natsched(t, serveArgs(store)...).fails("has lost its end")
	}
	natsched(t, "journal", "accept", "--store", store, "--yes").prints("Accepted")
	awaitReady(natsched(t, serveArgs(store)...)).do("stats").prints("jobs 100")
}

func TestLostTailIsNoticedWhenTheWitnessIsDamagedToo(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	addOnExternalServer(t, store)
	spoil(t, store, "<payload 10>")
	Check(os.Remove(filepath.Join(streamDir(store, leasesStream), "msgs", "index.db")))
	spoilStream(t, store, leasesStream, `"seen"`)

	server := startExternal(t, store)
	serveOn(t, server).fails("has lost its end")
	natsched(t, "journal", "accept", "--server", server.URL(), "--yes").prints("Accepted")
	// The server goes on reporting both losses.
	for range 2 {
		s := awaitReady(serveOn(t, server))
		s.do("stats").prints("jobs 10")
		s.stop()
	}
}

func TestLostSubmissionsAreReported(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	server := startExternal(t, store)
	awaitReady(serveOn(t, server)).stop()
	submitter := Must(client.New(Must(server.Connect()), "default", client.WithTimeout(Patience)))
	for i := range 40 {
		Must(submitter.Submit(t.Context(), client.Spec{Target: "out", Delay: time.Hour, Payload: fmt.Appendf(nil, "<payload %d>", i)}))
	}
	server.Shutdown()
	const intake = "natsched-submit-default"
	Check(os.Remove(filepath.Join(streamDir(store, intake), "msgs", "index.db")))
	spoilStream(t, store, intake, "<payload 20>")

	server = startExternal(t, store)
	s := awaitReady(serveOn(t, server))
	Eventually(t, "the rest are taken", func() bool { return strings.Contains(s.do("stats", "--json").prints(), `"jobs":20,`) })
	wantIn(t, s.stderr.String(), `"level":"ERROR","msg":"the intake is damaged`, `"last_kept":20`)
	Equal(t, "the reports", strings.Count(s.stderr.String(), "the intake is damaged"), 1)
	inspect := natsched(t, "journal", "inspect", "--server", server.URL())
	inspect.prints("damage none")
	wantIn(t, inspect.stderr.String(), "the intake is damaged")
}

const leasesStream = "KV_natsched-leaders"

func streamDir(store, stream string) string {
	return filepath.Join(store, "jetstream", "$G", "streams", stream)
}

func startExternal(t *testing.T, store string) *embedded.Server {
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: store, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Shutdown)
	return server
}

func serveOn(t *testing.T, server *embedded.Server) *call {
	return natsched(t, "serve", "--server", server.URL(), "--http", "off", "--log-format", "json")
}

// addOnExternalServer leaves a journal as the crash of its server would.
func addOnExternalServer(t *testing.T, store string) {
	server := startExternal(t, store)
	s := awaitReady(serveOn(t, server))
	for i := range 20 {
		s.do("add", "out", fmt.Sprintf("<payload %d>", i), "--delay", "1h").prints()
	}
	s.stop()
	server.Shutdown()
	// A server that crashes leaves no index that is up to date.
	Check(os.Remove(filepath.Join(streamDir(store, journalStream), "msgs", "index.db")))
}

func TestLostTailIsNoticedOnAnExternalServer(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	addOnExternalServer(t, store)
	spoil(t, store, "<payload 10>")

	server := startExternal(t, store)
	serveOn(t, server).fails("has lost its end")
	natsched(t, "journal", "inspect", "--server", server.URL()).fails("is damaged")
	natsched(t, "journal", "salvage", filepath.Join(t.TempDir(), "jobs"), "--server", server.URL()).prints("Salvaged 10 jobs")
	server.Shutdown()

	Check(os.RemoveAll(streamDir(store, journalStream)))
	server = startExternal(t, store)
	serveOn(t, server).fails("is gone", "journal accept")
	natsched(t, "journal", "inspect", "--server", server.URL()).fails("is gone")
	natsched(t, "journal", "accept", "--server", server.URL(), "--yes").prints("Accepted")
	awaitReady(serveOn(t, server)).do("stats").prints("jobs 0")
}
