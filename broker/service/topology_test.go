package service_test

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/ports"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/journal/lock"
	"github.com/natsched/natsched/payload"
)

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// node is a nats-server as somebody else would run it.
type node struct {
	*server.Server
	t        *testing.T
	leafPort int
}

// startNode puts a fresh directory in place of STORE.
func startNode(t *testing.T, config string) node {
	t.Helper()
	config = "listen: 127.0.0.1:-1\n" + strings.ReplaceAll(config, "STORE", fmt.Sprintf("store_dir: %q", t.TempDir()))
	opts := Must(server.ProcessConfigFile(writeFile(t, config)))
	opts.NoSigs = true
	s := Must(server.NewServer(opts))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(Patience) {
		t.Fatal("a server did not start")
	}
	return node{s, t, opts.LeafNode.Port}
}

func (n node) connect(opts ...nats.Option) *nats.Conn {
	nc := Must(nats.Connect(n.ClientURL(), append(opts, nats.Timeout(Patience))...))
	n.t.Cleanup(nc.Close)
	return nc
}

// startLeaf returns once the leaf's link to a hub with JetStream carries subscriptions.
func startLeaf(t *testing.T, leafConfig string) (hub, leaf node) {
	hub = startNode(t, "server_name: hub\njetstream { domain: hub, STORE }\nleafnodes { listen: 127.0.0.1:-1 }")
	leaf = startNode(t, fmt.Sprintf("server_name: leaf\n%s\nleafnodes { remotes: [{url: \"nats://127.0.0.1:%d\"}] }", leafConfig, hub.leafPort))
	r := rigOn(t, leaf.connect())
	Eventually(r.T, "the leaf's link", func() bool {
		_, err := r.nc.Request("$JS.hub.API.INFO", nil, time.Second)
		return err == nil
	})
	return hub, leaf
}

const ownJetStream = "jetstream { domain: leaf, STORE }"

func limited(limits string) string {
	return "jetstream { STORE }\naccounts { A { jetstream {" + limits + "}, users: [{user: a, password: a}] } }\nno_auth_user: a"
}

// topology is where the scheduler and its users connect.
type topology struct {
	scheduler, app *nats.Conn
	domain         string
	target         string // empty means out
}

func single(config string) func(*testing.T) topology {
	return func(t *testing.T) topology {
		n := startNode(t, config)
		return topology{scheduler: n.connect(), app: n.connect()}
	}
}

// operatorMode has limits for one replica only, as a hosted plan's tiers do.
func operatorMode(t *testing.T) topology {
	operator, account, system, user := Must(nkeys.CreateOperator()), Must(nkeys.CreateAccount()), Must(nkeys.CreateAccount()), Must(nkeys.CreateUser())
	claims := jwt.NewAccountClaims(Must(account.PublicKey()))
	claims.Limits.Payload, claims.Limits.Conn, claims.Limits.Subs = 128<<10, 10, 50
	claims.Limits.JetStreamTieredLimits["R1"] = jwt.JetStreamLimits{DiskStorage: 64 << 20, Streams: 10, Consumer: 10, MaxBytesRequired: true}
	n := startNode(t, fmt.Sprintf("jetstream { STORE }\noperator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload { %s: %q, %[2]s: %[5]q }",
		Must(jwt.NewOperatorClaims(Must(operator.PublicKey())).Encode(operator)), Must(system.PublicKey()),
		claims.Subject, Must(claims.Encode(operator)), Must(jwt.NewAccountClaims(Must(system.PublicKey())).Encode(operator))))
	token := Must(jwt.NewUserClaims(Must(user.PublicKey())).Encode(account))
	creds := nats.UserCredentials(writeFile(t, string(Must(jwt.FormatUserConfig(token, Must(user.Seed()))))))
	return topology{scheduler: n.connect(creds), app: n.connect(creds)}
}

// oldestServer is a process of the oldest nats-server that natsched supports.
func oldestServer(t *testing.T) topology {
	program := os.Getenv("TEST_OLDEST_NATS_SERVER")
	if program == "" {
		t.Skip("TEST_OLDEST_NATS_SERVER does not name a nats-server 2.11")
	}
	address := fmt.Sprint("127.0.0.1:", Must(ports.Unused()))
	cmd := exec.Command(program, "--config", writeFile(t, fmt.Sprintf("listen: %s\njetstream { store_dir: %q }", address, t.TempDir())))
	Check(cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	connect := func() (nc *nats.Conn) {
		Eventually(t, "the server to listen", func() bool {
			nc, _ = nats.Connect(address, nats.Timeout(Patience))
			return nc != nil
		})
		t.Cleanup(nc.Close)
		return nc
	}
	top := topology{scheduler: connect(), app: connect()}
	if version := top.app.ConnectedServerVersion(); !strings.HasPrefix(version, "2.11.") {
		t.Fatalf("%s is version %s, want 2.11", program, version)
	}
	return top
}

var topologies = map[string]func(*testing.T) topology{
	"required byte limits": single(limited("max_bytes_required: true")),
	"small hosted plan":    single(limited("max_file: 16MB, max_mem: 0, max_streams: 3, max_consumers: 1, max_bytes_required: true, disk_max_stream_bytes: 4MB")),
	"four streams":         single(limited("max_streams: 4")),
	"server limits":        single("jetstream { STORE, max_file_store: 32MB, max_memory_store: 0, limits { duplicate_window: 30s, max_request_batch: 10, max_ack_pending: 10 } }"),
	"operator mode":        operatorMode,
	"the oldest server":    oldestServer,
	"mapping": func(t *testing.T) topology {
		top := single("jetstream { STORE }\nmappings { \"legacy.out\": out }")(t)
		top.target = "legacy.out"
		return top
	},
	"imports": func(t *testing.T) topology {
		n := startNode(t, `jetstream { STORE }
			accounts {
				SCHED { jetstream: on, users: [{user: s, password: s}], exports: [{service: "sched.>"}], imports: [{service: {account: APP, subject: out}}] }
				APP { jetstream: on, users: [{user: a, password: a}], exports: [{service: out}], imports: [{service: {account: SCHED, subject: "sched.>"}}] }
			}`)
		return topology{scheduler: n.connect(nats.UserInfo("s", "s")), app: n.connect(nats.UserInfo("a", "a"))}
	},
	"leaf with its own JetStream": func(t *testing.T) topology {
		hub, leaf := startLeaf(t, ownJetStream)
		return topology{scheduler: leaf.connect(), app: hub.connect()}
	},
	"leaf that uses the hub's domain": func(t *testing.T) topology {
		_, leaf := startLeaf(t, ownJetStream)
		return topology{scheduler: leaf.connect(), app: leaf.connect(), domain: "hub"}
	},
	"leaf without JetStream": func(t *testing.T) topology {
		hub, leaf := startLeaf(t, "")
		return topology{scheduler: leaf.connect(), app: hub.connect(), domain: "hub"}
	},
}

func TestTheMainJobRunsWhereverJetStreamDoes(t *testing.T) {
	t.Parallel()
	for name, build := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			top := build(t)
			host, app, cfg := rigOn(t, top.scheduler), rigOn(t, top.app), service.Config{JSDomain: top.domain}
			first := host.serve(cfg)
			spec := func(id string) client.Spec {
				return client.Spec{ID: id, Target: cmp.Or(top.target, "out"), Delay: time.Hour, Ack: Patience, Payload: []byte(id)}
			}
			Must(app.client.Add(app.ctx, spec("added")))
			Must(app.client.Add(app.ctx, spec("removed")))
			Must(app.client.Submit(app.ctx, spec("submitted")))
			if removed := Must(app.client.Remove(app.ctx, payload.ByID("removed"))); removed.Removed != 1 {
				t.Errorf("the removal gave %+v", removed)
			}
			Eventually(app.T, "the submission to be taken", func() bool { return Must(app.client.Stats(app.ctx)).Jobs == 2 })
			Check(first.Shutdown(host.ctx))

			// The payloads now have to come from the journal.
			cfg.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
			host.serve(cfg)
			out := app.subscribe()
			for _, want := range []string{"added", "submitted"} {
				msg := app.next(out)
				if Check(msg.Respond(nil)); string(msg.Data) != want {
					t.Errorf("%s fired, want %s", msg.Data, want)
				}
			}
			Eventually(app.T, "both to be confirmed", func() bool { return Must(app.client.Stats(app.ctx)).Confirmed == 2 })

			locker := Must(lock.Open(host.ctx, Must(jsapi.New(top.scheduler, top.domain)), lock.Config{}))
			lease := Must(locker.Try(host.ctx, "default", "key"))
			if _, err := locker.Try(host.ctx, "default", "key"); !errors.Is(err, lock.ErrHeld) {
				t.Errorf("a second try gave %v", err)
			}
			Check(lease.Release(host.ctx))
		})
	}
}

// largestPayload is the size of the largest that an add of a spec may have.
func (r *rig) largestPayload(spec client.Spec) int {
	// Each job that is accepted takes room in the store, so this comes from above.
	const step = 256
	for size := int(r.nc.MaxPayload()); ; size -= step {
		spec.Payload = make([]byte, size)
		if _, err := r.client.Add(r.ctx, spec); !errors.Is(err, client.ErrTooLarge) {
			Check(err)
			return size
		}
	}
}

func TestABadDayEndsWellWhereverJetStreamDoes(t *testing.T) {
	t.Parallel()
	for name, build := range topologies {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			top := build(t)
			host, app, js := rigOn(t, top.scheduler), rigOn(t, top.app), Must(jsapi.New(top.scheduler, top.domain))
			// Under the same name, an instance need not wait for its old lease to expire.
			cfg := service.Config{JSDomain: top.domain, Instance: "only", Reclaim: true}
			spec := func(id string, size int) client.Spec {
				return client.Spec{ID: id, Target: cmp.Or(top.target, "out"), Delay: time.Hour, Ack: Patience, Payload: make([]byte, size)}
			}
			power := &fuse{changes: math.MaxInt}
			rigOn(t, power.connect(t, top.scheduler)).serve(cfg)
			largest := app.largestPayload(spec("largest", 0))
			power.blow()

			s := host.serve(cfg)
			Equal(t, "the payload after a crash", len(Must(app.client.Get(app.ctx, "largest")).Payload), largest)
			Check(s.Shutdown(host.ctx))
			submitted := largest - 512
			Must(app.client.Submit(app.ctx, spec("submitted", submitted)))
			// The backup is taken while the scheduler has the intake's only consumer, and no room for the submission.
			full := cfg
			full.Tenants = []service.Tenant{{Name: payload.DefaultTenant, MaxJobs: 1}}
			s = host.serve(full)
			b := host.backUp(js)
			Must(app.client.Remove(app.ctx, payload.All()))
			Check(s.Shutdown(host.ctx))

			err := host.restore(js, b, false)
			if name == "small hosted plan" && errors.Is(err, backup.ErrNotBeside) {
				err = host.restore(js, b, true)
			}
			Check(err)
			cfg.Now = func() time.Time { return time.Now().Add(2 * time.Hour) }
			host.serve(cfg)
			out := app.subscribe()
			Eventually(t, "the submission to be taken", func() bool { return Must(app.client.Stats(app.ctx)).Jobs == 2 })
			Must(app.client.Run(app.ctx, "submitted"))
			for _, want := range []int{largest, submitted} {
				msg := app.next(out)
				Check(msg.Respond(nil))
				Equal(t, "the payload that fired", len(msg.Data), want)
			}
		})
	}
}

func TestAccountWithNoStreamToSpareRefusesOnlyAdds(t *testing.T) {
	t.Parallel()
	r := rigOn(t, startNode(t, limited("max_file: 12MB, max_streams: 3")).connect())
	r.serve(service.Config{})
	spec := client.Spec{Target: "out", Delay: time.Hour, Payload: make([]byte, 30_000)}
	jobs := 0
	for _, err := r.client.Add(r.ctx, spec); !errors.Is(err, client.ErrFull); _, err = r.client.Add(r.ctx, spec) {
		Check(err)
		jobs++
	}
	for _, err := r.client.Submit(r.ctx, spec); !errors.Is(err, client.ErrFull); _, err = r.client.Submit(r.ctx, spec) {
		Check(err)
	}
	if listed := Must(r.client.ListPage(r.ctx, payload.ListQuery{})).Total; jobs < 100 || listed < jobs {
		t.Errorf("%d jobs were taken, and %d are listed", jobs, listed)
	}
	Must(r.client.Remove(r.ctx, payload.All()))
	Eventually(r.T, "adds to be taken again", func() bool { _, err := r.client.Add(r.ctx, spec); return err == nil })
}

func TestStreamAcrossALeafLinkIsHeard(t *testing.T) {
	t.Parallel()
	hub, leaf := startLeaf(t, ownJetStream)
	r, far := rigOn(t, leaf.connect()), rigOn(t, hub.connect())
	r.serve(service.Config{})
	stream := Must(far.js.CreateStream(r.ctx, jetstream.StreamConfig{Name: "FAR", Subjects: []string{"out"}, MaxMsgs: 1, Discard: jetstream.DiscardNew}))
	Must(far.js.Publish(r.ctx, "out", nil))
	Must(r.client.Add(r.ctx, client.Spec{ID: "x", Target: "out", Immediate: true, Backoff: 10 * time.Millisecond}))
	Eventually(r.T, "the refusal", func() bool {
		job, _ := r.client.Get(r.ctx, "x")
		return strings.Contains(job.LastError, "stream FAR refused")
	})
	Check(stream.Purge(r.ctx))
	Eventually(r.T, "the firing to be stored", func() bool { return Must(stream.Info(r.ctx)).State.Msgs == 1 })
}

func TestTwoJournalsNeverServeOneTenant(t *testing.T) {
	t.Parallel()
	hub, leaf := startLeaf(t, ownJetStream)
	atHub, atLeaf := rigOn(t, hub.connect()), rigOn(t, leaf.connect())
	first := atHub.serve(service.Config{})
	atLeaf.add("a", time.Hour)
	if _, err := service.Open(atLeaf.ctx, atLeaf.nc, service.Config{}); err == nil || !strings.Contains(err.Error(), "from another journal") {
		t.Fatalf("a second JetStream gave %v", err)
	}
	if _, err := atLeaf.js.Stream(atLeaf.ctx, "natsched-submit-default"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("looking for a second intake gave %v", err)
	}
	second := atLeaf.serve(service.Config{JSDomain: "hub"})
	Check(first.Shutdown(atHub.ctx))
	Must(atLeaf.client.Get(atLeaf.ctx, "a"))
	if atLeaf.leads(second) != 1 {
		t.Error("the instance on the leaf has not taken over")
	}
}

func TestOfTwoJournalsThatMeetTheOlderGoesOn(t *testing.T) {
	t.Parallel()
	older, newer := newRig(t), newRig(t)
	kept := older.serve(service.Config{})
	stopped := newer.serve(service.Config{})
	// The link that comes up between them.
	for from, to := range map[*rig]*rig{older: newer, newer: older} {
		opts := from.nc.Opts
		Must(Must(opts.Connect()).Subscribe("$NATSCHED.instances", func(msg *nats.Msg) {
			if msg.Header == nil {
				_ = to.nc.PublishMsg(&nats.Msg{Subject: msg.Subject, Data: msg.Data, Header: nats.Header{"Relayed": {"1"}}})
			}
		}))
	}
	select {
	case <-stopped.Done():
	case <-newer.ctx.Done():
	}
	if err := stopped.Err(); err == nil || !strings.Contains(err.Error(), "from another journal") || !kept.Ready() {
		t.Errorf("the newer stopped with %v, and the older is ready: %v", err, kept.Ready())
	}
}

func TestJobOverALoweredMaxPayloadFailsAlone(t *testing.T) {
	t.Parallel()
	store := fmt.Sprintf("jetstream { store_dir: %q }\n", t.TempDir())
	before := startNode(t, store)
	r := rigOn(t, before.connect())
	s := r.serve(service.Config{})
	Must(r.client.Add(r.ctx, client.Spec{ID: "large", Target: "out", Immediate: true, Attempts: 1, Payload: make([]byte, 500_000)}))
	Check(s.Shutdown(r.ctx))
	before.Shutdown()
	before.WaitForShutdown()

	r = rigOn(t, startNode(t, store+"max_payload: 128KB").connect())
	var terms atomic.Int32
	r.serve(service.Config{Logger: slog.New(slog.NewTextHandler(lineCounter{"msg=leading", &terms}, nil))})
	Eventually(r.T, "the job's error", func() bool {
		return strings.Contains(Must(r.client.ListPage(r.ctx, payload.ListQuery{})).Jobs[0].LastError, "max_payload")
	})
	// Enough waste for compaction to meet the job.
	for range 100 {
		Must(r.client.Add(r.ctx, client.Spec{ID: "waste", Target: "out", Delay: time.Hour, Payload: make([]byte, 100_000)}))
	}
	out := r.subscribe()
	r.add("small", 0)
	if got := r.next(out).Data; string(got) != "for small" || terms.Load() != 1 {
		t.Errorf("%.20q fired, in term %d", got, terms.Load())
	}
	Must(r.client.Remove(r.ctx, payload.ByID("large")))
	Eventually(r.T, "the rest to be finished", func() bool { return Must(r.client.Stats(r.ctx)).Jobs == 1 })
}

// lineCounter counts the lines of a log that hold some text.
type lineCounter struct {
	text  string
	count *atomic.Int32
}

func (c lineCounter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), c.text) {
		c.count.Add(1)
	}
	return len(line), nil
}
