package service_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

var silent = slog.New(slog.DiscardHandler)

// fuse cuts all its connections right after so many changes have been sent. To a server, that is a process being killed.
type fuse struct {
	mu      sync.Mutex
	changes int
	after   string // Changes count only once this has been sent.
	conns   []net.Conn
}

var aChange = regexp.MustCompile(`PUB (\$JS\S*\.STREAM\.(CREATE|UPDATE|DELETE|PURGE)|\$KV\.|\$NATSCHED\.)\S* \S+ \d`)

func (f *fuse) Dial(network, address string) (net.Conn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changes <= 0 {
		return nil, net.ErrClosed
	}
	conn, err := net.Dial(network, address)
	if err == nil {
		f.conns = append(f.conns, conn)
	}
	return fused{conn, f}, err
}

func (f *fuse) hasBlown() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.changes <= 0
}

// connect makes a connection like another.
func (f *fuse) connect(t *testing.T, like *nats.Conn) *nats.Conn {
	opts := like.Opts
	opts.CustomDialer, opts.AllowReconnect = f, false
	// A Service copies these options, but reconnects.
	opts.ReconnectErrCB = func(nc *nats.Conn, _ error) { nc.Close() }
	nc := Must(opts.Connect())
	t.Cleanup(nc.Close)
	return nc
}

func (f *fuse) blow() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes = 0
	f.cut()
}

func (f *fuse) cut() {
	for _, conn := range f.conns {
		_ = conn.Close()
	}
}

type fused struct {
	net.Conn
	fuse *fuse
}

func (c fused) Write(data []byte) (int, error) {
	c.fuse.mu.Lock()
	defer c.fuse.mu.Unlock()
	n, err := c.Conn.Write(data)
	if bytes.Contains(data, []byte(c.fuse.after)) {
		c.fuse.after = ""
	}
	if c.fuse.after == "" && aChange.Match(data) {
		c.fuse.changes--
	}
	if c.fuse.changes == 0 {
		c.fuse.cut()
	}
	return n, err
}

// expireLock spares a test the seconds for which a killed tool's lock outlives it.
func (r *rig) expireLock() {
	if leases, err := r.js.Stream(r.ctx, "KV_natsched-leaders"); err == nil {
		Check(leases.Purge(r.ctx, jetstream.WithPurgeSubject("$KV.natsched-leaders.default.natsched-restore")))
	}
}

// awaitClosed returns once a server is down to so many connections, and so has read all that the others sent.
func (n node) awaitClosed(open int) {
	Eventually(n.t, "the server to see the cut", func() bool { return n.NumClients() <= open })
}

func (r *rig) journalConfig(js jetstream.JetStream) journal.Config {
	leases, _ := journal.LeaseBucket(r.ctx, js, []string{"default"}, 0) // The next request fails too.
	return journal.Config{Name: "default", Logger: silent, Leases: leases}
}

func (r *rig) backUp(js jetstream.JetStream) *backup.Backup {
	var file bytes.Buffer
	Must(backup.Take(r.ctx, js, "default", Must(journal.OpenExisting(r.ctx, js, r.journalConfig(js))), &file, backup.Quiet))
	return Must(backup.Read(r.ctx, bytes.NewReader(file.Bytes()), int64(file.Len()), backup.Quiet))
}

func (r *rig) restore(js jetstream.JetStream, b *backup.Backup, deleteFirst bool) error {
	return b.Restore(r.ctx, js, r.journalConfig(js), backup.Options{DeleteFirst: deleteFirst, Progress: backup.Quiet, CheckUnserved: func() error { return nil }})
}

func (r *rig) submit(id string) {
	r.Helper()
	Must(r.client.Submit(r.ctx, client.Spec{ID: id, Target: "out", Delay: time.Hour}))
}

// fillTenant leaves a stopped tenant with a job, a submission that has been taken and removed, and one that waits.
func (r *rig) fillTenant(prefix string) {
	s := r.serve(service.Config{Logger: silent})
	r.add(prefix+"added", time.Hour)
	r.submit(prefix + "removed")
	r.awaitJob(prefix + "removed")
	Must(r.client.Remove(r.ctx, payload.ByID(prefix+"removed")))
	Check(s.Shutdown(r.ctx))
	r.submit(prefix + "waiting")
}

func (r *rig) awaitJob(id string) {
	r.Helper()
	Eventually(r.T, "job "+id, func() bool { _, err := r.client.Get(r.ctx, id); return err == nil })
}

// jobsOnceTaken lists the ids of all jobs, once every submission so far has been taken.
func (r *rig) jobsOnceTaken() (ids []string) {
	r.Helper()
	r.submit("last")
	r.awaitJob("last")
	Must(r.client.Remove(r.ctx, payload.ByID("last")))
	for job, err := range r.client.Export(r.ctx) {
		Check(err)
		ids = append(ids, job.ID)
	}
	slices.Sort(ids)
	return ids
}

func (r *rig) jobsAtNextStart() []string {
	r.Helper()
	s := r.serve(service.Config{Logger: silent})
	defer func() { Check(s.Shutdown(r.ctx)) }()
	return r.jobsOnceTaken()
}

func TestARestoreThatIsKilledAtAnyStepLeavesTheOldTenantOrTheNew(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"no limits": "jetstream { STORE }", "byte limits": limited("max_file: 64MB, max_bytes_required: true")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := newRig(t)
			other.fillTenant("new-")
			newTenant := other.backUp(other.js)
			n := startNode(t, config)
			r := rigOn(t, n.connect())
			r.fillTenant("old-")
			oldTenant := r.backUp(r.js)

			outcomes := ""
			for step, blown := 1, true; blown; step++ {
				Check(r.restore(r.js, oldTenant, false))
				open, f := n.NumClients(), &fuse{changes: step}
				js := Must(jetstream.New(f.connect(t, r.nc)))
				err := r.restore(js, newTenant, false)
				if blown = f.hasBlown(); !blown {
					Check(err)
				}
				js.Conn().Close()
				n.awaitClosed(open)
				r.expireLock()
				switch jobs := strings.Join(r.jobsAtNextStart(), " "); {
				case jobs == "new-added new-waiting" && !errors.Is(err, backup.ErrUnchanged):
					outcomes += "n"
				case jobs == "old-added old-waiting" && err != nil && !errors.Is(err, backup.ErrSwitched):
					outcomes += "o"
				default:
					t.Fatalf("after step %d the jobs are %q, and the restore gave %v", step, jobs, err)
				}
				if _, err := r.js.Stream(r.ctx, "natsched-restore-default"); !errors.Is(err, jetstream.ErrStreamNotFound) {
					t.Fatalf("after step %d, looking for the stage gave %v", step, err)
				}
			}
			if !regexp.MustCompile("^o{5,}n{5,}$").MatchString(outcomes) {
				t.Errorf("step by step, the tenant was old or new so: %s", outcomes)
			}
		})
	}
}

func TestARestoreWithNoRoomBesideTheTenantSaysSoFirst(t *testing.T) {
	t.Parallel()
	large := newRig(t)
	s := large.serve(service.Config{Logger: silent})
	for i := range 10 {
		Must(large.client.Add(large.ctx, client.Spec{ID: fmt.Sprint(i), Target: "out", Delay: time.Hour, Payload: make([]byte, 500_000)}))
	}
	Check(s.Shutdown(large.ctx))
	b := large.backUp(large.js)

	for name, c := range map[string]struct{ config, never string }{
		"the server's storage":  {config: "jetstream { STORE, max_file_store: 9MB }"},
		"the account's storage": {config: limited("max_file: 9MB")},
		"a stream's size":       {config: limited("max_bytes_required: true, disk_max_stream_bytes: 8MB")},
		"the number of streams": {config: limited("max_streams: 3")},
		"a small account":       {config: limited("max_file: 4MB"), never: "raise its max_file"},
		"small streams":         {config: limited("max_bytes_required: true, disk_max_stream_bytes: 4MB"), never: "raise its disk_max_stream_bytes"},
		"small messages":        {config: "jetstream { STORE }\nmax_payload: 128KB", never: "raise its max_payload"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, startNode(t, c.config).connect())
			r.fillTenant("old-")
			err := r.restore(r.js, b, c.never != "")
			if !errors.Is(err, backup.ErrUnchanged) || errors.Is(err, backup.ErrNotBeside) != (c.never == "") || !strings.Contains(err.Error(), c.never) {
				t.Fatalf("the restore gave %v", err)
			}
			Equal(t, "the jobs", r.jobsAtNextStart(), []string{"old-added", "old-waiting"})
			if c.never == "" {
				Check(r.restore(r.js, b, true))
				r.serve(service.Config{Logger: silent})
				Equal(t, "jobs after deleting first", Must(r.client.Stats(r.ctx)).Jobs, 10)
			}
		})
	}
}

func TestARestoredSubmissionKeepsItsDueTimeAndStaysRemoved(t *testing.T) {
	t.Parallel()
	from, to := newRig(t), newRig(t)
	s := from.serve(service.Config{Logger: silent, Tenants: []service.Tenant{{Name: "default", MaxJobs: 1}}})
	from.add("fills", time.Hour)
	from.submit("waits")
	from.submit("removed")
	Must(from.client.Remove(from.ctx, payload.ByID("removed")))
	Check(s.Shutdown(from.ctx))
	stored := Must(Must(from.js.Stream(from.ctx, service.IntakeStream("default"))).GetMsg(from.ctx, 1)).Time
	b := from.backUp(from.js)
	Eventually(t, "the submission to have aged", func() bool { return time.Since(stored) > 300*time.Millisecond })

	Check(to.restore(to.js, b, false))
	restored := time.Now()
	to.serve(service.Config{Logger: silent})
	Equal(t, "the jobs", to.jobsOnceTaken(), []string{"fills", "waits"})
	// An age is never taken for more than it is, so the due time may be a little late.
	if from := Must(to.client.Get(to.ctx, "waits")).Next.Add(-time.Hour); from.Before(stored.Add(-time.Millisecond)) || from.After(restored.Add(-100*time.Millisecond)) {
		t.Errorf("the delay counts from %v; it was submitted at %v, and restored at %v", from, stored, restored)
	}
}

// The release wrote each file with natsched backup from the store in testdata/format2, through a NATS server of that version.
func TestBackupsOfTheLastReleaseRestoreWhateverTheLimits(t *testing.T) {
	t.Parallel()
	const folder = "testdata/format2"
	now := Must(time.Parse(time.RFC3339, strings.TrimSpace(string(Must(os.ReadFile(folder+"/written-at")))))).Add(time.Second)
	for _, c := range []struct {
		nats, name string
		build      func(*testing.T) topology
	}{
		{"2.15", "small store", single("jetstream { STORE, max_file_store: 900MB }")},
		{"2.15", "short duplicate window", single("jetstream { STORE, limits { duplicate_window: 30s } }")},
		{"2.15", "the oldest server", oldestServer},
		{"2.12", "small streams", single(limited("disk_max_stream_bytes: 512MB"))},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, c.build(t).scheduler)
			r.fillTenant("old-")
			compressed := bytes.NewReader(Must(os.ReadFile("testdata/backups/format2-nats-" + c.nats + ".gz")))
			file := bytes.NewReader(Must(io.ReadAll(Must(gzip.NewReader(compressed)))))
			b := Must(backup.Read(r.ctx, file, file.Size(), backup.Quiet))
			Check(b.Unpack(r.ctx, newRig(t).js))
			Equal(t, "submissions", b.Submissions, 3)
			Check(r.restore(r.js, b, false))

			r.serve(service.Config{Logger: silent, CallbackHosts: []string{"hooks.test"}, Now: func() time.Time { return now }})
			r.checkOpened(folder)
			if jobs := r.jobsOnceTaken(); slices.Contains(jobs, "withdrawn") {
				t.Errorf("a submission that was removed is back: %v", jobs)
			}
			r.checkFirings()
		})
	}
}
