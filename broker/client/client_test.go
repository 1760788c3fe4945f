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
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

func TestLifeOfAJob(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx, start := b.Client, t.Context(), b.Now()
	events, firings := make(chan client.Event, 10), make(chan client.Firing, 10)
	Must(c.Listen(ctx, func(e client.Event) { events <- e }, "Scheduled", payload.EventRemoved))
	Must(c.Subscribe(ctx, "work", func(f client.Firing) { firings <- f }))

	spec := client.Spec{ID: "größe 7", Target: "work", Period: time.Hour, Headers: client.Header{"Trace": {"a", "b"}}}
	for i := range 256 {
		spec.Payload = append(spec.Payload, byte(i))
	}
	added := Must(c.Add(ctx, spec))
	Equal(t, "status", added.Status, payload.StatusCreated)
	Equal(t, "next", added.Next.Sub(start), time.Hour)
	Equal(t, "declared again", Must(c.Add(ctx, spec)).Status, payload.StatusUnchanged)
	spec.IfExists = payload.IfExistsFail
	wantError(t, errOf(c.Add(ctx, spec)), client.ErrExists)
	Equal(t, "payload", string(Must(c.Get(ctx, spec.ID)).Payload), string(spec.Payload))

	b.Advance(time.Hour)
	got := receive(t, firings)
	want := client.Firing{
		ID: got.ID, Job: spec.ID, Subject: "work", Due: start.Add(time.Hour), Run: 1, Attempt: 1, Zone: time.UTC, Ack: payload.DefaultAck, Header: spec.Headers, Payload: spec.Payload,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("firing = %+v, want %+v", got, want)
	}

	byID := payload.ByID(spec.ID)
	Equal(t, "paused", Must(c.Pause(ctx, byID)), 1)
	Must(c.Run(ctx, spec.ID))
	Equal(t, "run", receive(t, firings).Run, 2)
	b.Advance(0)
	Equal(t, "resumed", Must(c.Resume(ctx, byID)), 1)
	updated := Must(c.Update(ctx, payload.Update{ID: spec.ID, Set: client.Spec{Period: time.Minute}}))
	Equal(t, "period", updated.Period, time.Minute)

	Equal(t, "history", len(collect(c.History(ctx, payload.HistoryQuery{Paging: payload.Paging{Limit: 1}}))), 2)
	Equal(t, "replayed", Must(c.Replay(ctx, payload.ReplayQuery{From: payload.TimeOf(start), To: payload.TimeOf(b.Now())})), 2)
	if ids := []string{receive(t, firings).ID, receive(t, firings).ID}; !slices.Contains(ids, got.ID) {
		t.Errorf("replayed %q, without %q", ids, got.ID)
	}
	b.Advance(0)

	Equal(t, "count", Must(c.Count(ctx, payload.All())), 1)
	Equal(t, "removed", Must(c.Remove(ctx, byID)).Removed, 1)
	wantError(t, errOf(c.Get(ctx, spec.ID)), client.ErrNotFound)
	wantError(t, errOf(c.Remove(ctx, payload.Selection{})), client.ErrInvalid)
	Equal(t, "first event", receive(t, events).Kind, payload.EventScheduled)
	Equal(t, "second event", receive(t, events).Kind, payload.EventRemoved)
}

func TestTenantOperations(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, brokertest.WithService(service.Config{Tenants: []service.Tenant{{Name: "shop"}, {Name: "shop2"}}}))
	c, other, ctx := b.ClientFor("shop"), b.ClientFor("shop2"), t.Context()
	Must(c.Add(ctx, client.Spec{Target: "shop.a", Delay: 90 * time.Second}))
	Must(other.Add(ctx, client.Spec{Target: "shop2.a", Delay: time.Hour}))
	wantError(t, errOf(c.Add(ctx, client.Spec{Target: "shop2.a", Delay: time.Hour})), client.ErrForbidden)
	wantError(t, errOf(b.ClientFor("shop3").Stats(ctx)), client.ErrNotServed)

	if counts := Must(c.Timeline(ctx, payload.TimelineQuery{Count: 3})).Counts; !slices.Equal(counts, []int{0, 1, 0}) {
		t.Errorf("timeline = %v", counts)
	}
	Equal(t, "previewed", len(Must(c.Preview(ctx, payload.PreviewQuery{Spec: client.Spec{Cron: "@daily"}, Count: 3})).Next), 3)
	Equal(t, "standby", Must(c.Standby(ctx)).State, payload.ModeStandby)
	Equal(t, "start", Must(c.Start(ctx)).State, payload.ModeStarted)
	Must(c.Register(ctx, payload.Runner{Target: "shop.>", Rate: 5}))
	Equal(t, "unregistered rate", Must(c.Unregister(ctx, "shop.>")).Rate, 5)
	Equal(t, "runners", len(Must(c.Runners(ctx))), 0)
	Equal(t, "removed", Must(c.Remove(ctx, payload.All())).Removed, 1)
	Equal(t, "the other's jobs", Must(other.Stats(ctx)).Jobs, 1)
}

func TestBatchAndList(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	var specs []client.Spec
	for i := range 25 {
		specs = append(specs, client.Spec{ID: fmt.Sprint(i), Target: "work", Delay: time.Duration(i+1) * time.Minute})
	}
	for _, bad := range []client.Spec{
		{Delay: time.Hour},
		{Target: "work", Cron: "0 0 30 2 *"},
	} {
		_, err := c.Batch(ctx, append(slices.Clone(specs), bad))
		wantError(t, err, client.ErrInvalid)
		if refused, ok := errors.AsType[*client.JobError](err); !ok || refused.Index != len(specs) {
			t.Errorf("%v does not point at the last job", err)
		}
	}
	Equal(t, "jobs after refusals", Must(c.Stats(ctx)).Jobs, 0)

	specs[0].RequestID = "once"
	Equal(t, "status", Must(c.Batch(ctx, specs))[24].Status, payload.StatusCreated)
	Equal(t, "status when repeated", Must(c.Batch(ctx, specs))[24].Status, payload.StatusDuplicate)
	jobs := c.List(ctx, payload.ListQuery{Paging: payload.Paging{Limit: 10}})
	for first, err := range jobs {
		Equal(t, "first job", Must(first, err).ID, "0")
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
	Must(from.Client.Add(ctx, large))
	Equal(t, "large payload", bytes.Equal(Must(from.Client.Get(ctx, "large")).Payload, large.Payload), true)
	for i := range 100 {
		spec := inAnHour(fmt.Sprint(i))
		spec.Payload = bytes.Repeat([]byte{byte(i)}, 15_000)
		Must(from.Client.Add(ctx, spec))
	}
	jobs := collect(from.Client.Export(ctx))
	Equal(t, "exported", len(jobs), 101)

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
	Equal(t, "jobs after refusals and a dry run", Must(to.Stats(ctx)).Jobs, 0)

	Equal(t, "imported", Must(to.Import(ctx, jobs)), len(jobs))
	for _, want := range jobs {
		if got := Must(to.Get(ctx, want.ID)); !bytes.Equal(got.Payload, want.Payload) || !got.Next.Equal(want.Next.Time) {
			t.Errorf("job %s changed on the way", want.ID)
		}
	}
	Equal(t, "large payload", bytes.Equal(Must(to.Get(ctx, "large")).Payload, large.Payload), true)
}

func TestSubmitWorksWhileNoSchedulerRuns(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.Stop()
	spec := inAnHour("")
	spec.RequestID = "once"
	first := Must(b.Client.Submit(t.Context(), spec))
	Equal(t, "repeated", Must(b.Client.Submit(t.Context(), spec)), client.Submitted{Sequence: first.Sequence, Duplicate: true})
	b.Restart()
	Eventually(t, "the submission is a job", func() bool { return errOf(b.Client.Get(t.Context(), first.ID)) == nil })
}

func TestPipelineReportsEachJob(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	statuses := map[payload.Status]int{}
	var refused []string
	p := Must(c.Pipeline(client.PipelineConfig{OnResult: func(spec client.Spec, added client.Added, err error) {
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
	Equal(t, "created", statuses[payload.StatusCreated], 100)
	Equal(t, "replaced", statuses[payload.StatusReplaced], 100)
	Equal(t, "refused", strings.Join(refused, ","), "bad")
	Equal(t, "payload", Must(c.Get(ctx, "7")).Payload[0], 107)
}

func TestLostRepliesMakeOneJobEach(t *testing.T) {
	t.Parallel()
	b, ctx := brokertest.Start(t), t.Context()
	// The relay passes requests on to the scheduler, and loses the first reply to each.
	seen := map[string]bool{}
	Must(b.Conn.Subscribe("sched.relay.*", func(msg *nats.Msg) {
		subject, id := strings.Replace(msg.Subject, "relay", "default", 1), msg.Header.Get(payload.HeaderMsgID)
		reply := Must(b.Conn.RequestMsg(&nats.Msg{Subject: subject, Header: msg.Header, Data: msg.Data}, Patience))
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
		func() client.Added { return Must(c.Add(ctx, inAnHour(""))) },
		func() client.Added { return Must(c.Add(ctx, exclusive)) },
		func() client.Added { return Must(addPipelined(ctx, c, inAnHour(""))) },
		func() client.Added { return Must(c.Batch(ctx, []client.Spec{inAnHour(""), inAnHour("")}))[1] },
	} {
		adding.Go(func() {
			added := add()
			Equal(t, "status", added.Status, payload.StatusCreated)
			Equal(t, "next", added.Next, Must(b.Client.Get(ctx, added.ID)).Next)
		})
	}
	submitted := Must(c.Submit(ctx, inAnHour("")))
	Equal(t, "submitted", submitted, client.Submitted{ID: submitted.ID, Sequence: 1})
	adding.Wait()
	Eventually(t, "the submission is a job", func() bool { return errOf(b.Client.Get(ctx, submitted.ID)) == nil })
	Equal(t, "jobs", Must(b.Client.Stats(ctx)).Jobs, 6)
}

func TestAddsRideThroughRestartsWithNoDuplicate(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx := b.Client, t.Context()
	p := Must(c.Pipeline(client.PipelineConfig{MaxInFlight: 64}))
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
				default:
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
		before := Must(c.Stats(ctx)).Jobs
		Eventually(t, "more jobs are added", func() bool { return Must(c.Stats(ctx)).Jobs > before+100 })
		b.Stop()
		if round == 0 {
			// The adds must outlast the time for which a new client waits for a tenant.
			for range 2 {
				wantError(t, errOf(quietClient(b.Conn).Stats(ctx)), client.ErrNotServed)
			}
		}
		b.Restart()
	}
	close(stop)
	adding.Wait()
	wantError(t, p.Wait(ctx), nil)
	Equal(t, "jobs", Must(c.Stats(ctx)).Jobs, counts[0]+counts[1])
}
