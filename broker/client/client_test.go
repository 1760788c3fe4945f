package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

func TestLifeOfAJob(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx, start := b.Client, t.Context(), b.Now()
	events, firings := make(chan client.Event, 10), make(chan client.Firing, 10)
	must(c.Listen(ctx, func(e client.Event) { events <- e }, "Scheduled", payload.EventRemoved))
	must(c.Subscribe(ctx, "work", func(f client.Firing) { firings <- f }))

	spec := client.Spec{ID: "größe 7", Target: "work", Period: time.Hour, Headers: client.Header{"Trace": {"a", "b"}}}
	for i := range 256 {
		spec.Payload = append(spec.Payload, byte(i))
	}
	added := must(c.Add(ctx, spec))
	equal(t, "status", added.Status, payload.StatusCreated)
	equal(t, "next", added.Next.Sub(start), time.Hour)
	equal(t, "declared again", must(c.Add(ctx, spec)).Status, payload.StatusUnchanged)
	spec.IfExists = payload.IfExistsFail
	wantError(t, errOf(c.Add(ctx, spec)), client.ErrExists)
	equal(t, "payload", string(must(c.Get(ctx, spec.ID)).Payload), string(spec.Payload))

	b.Advance(time.Hour)
	got := receive(t, firings)
	want := client.Firing{
		ID: got.ID, Job: spec.ID, Subject: "work", Due: start.Add(time.Hour), Run: 1, Attempt: 1, Header: spec.Headers, Payload: spec.Payload,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("firing = %+v, want %+v", got, want)
	}

	byID := payload.ByID(spec.ID)
	equal(t, "paused", must(c.Pause(ctx, byID)), 1)
	must(c.Run(ctx, spec.ID))
	equal(t, "run", receive(t, firings).Run, 2)
	b.Advance(0)
	equal(t, "resumed", must(c.Resume(ctx, byID)), 1)
	updated := must(c.Update(ctx, payload.Update{ID: spec.ID, Set: client.Spec{Period: time.Minute}}))
	equal(t, "period", updated.Period, time.Minute)

	equal(t, "history", len(collect(c.History(ctx, payload.HistoryQuery{Paging: payload.Paging{Limit: 1}}))), 2)
	equal(t, "replayed", must(c.Replay(ctx, payload.ReplayQuery{From: payload.TimeOf(start), To: payload.TimeOf(b.Now())})), 2)
	if ids := []string{receive(t, firings).ID, receive(t, firings).ID}; !slices.Contains(ids, got.ID) {
		t.Errorf("replayed %q, without %q", ids, got.ID)
	}
	b.Advance(0)

	equal(t, "count", must(c.Count(ctx, payload.All())), 1)
	equal(t, "removed", must(c.Remove(ctx, byID)).Removed, 1)
	wantError(t, errOf(c.Get(ctx, spec.ID)), client.ErrNotFound)
	wantError(t, errOf(c.Remove(ctx, payload.Selection{})), client.ErrInvalid)
	equal(t, "first event", receive(t, events).Kind, payload.EventScheduled)
	equal(t, "second event", receive(t, events).Kind, payload.EventRemoved)
}

func TestTenantOperations(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.WithService(service.Config{Tenants: []service.Tenant{{Name: "shop"}, {Name: "shop2"}}}))
	c, other, ctx := b.ClientFor("shop"), b.ClientFor("shop2"), t.Context()
	must(c.Add(ctx, client.Spec{Target: "shop.a", Delay: 90 * time.Second}))
	must(other.Add(ctx, client.Spec{Target: "shop2.a", Delay: time.Hour}))
	wantError(t, errOf(c.Add(ctx, client.Spec{Target: "shop2.a", Delay: time.Hour})), client.ErrForbidden)
	wantError(t, errOf(b.ClientFor("shop3").Stats(ctx)), client.ErrNotServed)

	if counts := must(c.Timeline(ctx, payload.TimelineQuery{Count: 3})).Counts; !slices.Equal(counts, []int{0, 1, 0}) {
		t.Errorf("timeline = %v", counts)
	}
	equal(t, "previewed", len(must(c.Preview(ctx, payload.PreviewQuery{Spec: client.Spec{Cron: "@daily"}, Count: 3})).Next), 3)
	equal(t, "standby", must(c.Standby(ctx)).State, payload.ModeStandby)
	equal(t, "start", must(c.Start(ctx)).State, payload.ModeStarted)
	must(c.Register(ctx, payload.Runner{Target: "shop.>", Rate: 5}))
	equal(t, "unregistered rate", must(c.Unregister(ctx, "shop.>")).Rate, 5)
	equal(t, "runners", len(must(c.Runners(ctx))), 0)
	equal(t, "removed", must(c.Remove(ctx, payload.All())).Removed, 1)
	equal(t, "the other's jobs", must(other.Stats(ctx)).Jobs, 1)
}

func TestBatchAndList(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	var specs []client.Spec
	for i := range 25 {
		specs = append(specs, client.Spec{ID: fmt.Sprint(i), Target: "work", Delay: time.Duration(i+1) * time.Minute})
	}
	for _, bad := range []client.Spec{
		{Target: "work"},
		{Target: "work", Cron: "0 0 30 2 *"},
		{Target: "work", Immediate: true, Headers: client.Header{"Raw": {"\xff"}}},
	} {
		_, err := c.Batch(ctx, append(slices.Clone(specs), bad))
		wantError(t, err, client.ErrInvalid)
		if refused, ok := errors.AsType[*client.JobError](err); !ok || refused.Index != len(specs) {
			t.Errorf("%v does not point at the last job", err)
		}
	}
	equal(t, "jobs after refusals", must(c.Stats(ctx)).Jobs, 0)

	specs[0].RequestID = "once"
	equal(t, "status", must(c.Batch(ctx, specs))[24].Status, payload.StatusCreated)
	equal(t, "status when repeated", must(c.Batch(ctx, specs))[24].Status, payload.StatusDuplicate)
	jobs := c.List(ctx, payload.ListQuery{Paging: payload.Paging{Limit: 10}})
	for first, err := range jobs {
		equal(t, "first job", must(first, err).ID, "0")
		break
	}
	if got := collect(jobs); !slices.EqualFunc(got, specs, func(job client.Job, spec client.Spec) bool { return job.ID == spec.ID }) {
		t.Errorf("listed %v", got)
	}
}

func TestExportAndImportMoveJobsOfEverySize(t *testing.T) {
	t.Parallel()
	from, ctx := brokertest.Start(t), t.Context()
	to := brokertest.Start(t, brokertest.StartingAt(from.Now())).Client
	large := inAnHour("large")
	large.Payload = bytes.Repeat([]byte{0xfe}, int(from.Conn.MaxPayload())*9/10)
	must(from.Client.Add(ctx, large))
	equal(t, "large payload", bytes.Equal(must(from.Client.Get(ctx, "large")).Payload, large.Payload), true)
	for i := range 100 {
		spec := inAnHour(fmt.Sprint(i))
		spec.Payload = bytes.Repeat([]byte{byte(i)}, 15_000)
		must(from.Client.Add(ctx, spec))
	}
	jobs := collect(from.Client.Export(ctx))
	equal(t, "exported", len(jobs), 101)

	for _, bad := range []client.Spec{
		{Target: "work", Cron: "not cron"},
		{Target: "work", Delay: time.Hour, Payload: make([]byte, from.Conn.MaxPayload())},
	} {
		stored, err := to.Import(ctx, slices.Insert(slices.Clone(jobs), 90, payload.Exported{Spec: bad}))
		if refused, ok := errors.AsType[*client.JobError](err); !ok || refused.Index != 90 || stored != 0 || strings.Count(err.Error(), "jobs[") != 1 {
			t.Errorf("stored %d: %v; want job 90 refused", stored, err)
		}
	}
	inOneMessage := []payload.Exported{{Spec: inAnHour("good")}, {Spec: client.Spec{Target: "work", Cron: "not cron"}}}
	_, err := to.Import(ctx, inOneMessage)
	if refused, ok := errors.AsType[*client.JobError](err); !ok || refused.Index != 1 {
		t.Errorf("got %v, want job 1 refused", err)
	}
	wantError(t, to.CheckImport(ctx, jobs), nil)
	equal(t, "jobs after refusals and a dry run", must(to.Stats(ctx)).Jobs, 0)

	equal(t, "imported", must(to.Import(ctx, jobs)), len(jobs))
	for _, want := range jobs {
		if got := must(to.Get(ctx, want.ID)); !bytes.Equal(got.Payload, want.Payload) || !got.Next.Equal(want.Next.Time) {
			t.Errorf("job %s changed on the way", want.ID)
		}
	}
	equal(t, "large payload", bytes.Equal(must(to.Get(ctx, "large")).Payload, large.Payload), true)
}

func TestSubmitWorksWhileNoSchedulerRuns(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Stop()
	spec := inAnHour("")
	spec.RequestID = "once"
	first := must(b.Client.Submit(t.Context(), spec))
	equal(t, "repeated", must(b.Client.Submit(t.Context(), spec)), client.Submitted{Sequence: first.Sequence, Duplicate: true})
	b.Restart()
	eventually(t, "the submission is a job", func() bool { return errOf(b.Client.Get(t.Context(), first.ID)) == nil })
}

func TestPipelineReportsEachJob(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	statuses := map[payload.Status]int{}
	var refused []string
	p := must(c.Pipeline(client.PipelineConfig{OnResult: func(spec client.Spec, added client.Added, err error) {
		if statuses[added.Status]++; err != nil {
			refused = append(refused, spec.ID)
		}
	}}))
	defer p.Close()
	buffer := make([]byte, 1)
	for i := range 200 {
		spec := inAnHour(fmt.Sprint(i % 100))
		buffer[0], spec.Payload = byte(i), buffer
		wantError(t, p.Add(ctx, spec), nil)
	}
	wantError(t, p.Wait(ctx), nil)
	wantError(t, p.Add(ctx, client.Spec{ID: "bad", Target: "work", Cron: "61 * * * *"}), nil)
	wantError(t, p.Wait(ctx), client.ErrInvalid)
	equal(t, "created", statuses[payload.StatusCreated], 100)
	equal(t, "replaced", statuses[payload.StatusReplaced], 100)
	equal(t, "refused", strings.Join(refused, ","), "bad")
	equal(t, "payload", must(c.Get(ctx, "7")).Payload[0], 107)
}

func TestLostRepliesMakeOneJobEach(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	// The relay passes requests on to the scheduler, and loses the first reply to each.
	seen := map[string]bool{}
	must(b.Conn.Subscribe("sched.relay.*", func(msg *nats.Msg) {
		subject, id := strings.Replace(msg.Subject, "relay", "default", 1), msg.Header.Get(payload.HeaderMsgID)
		reply := must(b.Conn.RequestMsg(&nats.Msg{Subject: subject, Header: msg.Header, Data: msg.Data}, patience))
		if seen[id] {
			_ = msg.RespondMsg(reply)
		}
		seen[id] = true
	}))
	c := b.ClientFor("relay")
	exclusive := inAnHour("exclusive")
	exclusive.IfExists = payload.IfExistsFail
	var adding sync.WaitGroup
	for _, add := range []func() client.Added{
		func() client.Added { return must(c.Add(ctx, inAnHour(""))) },
		func() client.Added { return must(c.Add(ctx, exclusive)) },
		func() client.Added { return must(addPipelined(ctx, c, inAnHour(""))) },
		func() client.Added { return must(c.Batch(ctx, []client.Spec{inAnHour(""), inAnHour("")}))[1] },
	} {
		adding.Go(func() {
			added := add()
			equal(t, "status", added.Status, payload.StatusCreated)
			equal(t, "next", added.Next, must(b.Client.Get(ctx, added.ID)).Next)
		})
	}
	submitted := must(c.Submit(ctx, inAnHour("")))
	equal(t, "submitted", submitted, client.Submitted{ID: submitted.ID, Sequence: 1})
	adding.Wait()
	eventually(t, "the submission is a job", func() bool { return errOf(b.Client.Get(ctx, submitted.ID)) == nil })
	equal(t, "jobs", must(b.Client.Stats(ctx)).Jobs, 6)
}

func TestAddsRideThroughRestartsWithNoDuplicate(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx := b.Client, t.Context()
	p := must(c.Pipeline(client.PipelineConfig{MaxInFlight: 64}))
	defer p.Close()
	stop := make(chan struct{})
	var adding sync.WaitGroup
	var counts [2]int
	for i, add := range []func() error{
		func() error { return errOf(c.Add(ctx, inAnHour(""))) },
		func() error { return p.Add(ctx, inAnHour("")) },
	} {
		adding.Go(func() {
			for {
				select {
				case <-stop:
					return
				case <-time.After(100 * time.Microsecond):
				}
				if err := add(); err != nil {
					t.Error(err)
					return
				}
				counts[i]++
			}
		})
	}
	for round := range 3 {
		before := must(c.Stats(ctx)).Jobs
		eventually(t, "more jobs are added", func() bool { return must(c.Stats(ctx)).Jobs > before+100 })
		b.Stop()
		if round == 0 {
			time.Sleep(2 * time.Second) // longer than a client waits for a tenant that it has never seen
		}
		b.Restart()
	}
	close(stop)
	adding.Wait()
	wantError(t, p.Wait(ctx), nil)
	equal(t, "jobs", must(c.Stats(ctx)).Jobs, counts[0]+counts[1])
}
