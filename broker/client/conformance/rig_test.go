//go:build unix

package conformance

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// rig is one scenario's world: a NATS server, a scheduler's process, and a client with which the test looks on.
type rig struct {
	t        *testing.T
	language language
	url      string
	leader   *process
	client   *client.Client
}

func newRig(t *testing.T, language language) *rig {
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Shutdown)
	nc := Must(nats.Connect(server.URL()))
	t.Cleanup(nc.Close)
	r := &rig{t: t, language: language, url: server.URL(), client: Must(client.New(nc, payload.DefaultTenant, client.WithTimeout(Patience)))}
	r.leader = r.scheduler()
	return r
}

// scheduler starts an instance, which follows if another leads.
func (r *rig) scheduler() *process {
	p := r.start(exec.Command(natsched, "serve", "--server", r.url, "--http", "off", "--index", r.t.TempDir(), "--log-format", "json"))
	Eventually(r.t, "the scheduler is ready", func() bool { return strings.Contains(p.log.String(), `"msg":"ready"`) })
	return p
}

func (r *rig) stats() payload.Stats {
	r.t.Helper()
	stats, err := r.client.Stats(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return stats
}

func (r *rig) runner() client.Runner { return Must(r.client.Runners(r.t.Context()))[0] }

func (r *rig) awaitWorkers(count int) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprintf("%d workers are live", count), func() bool { return r.runner().Workers == count })
}

// add schedules a job for the subject through the test's own client, for when no driver can.
func (r *rig) add(id, body string) {
	Must(r.client.Add(r.t.Context(), client.Spec{ID: id, Target: subject, Immediate: true, Payload: []byte(body)}))
}

// finished waits until no job is left, and gives the history.
func (r *rig) finished() (history []payload.Firing) {
	r.t.Helper()
	Eventually(r.t, "no job is left", func() bool { stats := r.stats(); return stats.Jobs+stats.InFlight == 0 })
	for firing, err := range r.client.History(r.t.Context(), payload.HistoryQuery{}) {
		history = append(history, Must(firing, err))
	}
	return history
}

type process struct {
	cmd *exec.Cmd
	log Buffer
}

func (r *rig) start(cmd *exec.Cmd) *process {
	p := &process{cmd: cmd}
	cmd.Stderr = &p.log
	Check(cmd.Start())
	r.t.Cleanup(func() {
		if p.kill(); r.t.Failed() {
			r.t.Logf("%s:\n%s", cmd, &p.log)
		}
	})
	return p
}

func (p *process) signal(signal os.Signal) { Check(p.cmd.Process.Signal(signal)) }

// kill ignores errors, since the process may have ended already.
func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// relay stands between a driver and NATS, and can lose what NATS sends.
type relay struct {
	url  string
	deaf atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func (r *rig) relay() *relay {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	rl := &relay{url: "nats://" + listener.Addr().String()}
	r.t.Cleanup(func() { listener.Close(); rl.reset() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(r.url, "nats://"))
			if err != nil {
				return
			}
			rl.mu.Lock()
			rl.conns = append(rl.conns, near, far)
			rl.mu.Unlock()
			go func() { _, _ = io.Copy(far, near) }()
			go func() { _, _ = io.Copy(lossyWriter{near, &rl.deaf}, far) }()
		}
	}()
	return rl
}

// reset cuts the connections, and lets those that follow work.
func (rl *relay) reset() {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	for _, conn := range rl.conns {
		_ = conn.Close()
	}
	rl.deaf.Store(false)
}

type lossyWriter struct {
	to   io.Writer
	lose *atomic.Bool
}

func (w lossyWriter) Write(data []byte) (int, error) {
	if w.lose.Load() {
		return len(data), nil
	}
	return w.to.Write(data)
}
