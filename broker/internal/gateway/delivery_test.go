package gateway_test

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

func respond(msg *nats.Msg, header nats.Header) { Check(msg.RespondMsg(&nats.Msg{Header: header})) }

func fail(msg *nats.Msg, cause string) { respond(msg, nats.Header{"Nats-Service-Error": {cause}}) }

func TestHeldJobsGoOutInOrderWhenASubscriberComes(t *testing.T) {
	r := start(t, service.Config{})
	const jobs = 600
	for i := range jobs {
		Check(r.nc.PublishMsg(r.message("add", "", fmt.Sprint("Sched-Id:", i), "Sched-Target:a.b", "Sched-Attempts:1", fmt.Sprintf("Sched-Delay:%ds", 3-i%3))))
	}
	r.add("late", "a.b", "Sched-Delay:1s", "Sched-Misfire:skip").has()
	r.Jump(3 * time.Second)
	r.get("late").has("state=held")
	r.Jump(1000 * time.Hour)
	r.Restart()
	r.Advance(0)
	r.ask("stats", "").has(fmt.Sprint("held=", jobs), "dead=0")

	in := r.listen("a.*")
	for first := 2; first >= 0; first-- {
		for i := first; i < jobs; i += 3 {
			if got := in.next().Header; got.Get("Sched-Fired-Job") != strconv.Itoa(i) || got.Get("Sched-Fired-Attempt") != "" {
				t.Fatalf("got %v, want the first attempt at job %d", got, i)
			}
		}
	}
	r.await("stats", "", "jobs", "0")
}

func TestAckIsRetriedUntilDeadAndThenOnRequest(t *testing.T) {
	r := start(t, service.Config{})
	var cured atomic.Bool
	in := r.listen("a")
	r.handle("a", func(msg *nats.Msg) {
		if cured.Load() {
			respond(msg, nil)
		} else {
			fail(msg, "no stock")
		}
	})
	r.add("x", "a", "Sched-Delay:0", "Sched-Ack:1m", "Sched-Attempts:3", "Sched-Backoff:10s").has()
	r.Advance(9 * time.Second)
	id := in.arrived("Nats-Msg-Id")
	r.get("x").has("state=retrying", "last_error=no stock", "next="+at(0), "retry_at="+at(10*time.Second))
	r.Restart()
	r.Advance(20 * time.Second)
	Equal(t, "attempts by 29 s", in.arrived("Sched-Fired-Attempt"), "2")
	r.Advance(time.Second)
	Equal(t, "the third attempt's id", in.arrived("Nats-Msg-Id"), id)

	r.Restart()
	r.ask("remove", `{"all":true}`).has("removed=0")
	r.ask("list", `{"state":"dead"}`).has("jobs.*.id=x", "jobs.0.last_error=no stock")
	cured.Store(true)
	r.ask("retry", `{"id":"x","state":"dead"}`).has("changed=1")
	r.Advance(0)
	again := in.next()
	Equal(t, "the retry", again.Header.Get("Nats-Msg-Id")+" "+string(again.Data), id+" x")
	r.ask("stats", "").has("jobs=0", "dead=0")
}

func TestWorkersReplies(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.add("x", "a", "Sched-Delay:0", "Sched-Ack:1m").has()
	respond(in.next().Msg, nats.Header{"Sched-Reply": {"returned"}})
	second := in.next()
	Equal(t, "the attempt after a return", second.Header.Get("Sched-Fired-Attempt"), "")
	respond(second.Msg, nats.Header{"Sched-Reply": {"working"}})
	r.ask("run", `{"id":"x"}`).refused("invalid_state", "under way")
	respond(second.Msg, nats.Header{"sched-reply": {"Dead"}, "nats-service-error": {"no such order"}})
	r.Advance(0)
	r.ask("list", `{"state":"dead"}`).has("jobs.0.last_error=no such order")

	r.add("y", "a", "Sched-Delay:0", "Sched-Ack:1m").has()
	third := in.next()
	r.ask("remove", `{"id":"y"}`).has("removed=1", "in_flight=1")
	fail(third.Msg, "too late")
	r.Advance(time.Hour)
	Equal(t, "retries of a removed job", in.arrived("Sched-Fired-Job"), "")
}

func TestReplyFromJetStreamIsNotAConfirmation(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	stream := r.stream(jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}})
	Must(r.js().Publish(t.Context(), "s", nil))
	consumer := Must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "C"}))
	r.add("x", "a", "Sched-Delay:0", "Sched-Ack:1m").has()
	firing := in.next()
	Check(r.nc.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.S.C", firing.Reply, []byte("1")))
	Eventually(t, "it is delivered", func() bool { return Must(consumer.Info(t.Context())).NumAckPending == 1 })
	fail(firing.Msg, "failed")
	r.await("get", `{"id":"x"}`, "state", "retrying")
}

func TestRunnerKeepsAWindow(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":"work.*","max_in_flight":-1}`).refused("invalid_max_in_flight")
	r.ask("register", `{"target":"work.*","max_in_flight":2}`).has("target=work.*", "ack=30s", "max_in_flight=2")
	r.Restart()
	r.ask("runners", "").has("runners.*.target=work.*")
	for i := range 3 {
		r.add(fmt.Sprint(i), "work.a", "Sched-Delay:0").has()
	}
	r.await("stats", "", "held", "3")
	in := r.listen("work.a")
	first, second := in.next(), in.next()
	r.ask("stats", "").has("jobs=3", "in_flight=2")
	respond(first.Msg, nil)
	respond(in.next().Msg, nil)
	respond(second.Msg, nil)
	r.await("stats", "", "jobs", "0")

	r.ask("unregister", `{"target":"work.*"}`).has()
	r.ask("unregister", `{"target":"work.*"}`).refused("not_found")
	r.ask("runners", "").has("runners=[]")
	r.add("plain", "work.a", "Sched-Delay:0").has()
	r.Advance(0)
	r.ask("stats", "").has("jobs=0")
}

func TestRecurringJobOutlivesItsDeadFirings(t *testing.T) {
	r := start(t, service.Config{})
	r.handle("a", func(msg *nats.Msg) { fail(msg, "broken") })
	r.add("x", "a", "Sched-Period:1s", "Sched-Ack:1m", "Sched-Backoff:1h").has()
	r.Advance(104 * time.Second)
	r.get("x").has("dead_firings=103", "next="+at(104*time.Second))
	r.ask("remove", `{"id":"x"}`).has("removed=1")
	r.ask("list", `{"state":"dead","limit":1}`).has("total=103", "jobs.0.next="+at(time.Second))
}

func stored(t *testing.T, stream jetstream.Stream) uint64 {
	return Must(stream.Info(t.Context())).State.Msgs
}

func TestStreamStoresEachFiringOnce(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":">","max_in_flight":1}`).has()
	stream := r.stream(jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}})
	r.add("x", "s.a", "Sched-Period:1s", "Sched-Repeat:2").has()
	r.Advance(time.Minute)
	r.ask("replay", `{`+between(0, time.Hour)+`}`).has("replayed=3")
	r.Advance(0)
	r.ask("stats", "").has("jobs=0", "dead=0")
	Equal(t, "messages", stored(t, stream), 3)
	Equal(t, "the run", Must(stream.GetMsg(t.Context(), 3)).Header.Get("Sched-Fired-Run"), "3")
	r.add("y", "s.a", "Sched-Delay:1s", "Sched-Ack:1s").refused("invalid_ack", "stream S")
}

func TestAtomicBatchesStoreEachFiringOnceAndInOrder(t *testing.T) {
	r := start(t, service.Config{})
	stream := r.stream(jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, AllowAtomicPublish: true})
	const jobs = 600 // more than one batch
	for i := range jobs {
		r.add(fmt.Sprint(i), "s", "Sched-Delay:1s").has()
	}
	r.Advance(time.Second)
	Equal(t, "messages", stored(t, stream), jobs)
	for i := range jobs {
		Equal(t, "the job", Must(stream.GetMsg(t.Context(), uint64(i+1))).Header.Get("Sched-Fired-Job"), fmt.Sprint(i))
	}
	last := Must(stream.GetMsg(t.Context(), jobs))
	Equal(t, "the batch's end", last.Header.Get("Nats-Batch-Commit"), "1")

	// A batch that holds one firing which the stream has is refused whole.
	for i := range jobs {
		r.add(fmt.Sprint("more", i), "s", "Sched-Delay:0").has()
		if i == 0 {
			r.Advance(0)
			r.ask("standby", "").has()
			r.ask("replay", `{`+between(0, time.Hour)+`,"id":"7"}`).has("replayed=1")
		}
	}
	r.ask("start", "").has()
	r.Advance(0)
	r.ask("stats", "").has("jobs=0", "dead=0")
	Equal(t, "messages", stored(t, stream), 2*jobs)
	for i := range jobs {
		Equal(t, "the job", Must(stream.GetMsg(t.Context(), uint64(jobs+i+1))).Header.Get("Sched-Fired-Job"), fmt.Sprint("more", i))
	}

	again := r.message("add", "", "Sched-Target:s", "Sched-Delay:1h")
	maps.Copy(again.Header, last.Header)
	r.send(again).has("status=created")
}

func TestStreamsRefusalIsRetriedWhateverASubscriberReplies(t *testing.T) {
	r := start(t, service.Config{})
	full := jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}, MaxMsgs: 1, Discard: jetstream.DiscardNew}
	stream := r.stream(full)
	Must(r.js().Publish(t.Context(), "s", nil))
	r.handle("s", func(msg *nats.Msg) { Check(msg.Respond([]byte(`{"stream":"OTHER","seq":1}`))) })
	r.add("x", "s", "Sched-Delay:1s").has()
	r.Advance(time.Second)
	if job := r.get("x").has("state=retrying"); !strings.Contains(job.field("last_error"), "maximum messages") {
		t.Errorf("the error is not the stream's: %s", job.Data)
	}
	Check(stream.Purge(t.Context()))
	r.Advance(time.Second)
	Equal(t, "messages", stored(t, stream), 1)
	r.ask("stats", "").has("jobs=0")
}

func TestDeletedStreamNeverBecomesPlain(t *testing.T) {
	r := start(t, service.Config{})
	cfg := jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}}
	r.stream(cfg)
	Eventually(t, "the stream is known", func() bool {
		return r.add("probe", "s", "Sched-Delay:9d", "Sched-Ack:1s").field("error.code") == "invalid_ack"
	})
	r.add("x", "s", "Sched-Delay:1s").has()
	r.Stop()
	Check(r.js().DeleteStream(t.Context(), "S"))
	r.Restart()
	in := r.listen("s")
	r.Advance(time.Second)
	r.get("x").has("state=retrying")
	Equal(t, "sent to the subscriber", in.arrived("Sched-Fired-Job"), "")
	stream := r.stream(cfg)
	Eventually(t, "the stream has it", func() bool { r.Advance(time.Second); return stored(t, stream) == 1 })
}

func TestStreamCreatedAMomentBefore(t *testing.T) {
	r := start(t, service.Config{})
	for i := range 10 {
		name := fmt.Sprint("s", i)
		// It refuses every firing, so one that is taken for plain would be lost.
		r.stream(jetstream.StreamConfig{Name: name, Subjects: []string{name}, MaxMsgSize: 1})
		r.add(name, name, "Sched-Delay:0").has()
	}
	r.Advance(0)
	r.ask("stats", "").has("jobs=10", "retrying=10")
}
