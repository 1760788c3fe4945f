package main

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
)

// addUntilKilled leaves a journal with a payload to spoil in its middle.
func addUntilKilled(t *testing.T, store string) {
	m := startMortal(t, store)
	for i := range 200 {
		_, err := m.client.Add(t.Context(), client.Spec{ID: fmt.Sprint(i), Target: "out", Delay: time.Hour, Payload: fmt.Appendf(nil, "<payload %d>", i)})
		must(err)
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

func TestLostTailIsNoticedOnAnExternalServer(t *testing.T) {
	t.Parallel()
	startServer := func(store string) *embedded.Server {
		server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: store, Logger: slog.New(slog.DiscardHandler)})
		must(err)
		t.Cleanup(server.Shutdown)
		return server
	}
	serveOn := func(server *embedded.Server) *call {
		return natsched(t, "serve", "--server", server.URL(), "--http", "off", "--log-format", "json")
	}
	store := t.TempDir()
	server := startServer(store)
	s := awaitReady(serveOn(server))
	for i := range 20 {
		s.do("add", "out", fmt.Sprintf("<payload %d>", i), "--delay", "1h").prints()
	}
	s.stop()
	server.Shutdown()
	// A server that crashes leaves no index that is up to date.
	stream := filepath.Join(store, "jetstream", "$G", "streams", journalStream)
	must(os.Remove(filepath.Join(stream, "msgs", "index.db")))
	spoil(t, store, "<payload 10>")

	server = startServer(store)
	serveOn(server).fails("has lost its end")
	natsched(t, "journal", "inspect", "--server", server.URL()).fails("is damaged")
	natsched(t, "journal", "salvage", filepath.Join(t.TempDir(), "jobs"), "--server", server.URL()).prints("Salvaged 10 jobs")
	server.Shutdown()

	must(os.RemoveAll(stream))
	server = startServer(store)
	serveOn(server).fails("is gone", "journal accept")
	natsched(t, "journal", "inspect", "--server", server.URL()).fails("is gone")
	natsched(t, "journal", "accept", "--server", server.URL(), "--yes").prints("Accepted")
	awaitReady(serveOn(server)).do("stats").prints("jobs 0")
}
