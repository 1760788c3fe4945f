package client_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func wantApplied(t *testing.T, c *client.Client, set client.Set, want ...string) {
	t.Helper()
	got := Each(Must(c.Apply(t.Context(), set)).Differences, func(d payload.Difference) string {
		return strings.TrimSuffix(fmt.Sprintf("%s %s %s %v", d.Action, d.Kind, d.Name, d.Fields), " []")
	})
	Equal(t, "differences", got, want)
}

func billing() client.Set {
	return client.Set{
		Name:      "billing",
		Calendars: []payload.Calendar{{Name: "bank", Weekdays: []string{"sat-sun"}}},
		Runners:   []client.Runner{{Target: "billing.>", Rate: 5}},
		Jobs:      []client.Spec{{ID: "nightly", Target: "billing.close", Cron: "0 2 * * *", Calendar: "bank"}, inAnHour("once")},
	}
}

func TestApplyChangesOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx, set := b.Client, t.Context(), billing()
	Must(c.Add(ctx, inAnHour("stranger")))
	Must(c.Register(ctx, client.Runner{Target: "mail"}))
	Must(c.SetCalendar(ctx, payload.Calendar{Name: "shop", Weekdays: []string{"SUN"}}))
	all := []string{"added calendar bank", "added runner billing.>", "added job nightly", "added job once"}
	set.DryRun = true
	wantApplied(t, c, set, all...)
	set.DryRun = false
	wantApplied(t, c, set, all...)

	Must(c.Shift(ctx, payload.ByTag(payload.SetTag("billing")), time.Minute))
	Must(c.Pause(ctx, payload.ByID("nightly")))
	before := collect(c.List(ctx, payload.ListQuery{}))
	b.Advance(time.Second)
	b.Restart()
	Equal(t, "again", Must(c.Apply(ctx, set)), payload.Applied{Unchanged: 4, Paused: 1})
	Equal(t, "jobs", collect(c.List(ctx, payload.ListQuery{})), before)

	Must(c.Register(ctx, client.Runner{Target: "billing.>", MaxPerKey: 2}))
	Must(c.Update(ctx, payload.Update{ID: "nightly", Set: client.Spec{Priority: 3}}))
	set.Jobs[1].Paused = true
	wantApplied(t, c, set, "changed runner billing.> [{max_per_key 2 }]", "changed job nightly [{priority 3 }]", "changed job once [{paused  true}]")
	Equal(t, "once", Must(c.Get(ctx, "once")).State, payload.StatePaused)

	wantError(t, errOf(c.Apply(ctx, client.Set{Name: "billing"})), client.ErrInvalid)
	wantError(t, errOf(c.Apply(ctx, client.Set{Name: "billing", Runners: set.Runners})), client.ErrInvalid)
	wantApplied(t, c, client.Set{Name: "billing", AllowEmpty: true}, "removed job nightly [{paused true }]", "removed job once [{paused true }]", "removed calendar bank", "removed runner billing.>")
	Equal(t, "left", []int{Must(c.Stats(ctx)).Jobs, len(Must(c.Runners(ctx))), len(Must(c.Calendars(ctx)))}, []int{1, 1, 1})
}

func TestApplyChecksEverythingFirst(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	Must(c.Apply(ctx, client.Set{Name: "other", Jobs: []client.Spec{inAnHour("theirs")}}))
	for want, bad := range map[string]client.Spec{
		"id is missing":     inAnHour(""),
		"an earlier one":    inAnHour("once"),
		`to set "other"`:    inAnHour("theirs"),
		"never":             {ID: "x", Target: "work", Cron: "0 0 30 2 *"},
		"does not exist":    {ID: "x", Target: "work", Cron: "@daily", Calendar: "absent"},
		"no firing":         {ID: "x", Target: "work", Cron: "0 0 * * SUN", Calendar: "bank"},
		"callback":          {ID: "x", Target: "http://127.0.0.1:1/", Cron: "@daily"},
		"of another set":    {ID: "x", Target: "work", Cron: "@daily", Tags: []string{"set:other"}},
		"apply to add, not": {ID: "x", Target: "work", Cron: "@daily", IfExists: payload.IfExistsKeep},
	} {
		set := billing()
		set.Jobs = append(set.Jobs, bad)
		_, err := c.Apply(ctx, set)
		if refused, ok := errors.AsType[*client.JobError](err); !ok || refused.Index != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want %q at job 2", err, want)
		}
	}
	Equal(t, "stored", []int{Must(c.Stats(ctx)).Jobs, len(Must(c.Runners(ctx))), len(Must(c.Calendars(ctx)))}, []int{1, 0, 0})

	Must(c.Apply(ctx, billing()))
	Must(c.Add(ctx, client.Spec{Target: "work", Cron: "@daily", Calendar: "bank"}))
	wantError(t, errOf(c.Apply(ctx, client.Set{Name: "billing", AllowEmpty: true})), client.ErrConflict)
	wantError(t, errOf(c.Apply(ctx, client.Set{Name: "third", Runners: billing().Runners})), client.ErrConflict)
	Equal(t, "jobs", Must(c.Stats(ctx)).Jobs, 4)
}

func TestApplyDoesNotBringBackAJobThatHasEnded(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx, fired := b.Client, t.Context(), make(chan string, 10)
	Must(c.Subscribe(ctx, "work", func(f client.Firing) { fired <- f.Job }))
	set := client.Set{Name: "launch", Jobs: []client.Spec{
		inAnHour("delay"),
		{ID: "at", Target: "work", At: b.Now().Add(time.Hour)},
		{ID: "limit", Target: "work", Cron: "@hourly", Limit: 1},
		{ID: "until", Target: "work", Period: time.Hour, Until: b.Now().Add(90 * time.Minute)},
	}}
	Must(c.Apply(ctx, set))
	Must(c.Remove(ctx, payload.ByID("delay")))
	wantApplied(t, c, set, "added job delay")
	for _, wait := range []time.Duration{time.Hour, 100 * time.Hour} {
		b.Advance(wait)
		b.Restart()
		wantApplied(t, c, set, "ended job delay", "ended job at", "ended job limit", "ended job until")
	}
	Equal(t, "firings", len(fired), 4)
	set.Jobs[0].Payload = []byte("anew")
	set.Jobs = set.Jobs[:1]
	wantApplied(t, c, set, "added job delay")
}

func TestApplyNeitherHastensNorRepeatsAOneShotJob(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	c, ctx := b.Client, t.Context()
	Must(c.Work(ctx, "work", doNothing, client.WorkerConfig{}))
	set := client.Set{Name: "a", Jobs: []client.Spec{{ID: "j", Target: "work", At: b.Now().Add(3 * time.Hour)}}}
	wantApplied(t, c, set, "added job j")
	Must(c.Shift(ctx, payload.ByID("j"), -2*time.Hour))
	shifted := Must(c.Get(ctx, "j")).Next
	set.Jobs[0].Payload = []byte("new")
	wantApplied(t, c, set, "changed job j [{payload  }]")
	Equal(t, "next", Must(c.Get(ctx, "j")).Next, shifted)
	b.Advance(2 * time.Hour)
	wantApplied(t, c, set, "ended job j")
	set.Jobs[0].At = b.Now().Add(4 * time.Hour)
	wantApplied(t, c, set, "added job j")
}

func TestEditsByHandLeaveItemsInTheirSet(t *testing.T) {
	t.Parallel()
	c, ctx := brokertest.Start(t).Client, t.Context()
	Must(c.Apply(ctx, billing()))
	Must(c.Update(ctx, payload.Update{ID: "once", Set: client.Spec{Tags: []string{"urgent"}}}))
	Must(c.SetCalendar(ctx, payload.Calendar{Name: "bank", Weekdays: []string{"SUN"}}))
	wantApplied(t, c, client.Set{Name: "billing", AllowEmpty: true}, "removed job nightly", "removed job once", "removed calendar bank", "removed runner billing.>")
}

func TestApplyInstancesThatStartTogether(t *testing.T) {
	t.Parallel()
	c := brokertest.Start(t).Client
	var instances sync.WaitGroup
	added := make([]int, 4)
	for i := range added {
		instances.Go(func() { added[i] = Must(c.Apply(t.Context(), billing())).Added })
	}
	instances.Wait()
	Equal(t, "added", slices.Sorted(slices.Values(added)), []int{0, 0, 0, 4})
}

func TestApplyASetOfManyMessages(t *testing.T) {
	t.Parallel()
	c, ctx, set := startWithConfig(t, "max_payload: 65536").Client, t.Context(), billing()
	for i := range 300 {
		set.Jobs = append(set.Jobs, client.Spec{ID: fmt.Sprint("job-", i), Target: "work", Cron: "@daily", Calendar: "bank", Payload: make([]byte, 600)})
	}
	set.Jobs[100].Cron = "0 0 30 2 *"
	_, err := c.Apply(ctx, set)
	if refused, ok := errors.AsType[*client.JobError](err); !ok || refused.Index != 100 || Must(c.Stats(ctx)).Jobs != 0 {
		t.Fatalf("error = %v, want one at job 100, and nothing stored", err)
	}
	set.Jobs[100].Cron = "@daily"
	for _, set.DryRun = range []bool{true, false} {
		applied := Must(c.Apply(ctx, set))
		Equal(t, "added, listed and unchanged", []int{applied.Added, len(applied.Differences), applied.Unchanged}, []int{304, 304, 0})
	}
	set.Jobs, set.Calendars = set.Jobs[2:202], nil
	for i := range set.Jobs {
		set.Jobs[i].Calendar = ""
	}
	applied := Must(c.Apply(ctx, set))
	Equal(t, "changed, removed and unchanged", []int{applied.Changed, applied.Removed, applied.Unchanged}, []int{200, 103, 1})
	Equal(t, "jobs", Must(c.Stats(ctx)).Jobs, 200)
}
