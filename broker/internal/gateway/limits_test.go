package gateway_test

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

const journalStream = "KV_natsched-jobs-default"

func TestBudgets(t *testing.T) {
	r := start(t, service.Config{Tenants: []service.Tenant{{Name: "few", MaxJobs: 2}, {Name: "small", MaxBytes: 2500}, {Name: "free"}}})
	add := func(tenant, id string) reply {
		return r.in(tenant).ask("add", strings.Repeat("x", 1000), "Sched-Id:"+id, "Sched-Target:"+tenant+".a", "Sched-Delay:1s")
	}
	for tenant, flag := range map[string]string{"few": "--max-jobs", "small": "--max-bytes"} {
		add(tenant, "1").has()
		add(tenant, "2").has()
		add(tenant, "3").refused("full", flag)
		add(tenant, "2").has("status=replaced")
		add("free", tenant).has()
		r.in(tenant).ask("remove", `{"id":"1"}`).has("removed=1")
		add(tenant, "3").has()
		in := r.listen(tenant + ".a")
		r.Advance(time.Second)
		Equal(t, "fired", in.arrived("Sched-Fired-Job"), "2 3")
	}
}

// insist sends a request again while the leader changes, as a client would.
func (u user) insist(op, body string, headers ...string) (answer reply) {
	u.t.Helper()
	Eventually(u.t, op+" is answered", func() bool {
		msg, err := u.nc.RequestMsg(u.message(op, body, headers...), Patience)
		answer = reply{u.t, msg}
		return err == nil && answer.field("error.code") != "unavailable" && answer.field("error.code") != "outcome_unknown"
	})
	return answer
}

func (u user) addBulky(i int) reply {
	u.t.Helper()
	return u.insist("add", strings.Repeat("x", 30_000), fmt.Sprint("Sched-Id:", i), fmt.Sprint("Sched-Target:", u.tenant, ".", i%2), "Sched-Delay:0")
}

func (u user) fill() (jobs int) {
	for ; u.addBulky(jobs).field("error.code") == ""; jobs++ {
		if jobs > 2000 {
			u.t.Fatal("the store never fills")
		}
	}
	return jobs
}

// drainFull checks that a tenant which refuses adds does all else, and then takes them again.
func (u user) drainFull(jobs int) {
	u.t.Helper()
	u.insist("list", "").has(fmt.Sprint("total=", jobs))
	u.insist("remove", `{"id":"0"}`).has()
	in := u.listen(u.tenant + ".1")
	for fired := map[string]bool{}; len(fired) < jobs/2; {
		fired[in.next().Header.Get("Sched-Fired-Job")] = true
	}
	u.await("list", `{"target":"*.1"}`, "total", "0")
	u.insist("remove", `{"all":true}`).has()
	Eventually(u.t, "adds are taken again", func() bool { return u.addBulky(0).field("error.code") == "" })
}

func TestFullStoreRefusesOnlyAdds(t *testing.T) {
	for name, c := range map[string]struct {
		config             string
		bucket, leastTaken int
	}{
		"server":       {config: "jetstream { max_file_store: 12MB }", leastTaken: 6 << 20},
		"small server": {config: "jetstream { max_file_store: 3MB }", leastTaken: 1 << 20},
		"account":      {config: "accounts { A { jetstream { max_file: 12MB }, users: [{user: a, password: a}] } }\nno_auth_user: a", leastTaken: 6 << 20},
		"bucket":       {bucket: 6 << 20, leastTaken: 3 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.config)
			u := s.dial("default")
			running := s.serve(service.Config{})
			if c.bucket > 0 {
				Check(stop(running))
				cfg := Must(u.js().Stream(t.Context(), journalStream)).CachedInfo().Config
				cfg.MaxBytes = int64(c.bucket)
				u.stream(cfg)
				running = s.serve(service.Config{})
			}
			u.awaitReserve(s)
			jobs := u.fill()
			if jobs*30_000 < c.leastTaken {
				t.Errorf("only %d jobs were taken", jobs)
			}
			u.addBulky(jobs).refused("full", "storage")
			Check(stop(running))
			s.serve(service.Config{})
			u.drainFull(jobs)
		})
	}
}

// awaitReserve waits until the reserve is whole, or has been found not to fit.
func (u user) awaitReserve(s *site) {
	Eventually(u.t, "room is set aside", func() bool {
		reserve, err := u.js().Stream(u.t.Context(), "natsched-reserve-"+u.tenant)
		return err == nil && reserve.CachedInfo().State.Bytes > 4<<20 || strings.Contains(s.log.String(), "nearly full")
	})
}

func TestFullDiskRefusesOnlyAdds(t *testing.T) {
	t.Parallel()
	const diskSize = 48 << 20
	s := newSite(t, "")
	var overflowed atomic.Bool
	cfg := service.Config{Disk: func() (free, size int64, err error) {
		free = diskSize
		// A file that goes during the walk takes no room.
		err = filepath.Walk(s.store, func(_ string, file fs.FileInfo, gone error) error {
			if gone == nil {
				free -= file.Size()
			}
			return nil
		})
		if free <= 0 {
			overflowed.Store(true)
		}
		return free, diskSize, err
	}}
	running, u := s.serve(cfg), s.dial("default")
	u.awaitReserve(s)
	jobs := u.fill()
	if jobs*30_000 < diskSize/3 {
		t.Errorf("only %d jobs were taken", jobs)
	}
	Check(stop(running))
	s.serve(cfg)
	// Larger than what the server may have freed in restarting.
	u.insist("add", strings.Repeat("x", 900_000), "Sched-Target:default.0", "Sched-Delay:0").refused("full", "disk")
	u.drainFull(jobs)
	Equal(t, "the disk overflowed", overflowed.Load(), false)
}

func TestStoreThatAnotherStreamFilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, "jetstream { max_file_store: 12MB }")
	running, u := s.serve(service.Config{}), s.dial("default")
	for i := range 10 {
		u.addBulky(i).has()
	}
	u.awaitReserve(s)
	Check(stop(running))
	u.stream(jetstream.StreamConfig{Name: "hog", Subjects: []string{"hog"}})
	for js, err := u.js(), error(nil); err == nil; {
		_, err = js.Publish(t.Context(), "hog", make([]byte, 100_000))
	}
	s.serve(service.Config{})
	u.drainFull(10)
}

// stall is an Observer that holds up the journal, as a stuck disk would.
type stall struct {
	on      atomic.Bool
	release chan struct{}
}

func (*stall) Events(string, []payload.Event) {}

func (s *stall) Commit(string, time.Duration, int) {
	if s.on.Load() {
		<-s.release
	}
}

func TestOverloadIsAnswered(t *testing.T) {
	disk := &stall{release: make(chan struct{})}
	r := start(t, service.Config{Observer: disk})
	release := sync.OnceFunc(func() { close(disk.release) })
	defer release()
	disk.on.Store(true)
	var answered, overloaded atomic.Int64
	r.handle("_answers", func(msg *nats.Msg) {
		if msg.Header.Get("Nats-Service-Error") != "" {
			reply{t, msg}.refused("overloaded")
			overloaded.Add(1)
		}
		answered.Add(1)
	})
	// All but the first write nothing, so only their size can tell that there are too many.
	add := r.message("add", strings.Repeat("x", 1_000_000), "Sched-Id:x", "Sched-Target:a", "Sched-Delay:1h")
	add.Reply = "_answers"
	var sent int64
	for ; overloaded.Load() == 0; sent++ {
		if sent == 1000 {
			t.Fatal("a gigabyte of requests is waiting")
		}
		Check(r.nc.PublishMsg(add))
		Check(r.nc.FlushTimeout(Patience))
		add.Header.Set("Sched-If-Exists", "keep")
	}
	release()
	Eventually(t, "every request is answered", func() bool { return answered.Load() == sent })
	r.add("y", "a", "Sched-Delay:1h").has("status=created")
}

func TestUnreadableJournalStopsTheStart(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(frame []byte) []byte // nil to drop the commit
		want  string
	}{
		"flipped bit":   {func(frame []byte) []byte { frame[len(frame)-1] ^= 1; return frame }, "commit 3 fails its checksum"},
		"foreign":       {func([]byte) []byte { return []byte("hello") }, "commit 3 was not written by natsched"},
		"newer version": {func(frame []byte) []byte { frame[3]++; return frame }, "commit 3 of journal natsched-jobs-default has format version"},
		"missing":       {nil, "commit 3 is missing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, "")
			running, u, ctx := s.serve(service.Config{}), s.dial("default"), t.Context()
			addFive(u)
			Check(stop(running))
			old := Must(u.js().Stream(ctx, journalStream))
			var frames [][]byte
			for seq := range old.CachedInfo().State.LastSeq {
				frames = append(frames, Must(old.GetMsg(ctx, seq+1)).Data)
			}
			cfg := old.CachedInfo().Config
			cfg.DenyDelete = false
			Check(u.js().DeleteStream(ctx, journalStream))
			copied := u.stream(cfg)
			if c.spoil != nil {
				frames[2] = c.spoil(frames[2])
			}
			for _, frame := range frames {
				Must(u.js().Publish(ctx, cfg.Subjects[0], frame))
			}
			if c.spoil == nil {
				Check(copied.DeleteMsg(ctx, 3))
			}
			if _, err := s.tryServing(u.nc, service.Config{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("the start gave %v, want %q", err, c.want)
			}
		})
	}
}

func TestUnsafeStreamStopsTheStart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	u := s.dial("default")
	Check(stop(s.serve(service.Config{})))
	for _, name := range []string{journalStream, intakeStream} {
		safe := Must(u.js().Stream(t.Context(), name)).CachedInfo().Config
		unsafe := safe
		unsafe.MaxAge = time.Hour
		u.stream(unsafe)
		if _, err := s.tryServing(u.nc, service.Config{}); err == nil || !strings.Contains(err.Error(), name+" could lose jobs") {
			t.Errorf("with an age limit on %s, the start gave %v", name, err)
		}
		u.stream(safe)
	}
	s.serve(service.Config{})
}

func TestShutdownEndsWhileTheJournalTakesNoWrites(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	running, u := s.serve(service.Config{}), s.dial("default")
	cfg := Must(u.js().Stream(t.Context(), journalStream)).CachedInfo().Config
	cfg.MaxMsgs = 1
	u.stream(cfg)
	// More than the scheduler's inbox holds, so that the desk is left waiting at it.
	for range 40 {
		Check(u.nc.PublishMsg(u.message("add", strings.Repeat("x", 300_000), "Sched-Target:default.0", "Sched-Delay:1h")))
		Check(u.nc.PublishMsg(u.message("remove", `{"id":"none"}`)))
	}
	Check(u.nc.Flush())
	Eventually(t, "the journal is stuck", func() bool { return strings.Contains(s.log.String(), "not taking writes") })
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_ = running.Shutdown(ctx) // it goes on after the deadline
	select {
	case <-running.Done():
	case <-time.After(Patience):
		t.Fatal("the service never stops")
	}
}
