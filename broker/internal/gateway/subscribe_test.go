package gateway_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// addDue adds jobs that are due together. The target is a format that takes a job's number.
func (u user) addDue(count int, target string) {
	jobs := make([]string, count)
	for i := range jobs {
		jobs[i] = fmt.Sprintf(`{"id":"%[1]d","target":"`+target+`","delay":"0"}`, i)
	}
	u.ask("batch", `{"jobs":[`+strings.Join(jobs, ",")+`]}`).has()
}

func TestSubscribeOnAWildcardLosesNothingInACrash(t *testing.T) {
	r := start(t, service.Config{})
	nc, stuck := Must(nats.Connect(r.URL())), make(chan struct{})
	defer close(stuck)
	Must(Must(client.New(nc, "default")).Subscribe(t.Context(), "orders.>", func(client.Firing) { <-stuck }))
	r.ask("runners", "").has("runners.*.target=orders.>", "runners.0.ack=30s")
	r.ask("register", `{"target":"orders.>","ack":"1s"}`).has()
	r.addDue(20, "orders.%[1]d")
	r.await("stats", "", "in_flight", "20")
	nc.Close()

	var handled atomic.Int64
	Must(r.Client.Subscribe(t.Context(), "orders.>", func(client.Firing) { handled.Add(1) }))
	r.ask("runners", "").has("runners.*.ack=1s")
	r.Advance(time.Minute)
	Equal(t, "handled", handled.Load(), 20)
	r.ask("stats", "").has("confirmed=20", "unconfirmed=0")
}

func TestSubscribeLosesNothingInABurst(t *testing.T) {
	r := start(t, service.Config{})
	const jobs = 5000
	var handled atomic.Int64
	proceed := make(chan struct{})
	Must(r.Client.Subscribe(t.Context(), "a", func(client.Firing) {
		<-proceed
		handled.Add(1)
	}))
	r.addDue(jobs, "a")
	r.await("stats", "", "in_flight", "256")
	close(proceed)
	r.await("stats", "", "confirmed", fmt.Sprint(jobs))
	Equal(t, "handled", handled.Load(), jobs)
}

func TestSubscribeKeepsItsBacklogAliveAndDrainsIt(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":"a","ack":"500ms"}`).has()
	replies, proceed := r.listen("_INBOX.confirm.default.*.*"), make(chan struct{})
	sub := Must(r.Client.Subscribe(t.Context(), "a", func(client.Firing) { <-proceed }))
	r.addDue(3, "a")
	// Six signs of life for one firing span more than its time to confirm.
	for signs := map[string]int{}; len(signs) < 3 || slices.Min(slices.Collect(maps.Values(signs))) < 6; {
		if msg := replies.next(); msg.Header.Get(payload.HeaderReply) == payload.ReplyWorking {
			signs[msg.Subject]++
		}
	}
	closed := sub.StatusChanged(nats.SubscriptionClosed)
	Check(sub.Drain())
	close(proceed)
	<-closed
	r.await("history", "", "firings.*.attempts", "1 1 1")
}

func TestSubscribeGetsAHeldJobThatAPassingSubscriberTook(t *testing.T) {
	r := start(t, service.Config{})
	r.add("x", "a", "Sched-Delay:0").has()
	r.Advance(0)
	passer := r.listen("a")
	passer.next()
	r.await("stats", "", "unconfirmed", "1")
	Check(passer.Unsubscribe())
	var got atomic.Value
	Must(r.Client.Subscribe(t.Context(), "a", func(f client.Firing) { got.Store(f.Job) }))
	Eventually(t, "the job arrives", func() bool { return got.Load() == "x" })
}

func TestSubscribeRegistersOnceASchedulerIsUp(t *testing.T) {
	r := start(t, service.Config{})
	r.Stop()
	Must(r.Client.Subscribe(t.Context(), "a.*", func(client.Firing) {}))
	r.Restart()
	r.await("runners", "", "runners.*.target", "a.*")
}

func TestSubscribeWorksWithoutPermissions(t *testing.T) {
	for denied, confirmed := range map[string]string{"sched.>": "true", "_INBOX.>": "false"} {
		t.Run(denied, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, `authorization { users: [{user: admin, password: p}, {user: app, password: p, permissions: {publish: {deny: ["`+denied+`"]}}}] }`)
			admin := s.dial("default", nats.UserInfo("admin", "p"))
			Must(s.tryServing(admin.nc, service.Config{}))
			var handled atomic.Int64
			app := Must(client.New(s.dial("default", nats.UserInfo("app", "p")).nc, "default", client.WithLogger(s.logger)))
			Must(app.Subscribe(t.Context(), "a", func(client.Firing) { handled.Add(1) }))
			admin.ask("runners", "").has("runners.#=0")
			admin.addDue(1, "a")
			admin.await("history", "", "firings.*.confirmed", confirmed)
			Eventually(t, "the handler runs once", func() bool { return handled.Load() == 1 })
			Equal(t, "warnings", strings.Count(s.log.String(), "no runner could be registered"), 1)
		})
	}
}
