//go:build unix

package main

import (
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
)

// lastRelease is the commit of the latest release.
const lastRelease = "8eea040"

// buildLastRelease builds natsched from git's history, unless TEST_RELEASED_NATSCHED names a binary.
func buildLastRelease(t *testing.T) string {
	t.Helper()
	if program := os.Getenv("TEST_RELEASED_NATSCHED"); program != "" {
		return program
	}
	if exec.Command("git", "cat-file", "-e", lastRelease+"^{commit}").Run() != nil {
		t.Skip("this checkout lacks the history with " + lastRelease)
	}
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	for _, args := range [][]string{
		{"git", "-C", "../..", "archive", "--output", archive, lastRelease},
		{"tar", "-C", dir, "-xf", archive},
		// The dependencies come from the build cache, and the rest is quickest to build unoptimised.
		{"go", "build", "-C", dir, "-buildvcs=false", "-gcflags=./...=-N -l", "-ldflags=-s -w", "-o", "natsched", "./cmd/natsched"},
	} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", args, err, output)
		}
	}
	return filepath.Join(dir, "natsched")
}

func TestRollingUpgradeStopsNoUntouchedInstance(t *testing.T) {
	t.Parallel()
	released := buildLastRelease(t)
	t.Run("workers", func(t *testing.T) {
		t.Parallel()
		upgradeWorkers(t, released)
	})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			rollOut(t, released, signal)
		})
	}
}

// rollOut replaces three instances of a release with this build, one at a time, and adds jobs at each step.
func rollOut(t *testing.T, released string, stop syscall.Signal) {
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Shutdown)
	nc := Must(nats.Connect(server.URL()))
	t.Cleanup(nc.Close)

	// With several tenants, a leader hands some to any instance that has none.
	tenants, stores := []string{"a", "b", "c"}, []string{t.TempDir(), t.TempDir(), t.TempDir()}
	launch := func(program string, i int) *call {
		c := spawnProgram(t, program, "serve", "--server", server.URL(), "--store", stores[i], "--tenant", strings.Join(tenants, ","), "--http", "off")
		c.await("ready")
		return c
	}
	added := 0
	addToEach := func() {
		added++
		for _, tenant := range tenants {
			c := Must(client.New(nc, tenant, client.WithTimeout(Patience)))
			id := strconv.Itoa(added)
			Must(c.Add(t.Context(), client.Spec{ID: id, RequestID: id, Target: tenant + ".out", Delay: time.Hour}))
			Equal(t, "the jobs of "+tenant, Must(c.Stats(t.Context())).Jobs, added)
		}
	}

	var instances []*call
	for i := range stores {
		instances = append(instances, launch(released, i))
	}
	addToEach()
	for i, old := range instances {
		for _, upgraded := range instances[:i] {
			if log := upgraded.stderr.String(); strings.Contains(log, "leading") {
				t.Fatalf("an upgraded instance led beside an older one:\n%s", log)
			}
		}
		Check(old.process.Signal(stop))
		if stop == syscall.SIGTERM {
			old.exits(0)
		} else {
			old.exits(-1)
		}
		instances[i] = launch(os.Args[0], i)
		addToEach()
	}

	// An older instance that comes back cannot lead any more, and must not keep the others from it.
	returned := spawnProgram(t, released, "serve", "--server", server.URL(), "--tenant", strings.Join(tenants, ","), "--http", "off")
	returned.fails("upgrade natsched")
	for _, upgraded := range instances[:2] {
		upgraded.interrupt()
		upgraded.exits(0)
	}
	addToEach()
}
