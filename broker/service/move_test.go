package service_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/internal/move"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
)

var patientMove = move.Options{Wait: Patience, Progress: backup.Quiet}

func (r *rig) move(from, to jetstream.JetStream, opts move.Options) error {
	old := r.journalConfig(from)
	return move.Run(r.ctx,
		move.Source{JetStream: from, Journal: Must(journal.OpenExisting(r.ctx, from, old)), Leases: old.Leases},
		move.Destination{JetStream: to, Journal: r.journalConfig(to), Server: "the new side", CheckVacant: func(context.Context) error { return nil }},
		opts)
}

// traffic is a tenant's users and workers. It notes what they were promised, and what was done.
type traffic struct {
	mu      sync.Mutex
	kept    []string // These jobs are due in an hour.
	removed []string
	due     []string
	runs    map[string]int
}

func (tr *traffic) note(list *[]string, id string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	*list = append(*list, id)
}

func (tr *traffic) count(list *[]string) int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return len(*list)
}

// start makes requests of every kind until stop is called. One whose outcome is unknown promises nothing.
func (tr *traffic) start(r *rig) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var users sync.WaitGroup
	repeat := func(prefix string, promises *[]string, request func(client.Spec) error) {
		users.Go(func() {
			pace := time.NewTicker(10 * time.Millisecond)
			defer pace.Stop()
			for i := 0; ctx.Err() == nil; i++ {
				if id := fmt.Sprint(prefix, i); request(client.Spec{ID: id, Target: "later", Delay: time.Hour}) == nil {
					tr.note(promises, id)
				}
				<-pace.C
			}
		})
	}
	add := func(spec client.Spec) error { _, err := r.client.Add(ctx, spec); return err }
	submit := func(spec client.Spec) error { _, err := r.client.Submit(ctx, spec); return err }
	repeat("added", &tr.kept, add)
	repeat("submitted", &tr.kept, submit)
	repeat("due", &tr.due, func(spec client.Spec) error {
		spec.Target, spec.Delay = "work", 5*time.Millisecond
		return add(spec)
	})
	repeat("removed", &tr.removed, func(spec client.Spec) error {
		if err := submit(spec); err != nil {
			return err
		}
		_, err := r.client.Remove(ctx, payload.ByID(spec.ID))
		return err
	})
	Eventually(r.T, "some traffic", func() bool { return tr.count(&tr.due) > 2 && tr.count(&tr.removed) > 0 })
	return func() { cancel(); users.Wait() }
}

// work starts a worker that is never without a firing in hand for long.
func (tr *traffic) work(r *rig) {
	Must(r.client.Work(r.ctx, "work", func(_ context.Context, firing client.Firing) error {
		tr.mu.Lock()
		tr.runs[firing.Job]++
		tr.mu.Unlock()
		<-time.After(20 * time.Millisecond)
		return nil
	}, client.WorkerConfig{Concurrency: 64}))
}

// check comes once the tenant is served and worked on the new side.
func (tr *traffic) check(r *rig) {
	r.Helper()
	var jobs []string
	Eventually(r.T, "the due jobs to be done", func() bool {
		jobs = r.jobsOnceTaken()
		return !slices.ContainsFunc(jobs, func(id string) bool { return strings.HasPrefix(id, "due") })
	})
	history := map[string]int{}
	for firing, err := range r.client.History(r.ctx, payload.HistoryQuery{}) {
		Check(err)
		history[firing.ID]++
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, id := range tr.kept {
		if !slices.Contains(jobs, id) {
			r.Errorf("job %s is lost", id)
		}
	}
	for _, id := range tr.removed {
		if slices.Contains(jobs, id) {
			r.Errorf("job %s is back", id)
		}
	}
	for _, id := range tr.due {
		if tr.runs[id] != 1 || history[id] != 1 {
			r.Errorf("job %s ran %d times, and history has it %d times", id, tr.runs[id], history[id])
		}
	}
}

// checkRefusesAll is for the old side of a move.
func (r *rig) checkRefusesAll() {
	r.Helper()
	for _, op := range []payload.Op{payload.OpSubmit, payload.OpAdd} {
		request := &nats.Msg{Subject: payload.Subject("default", op), Header: nats.Header{"Sched-Target": {"out"}, "Sched-Delay": {"1h"}}}
		if reply, err := r.nc.RequestMsgWithContext(r.ctx, request); !errors.Is(err, nats.ErrNoResponders) {
			r.Errorf("on the old side, %s gave %v, %v", op, reply, err)
		}
	}
}

func (r *rig) awaitMoved(s *service.Service) {
	r.Helper()
	Eventually(r.T, "the instance to see the move", func() bool { return errors.As(s.Status(r.ctx)[0].Fault, new(*journal.MovedError)) })
}

// moveUnderLoad has a fuse kill a move, and runs it again. It returns the error of the first.
func moveUnderLoad(t *testing.T, f *fuse) error {
	oldNode, newNode := startNode(t, "jetstream { STORE }"), startNode(t, "jetstream { STORE }")
	from, to := rigOn(t, oldNode.connect()), rigOn(t, newNode.connect())
	old := from.serve(service.Config{Logger: silent})
	tr := &traffic{runs: map[string]int{}}
	tr.work(from)
	stop := tr.start(from)

	oldOpen, newOpen := oldNode.NumClients(), newNode.NumClients()
	err := from.move(Must(jetstream.New(f.connect(t, from.nc))), Must(jetstream.New(f.connect(t, to.nc))), patientMove)
	if !f.hasBlown() {
		Check(err)
	}
	f.blow()
	oldNode.awaitClosed(oldOpen)
	newNode.awaitClosed(newOpen)
	if errors.Is(err, move.ErrNotMoved) && Must(journal.Stands(to.ctx, to.js, "default")) {
		t.Error("the tenant could be served on both sides")
	}
	to.expireLock()
	Check(from.move(from.js, to.js, patientMove))

	from.awaitMoved(old)
	stop()
	from.checkRefusesAll()
	to.serve(service.Config{Logger: silent})
	tr.work(to)
	tr.check(to)
	return err
}

func TestAMoveThatIsKilledAtAnyStepLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	// The load makes the number of changes vary, so they are counted from each phase's beginning.
	phases := []struct {
		name, begins string
		steps        int
		leaves       error // A kill at the first step leaves this, unless it is nil.
	}{
		{"copying", "", 12, move.ErrNotMoved},
		{"draining", "Natsched-Move: drain", 4, nil},
		{"sealing", `moved {"server"`, 7, move.ErrUnfinished},
	}
	// A run spends most of its time waiting for leases, so they overlap.
	var runs errgroup.Group
	runs.SetLimit(6)
	for _, phase := range phases {
		for step := 1; step <= phase.steps; step++ {
			runs.Go(func() error {
				t.Run(fmt.Sprint(phase.name, " ", step), func(t *testing.T) {
					if err := moveUnderLoad(t, &fuse{after: phase.begins, changes: step}); step == 1 && phase.leaves != nil && !errors.Is(err, phase.leaves) {
						t.Errorf("the move gave %v", err)
					}
				})
				return nil
			})
		}
	}
	Check(runs.Wait())
}

func TestAMoveToAClusterStopsEveryInstanceAndGoesNowhereElse(t *testing.T) {
	t.Parallel()
	from, to := newRig(t), rigOn(t, startCluster(t, 0))
	instances := []*service.Service{from.serve(service.Config{}), from.serve(service.Config{})}
	Eventually(t, "the cluster", func() bool {
		ctx, cancel := context.WithTimeout(to.ctx, time.Second)
		defer cancel()
		_, err := journal.LeaseBucket(ctx, to.js, nil, 0)
		return err == nil
	})
	tr := &traffic{runs: map[string]int{}}
	tr.work(from)
	stop := tr.start(from)
	Check(from.move(from.js, to.js, patientMove))
	for _, s := range instances {
		from.awaitMoved(s)
		Equal(t, "the state of an instance, which may hold the old server", s.State(), service.StateStarted)
	}
	stop()
	if _, err := service.Open(from.ctx, from.nc, service.Config{Logger: silent}); !errors.As(err, new(*journal.MovedError)) {
		t.Errorf("starting on the old side gave %v", err)
	}
	from.checkRefusesAll()
	if err := from.move(from.js, newRig(t).js, patientMove); !strings.Contains(fmt.Sprint(err), "already moved to the new side") {
		t.Errorf("a move to a third place gave %v", err)
	}

	to.serve(service.Config{})
	tr.work(to)
	Check(from.move(from.js, to.js, patientMove))
	tr.check(to)
	for _, name := range []string{"KV_" + journal.Bucket("default"), service.IntakeStream("default")} {
		Equal(t, "the replicas of "+name, Must(to.js.Stream(to.ctx, name)).CachedInfo().Config.Replicas, 3)
	}
}

func TestAMoveAcrossALeafLinkNeedsNoClientToReconnect(t *testing.T) {
	t.Parallel()
	hub, leaf := startLeaf(t, ownJetStream)
	r := rigOn(t, leaf.connect())
	old := r.serve(service.Config{})
	tr := &traffic{runs: map[string]int{}}
	tr.work(r)
	stop := tr.start(r)
	Check(r.move(r.js, Must(jsapi.New(r.nc, "hub")), patientMove))
	rigOn(t, hub.connect()).serve(service.Config{})
	before := tr.count(&tr.due)
	Eventually(t, "adds to be taken on the hub", func() bool { return tr.count(&tr.due) > before+5 })
	stop()
	r.awaitMoved(old)
	tr.check(r)
}

func TestAMoveWaitsForAFiringUnlessItIsForced(t *testing.T) {
	t.Parallel()
	from, to := newRig(t), newRig(t)
	from.serve(service.Config{})
	out := from.subscribe()
	Must(from.client.Add(from.ctx, client.Spec{ID: "slow", Target: "out", Immediate: true, Ack: time.Hour}))
	first := from.next(out)

	hasty := move.Options{Progress: backup.Quiet}
	if err := from.move(from.js, to.js, hasty); !errors.Is(err, move.ErrBusy) || !errors.Is(err, move.ErrNotMoved) {
		t.Fatalf("the move gave %v", err)
	}
	from.add("next", 0)
	Equal(t, "what fires once the move has given up", string(from.next(out).Data), "for next")

	hasty.Force = true
	Check(from.move(from.js, to.js, hasty))
	out = to.subscribe()
	to.serve(service.Config{})
	again := to.next(out)
	Check(again.Respond(nil))
	Equal(t, "the firing's id", again.Header.Get(payload.HeaderMsgID), first.Header.Get(payload.HeaderMsgID))
}

func TestAMoveThatCannotSucceedLeavesTheTenantServed(t *testing.T) {
	t.Parallel()
	from := newRig(t)
	from.serve(service.Config{})
	for i := range 4 {
		Must(from.client.Add(from.ctx, client.Spec{ID: fmt.Sprint(i), Target: "out", Delay: time.Hour, Payload: make([]byte, 500_000)}))
	}
	for cause, to := range map[string]*rig{
		"JetStream that it is in": from,
		"raise its max_payload":   rigOn(t, startNode(t, "jetstream { STORE }\nmax_payload: 128KB").connect()),
		"the store is full":       rigOn(t, startNode(t, limited("max_bytes_required: true, disk_max_stream_bytes: 1MB")).connect()),
	} {
		if err := from.move(from.js, to.js, patientMove); !errors.Is(err, move.ErrNotMoved) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	Equal(t, "the jobs", from.jobsOnceTaken(), []string{"0", "1", "2", "3"})
}
