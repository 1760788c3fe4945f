package gateway_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

// startOn is start on a server with a configuration.
func startOn(t *testing.T, natsConfig string) *rig {
	file := filepath.Join(t.TempDir(), "nats.conf")
	Check(os.WriteFile(file, []byte(natsConfig), 0o600))
	return start(t, service.Config{}, brokertest.WithNATSConfig(file))
}

const wholeHistory = `"from":"2029-01-01T00:00:00Z","to":"2031-01-01T00:00:00Z"`

func answerWith(msg *nats.Msg, answer string) {
	reply := nats.NewMsg(msg.Reply)
	if name, value, isHeader := strings.Cut(answer, ": "); isHeader {
		reply.Header.Set(name, value)
	} else {
		reply.Data = []byte(answer)
	}
	Check(msg.RespondMsg(reply))
}

func TestEveryReplyIsJudged(t *testing.T) {
	for answer, want := range map[string]string{
		"Nats-Service-Error: broken": "retrying", "nats-service-error-code: 500": "retrying", "-NAK": "retrying", `-NAK {"delay":5}`: "retrying",
		`{"error":{"code":503,"err_code":10077,"description":"full"},"stream":"S","seq":0}`: "retrying",
		"+TERM": "dead", "+TERM no use": "dead", "Sched-Reply: dead": "dead",
		"+ACK": "done", "": "done", "thanks": "done", `{"stream":"S","seq":1}`: "done", `{"error":"only data"}`: "done",
	} {
		// A late reply comes after the firing has been recorded as unconfirmed.
		for _, when := range []string{"runner", "no runner", "late"} {
			t.Run(when+"/"+answer, func(t *testing.T) {
				r := start(t, service.Config{})
				if when == "runner" {
					r.ask("register", `{"target":"a"}`).has()
				}
				in := r.listen("a")
				r.add("x", "a", "Sched-Delay:0").has()
				first := in.next()
				if when == "late" {
					r.await("history", "", "firings.*.confirmed", "false")
				}
				answerWith(first.Msg, answer)
				switch want {
				case "done":
					r.await("history", "", "firings.*.confirmed", "true")
					r.ask("stats", "").has("confirmed=1", "unconfirmed=0", "jobs=0")
				case "dead":
					r.await("history", "", "firings.*.outcome", "dead")
					r.ask("stats", "").has("confirmed=0", "unconfirmed=0", "dead=1")
				default:
					r.await("get", `{"id":"x"}`, "state", "retrying")
					r.ask("history", "").has("firings.#=0")
					in.Unsubscribe() //nolint:errcheck // the connection is open
					again := make(chan nats.Header, 1)
					r.handle("a", func(msg *nats.Msg) { again <- msg.Header; answerWith(msg, `{"stream":"S","seq":1}`) })
					r.Advance(time.Minute)
					header := <-again
					Equal(t, "the retry", header.Get("Nats-Msg-Id")+" "+header.Get("Sched-Fired-Attempt"), first.Header.Get("Nats-Msg-Id")+" 2")
					r.await("history", "", "firings.*.confirmed", "true")
				}
			})
		}
	}
}

func TestWorkingMeansNotYetDone(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":"a"}`).has()
	in := r.listen("a")
	r.add("x", "a", "Sched-Delay:0").has()
	msg := in.next()
	answerWith(msg.Msg, "+WPI")
	r.get("x").has("state=running")
	answerWith(msg.Msg, "-NAK")
	r.await("get", `{"id":"x"}`, "failures", "1")
}

func TestLateFailureLeavesARemovedJobRemoved(t *testing.T) {
	for name, c := range map[string]struct{ timing, selection string }{
		"by id":                    {"Sched-Delay:0", `{"id":"x"}`},
		"all":                      {"Sched-Delay:0", `{"all":true}`},
		"recurring, by its future": {"Sched-Period:1h", `{"at":"` + at(time.Hour) + `"}`},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, service.Config{})
			in := r.listen("a")
			r.add("x", "a", "Sched-Delay:0", c.timing).has()
			r.Advance(0)
			r.ask("remove", c.selection).has()
			r.add("y", "a", "Sched-At:"+at(-time.Hour)).has()
			r.Advance(0)
			answerWith(in.next().Msg, "-NAK")
			answerWith(in.next().Msg, "-NAK")
			r.await("list", "", "jobs.*.id", "y")
		})
	}
}

func TestLateFailureOfARecurringJobStandsAlone(t *testing.T) {
	r := start(t, service.Config{KeepFired: -1})
	in := r.listen("a")
	r.add("x", "a", "Sched-Period:1h").has()
	r.Advance(time.Hour)
	first := in.next()
	answerWith(first.Msg, "-NAK")
	r.await("stats", "", "retrying", "1")
	r.Restart()
	r.Advance(time.Minute)
	Equal(t, "the retry", in.arrived("Nats-Msg-Id"), first.Header.Get("Nats-Msg-Id"))
	r.get("x").has("runs=1", "next="+at(2*time.Hour))
}

func TestPlainSubscriberGetsEachFiringOnceAndUnconfirmed(t *testing.T) {
	r := start(t, service.Config{})
	plain := r.listen("plain")
	r.handle("replies", func(msg *nats.Msg) { answerWith(msg, "") })
	r.add("p", "plain", "Sched-Delay:1s").has()
	r.add("r", "replies", "Sched-Delay:2s").has()
	r.Advance(time.Hour)
	Equal(t, "what arrived", plain.arrived("Sched-Fired-Job"), "p")
	r.await("history", "", "firings.*.confirmed", "false true")
	r.Restart()
	r.ask("stats", "").has("confirmed=1", "unconfirmed=1", "jobs=0")

	Check(plain.Unsubscribe())
	r.handle("plain", func(msg *nats.Msg) { answerWith(msg, "") })
	r.ask("replay", `{"unconfirmed":true,`+wholeHistory+`}`).has("replayed=1")
	r.await("history", `{"id":"p"}`, "firings.*.confirmed", "false true")
	r.ask("replay", `{"unconfirmed":true,`+wholeHistory+`}`).has("replayed=0")
}

func TestTargetThatHasConfirmedMustConfirm(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.add("x", "a", "Sched-Delay:0").has()
	answerWith(in.next().Msg, "")
	r.await("runners", "", "runners.*.learned", "true")
	r.Restart()
	r.add("y", "a", "Sched-Delay:0").has()
	second := in.next()
	Equal(t, "the time to confirm", second.Header.Get("Sched-Fired-Ack"), "30s")
	r.ask("stats", "").has("in_flight=1")
	answerWith(second.Msg, "")
	r.Advance(0)

	r.ask("unregister", `{"target":"a"}`).has("learned=true")
	r.add("z", "a", "Sched-Delay:0").has()
	r.Advance(time.Hour)
	Equal(t, "what a plain subscriber gets then", in.arrived("Sched-Fired-Job"), "z")
	r.ask("runners", "").has("runners.#=0")
}

func TestLearnedTargetsAreBounded(t *testing.T) {
	r := start(t, service.Config{})
	r.handle(">", func(msg *nats.Msg) {
		if msg.Header.Get("Sched-Fired-Job") != "" {
			answerWith(msg, "")
		}
	})
	r.add("steady", "steady", "Sched-Period:1s").has()
	r.Advance(3 * time.Second)
	var jobs []string
	for i := range 6000 {
		jobs = append(jobs, fmt.Sprintf(`{"target":"once.%d","delay":"0"}`, i))
	}
	r.ask("batch", `{"jobs":[`+strings.Join(jobs, ",")+`]}`).has()
	r.await("stats", "", "confirmed", "6003")
	r.Restart()
	targets := strings.Fields(r.ask("runners", "").field("runners.*.target"))
	if len(targets) > 4096 || targets[len(targets)-1] != "steady" {
		t.Errorf("%d targets are remembered, and the last is %s", len(targets), targets[len(targets)-1])
	}
}

func TestHeldFiringThatMeetsSilenceWaitsForAWorker(t *testing.T) {
	r := start(t, service.Config{KeepFired: time.Hour})
	r.add("expired", "mail.a", "Sched-Delay:0").has()
	pass := func() string {
		r.Advance(0)
		passer := r.listen("mail.>")
		r.Advance(0)
		defer passer.Unsubscribe() //nolint:errcheck // the connection is open
		return passer.arrived("Nats-Msg-Id")
	}
	pass()
	r.Advance(50 * time.Minute)
	r.add("x", "mail.a", "Sched-Delay:0").has()
	r.add("ticks", "mail.a", "Sched-Period:1m", "Sched-Repeat:2", "Sched-Misfire:all").has()
	r.Advance(15 * time.Minute)
	held := pass()
	r.add("removed", "mail.a", "Sched-Delay:0").has()
	r.add("replaced", "mail.a", "Sched-Delay:0").has()
	pass()
	r.ask("remove", `{"id":"removed"}`).has()
	r.add("replaced", "mail.a", "Sched-Delay:30d").has("status=created")
	r.ask("stats", "").has("jobs=1")
	r.Restart()

	var got []string
	Must(r.Client.Work(t.Context(), "mail.>", func(_ context.Context, f client.Firing) error {
		got = append(got, f.ID)
		return nil
	}, client.WorkerConfig{Concurrency: 1})).WaitIdle(t.Context()) //nolint:errcheck // Advance waits too
	r.await("stats", "", "confirmed", "4")
	r.Advance(time.Hour)
	// The worker may subscribe in the middle of the first sending, so the order is open.
	Equal(t, "what the worker got", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(strings.Fields(held))))
}

func TestObserverDoesNotHideAWorkersFailure(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":"a"}`).has()
	worker := r.listen("a")
	Must(r.Client.Subscribe(t.Context(), "a", func(client.Firing) {}))
	r.add("x", "a", "Sched-Delay:0").has()
	r.Advance(0)
	answerWith(worker.next().Msg, "Nats-Service-Error: broken")
	r.await("get", `{"id":"x"}`, "last_error", "broken")
}

func TestStreamBehindAMapping(t *testing.T) {
	r := startOn(t, `mappings { "orders.new": "orders.v2.new", "old.a": "new.a" }`)
	cfg := jetstream.StreamConfig{Name: "V2", Subjects: []string{"orders.v2.>"}, MaxMsgs: 1, Discard: jetstream.DiscardNew}
	full := r.stream(cfg)
	Must(r.js().Publish(t.Context(), "orders.v2.other", nil))
	r.add("x", "orders.new", "Sched-Delay:0").has()
	r.await("get", `{"id":"x"}`, "last_error", "stream V2 refused the message: maximum messages exceeded")
	r.ask("runners", "").has("runners.0.target=orders.new", "runners.0.stream=V2")
	Check(full.Purge(t.Context()))
	r.Advance(time.Minute)
	Equal(t, "stored", stored(t, full), 1)
	r.ask("history", "").has("firings.*.confirmed=true")

	r.stream(jetstream.StreamConfig{Name: "OLD", Subjects: []string{"old.>"}})
	next := r.stream(jetstream.StreamConfig{Name: "NEW", Subjects: []string{"new.>"}})
	r.add("y", "old.a", "Sched-Delay:0").has()
	r.await("stats", "", "jobs", "0")
	Equal(t, "stored", stored(t, next), 1)
}

func TestMappingOntoAForbiddenSubjectIsAFailure(t *testing.T) {
	t.Parallel()
	s := newSite(t, `
		mappings { "a.mapped": "secret.a" }
		authorization { users: [{user: sched, password: p, permissions: {publish: {deny: ["secret.>"]}}}, {user: app, password: p}] }`)
	Must(s.tryServing(s.dial("", nats.UserInfo("sched", "p")).nc, service.Config{}))
	u := s.dial("default", nats.UserInfo("app", "p"))
	plain := u.listen("a.plain")
	u.ask("batch", `{"jobs":[{"id":"x","target":"a.mapped","delay":"0","backoff":"1h"},{"id":"y","target":"a.plain","delay":"0"}]}`).has()
	u.await("get", `{"id":"x"}`, "last_error", `NATS permissions do not let the scheduler publish to "secret.a"`)
	u.await("history", "", "firings.*.id", "y")
	Equal(t, "what the other target got", plain.arrived("Sched-Fired-Job"), "y")
}

func TestSchedulerThatCannotHearRefusesToLead(t *testing.T) {
	for subject, allowed := range map[string]string{
		"_INBOX.confirm.default.>": `"_INBOX.*", "_INBOX.*.*", "sched.>"`,
		"sched.default.*":          `"_INBOX.>", "sched.*.instances.ping"`,
	} {
		t.Run(subject, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, `authorization { users: [{user: sched, password: p, permissions: {subscribe: ["$NATSCHED.>", "$SRV.>", "$JS.>", `+allowed+`]}}] }`)
			if _, err := s.tryServing(s.dial("", nats.UserInfo("sched", "p")).nc, service.Config{}); err == nil || !strings.Contains(err.Error(), "subscribe to "+subject) {
				t.Errorf("the start gave %v", err)
			}
		})
	}
}

func TestStreamThatRepublishesIntoAnother(t *testing.T) {
	r := start(t, service.Config{})
	second := r.stream(jetstream.StreamConfig{Name: "SECOND", Subjects: []string{"copy.>"}})
	r.stream(jetstream.StreamConfig{
		Name: "FIRST", Subjects: []string{"a.>"}, AllowAtomicPublish: true, RePublish: &jetstream.RePublish{Source: "a.>", Destination: "copy.>"},
	})
	r.ask("batch", `{"jobs":[`+strings.Repeat(`{"target":"a.b","delay":"1s"},`, 31)+`{"target":"a.b","delay":"1s"}]}`).has()
	r.Advance(time.Second)
	Eventually(t, "the second stream has them all", func() bool { return stored(t, second) == 32 })
}

func TestReplayThatAStreamDropsIsReported(t *testing.T) {
	r := start(t, service.Config{})
	stream, skipped := r.stream(jetstream.StreamConfig{Name: "S", Subjects: []string{"a"}}), r.events("skipped")
	r.add("x", "a", "Sched-Delay:0").has()
	r.Advance(0)
	Check(stream.Purge(t.Context()))
	r.ask("replay", `{`+wholeHistory+`}`).has("replayed=1")
	if why := skipped.next().has("id=x").field("error"); !strings.Contains(why, "duplicate") {
		t.Errorf("the event says %q", why)
	}
	r.ask("history", "").has("firings.*.outcome=delivered skipped")
}

func TestDeadFiringsStayWithinTheBudget(t *testing.T) {
	r := start(t, service.Config{MaxBytes: 1 << 20})
	var mended atomic.Bool
	r.handle("a", func(msg *nats.Msg) {
		if mended.Load() {
			answerWith(msg, "")
		} else {
			answerWith(msg, "+TERM")
		}
	})
	r.ask("add", strings.Repeat("x", 100_000), "Sched-Id:x", "Sched-Target:a", "Sched-Period:1s", "Sched-Ack:1m").has()
	r.Advance(100 * time.Second)
	if stats := Must(r.Client.Stats(t.Context())); stats.Bytes > 1<<20 || stats.Dead != 5 {
		t.Errorf("the tenant has %+v", stats)
	}
	r.ask("list", `{"state":"dead"}`).has("jobs.0.next=" + at(time.Second))
	r.get("x").has("state=retrying", "next="+at(6*time.Second))
	r.add("other", "b", "Sched-Delay:1h").has()
	mended.Store(true)
	r.Advance(2 * time.Second)
	r.get("x").has("state=pending", "next="+at(103*time.Second))
}

func TestDeadFiringHasThePayloadOfAnUpdateDuringItsLastAttempt(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.add("x", "a", "Sched-Delay:0", "Sched-Ack:1m", "Sched-Attempts:1").has()
	msg := in.next()
	r.ask("update", `{"id":"x","payload":"bmV3"}`).has()
	answerWith(msg.Msg, "-NAK")
	r.await("get", fmt.Sprintf(`{"firing":%q}`, msg.Header.Get("Nats-Msg-Id")), "payload", "bmV3")
	r.get("x").refused("not_found", "has ended", "dead", msg.Header.Get("Nats-Msg-Id"))
}

func TestMappingFromAStreamsSubjectToAWorkerRunsOnce(t *testing.T) {
	r := startOn(t, `mappings { "orders.replied": "work.replied", "orders.pulled": "work.pulled" }`)
	orders := r.stream(jetstream.StreamConfig{Name: "ORDERS", Subjects: []string{"orders.>"}})
	runs := make(chan string, 10)
	r.ask("register", `{"target":"orders.replied"}`).has()
	r.handle("work.replied", func(msg *nats.Msg) {
		runs <- msg.Header.Get(payload.HeaderFiredJob)
		Check(msg.Respond(nil))
	})
	Must(r.Client.Work(t.Context(), "orders.pulled", func(_ context.Context, f client.Firing) error {
		runs <- f.Job
		return nil
	}, client.WorkerConfig{}))
	for _, name := range []string{"replied", "pulled", "stored"} {
		r.add(name, "orders."+name, "Sched-Delay:0").has()
		r.Advance(time.Minute)
	}
	r.ask("stats", "").has("jobs=0", "dead=0", "confirmed=3")
	Equal(t, "runs", []any{<-runs, <-runs, len(runs)}, []any{"replied", "pulled", 0})
	Equal(t, "stored", stored(t, orders), 1)
}

func TestHeartbeatIsAnUnknownOperation(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("heartbeat", `{"worker":"w","subject":"a","places":1}`).refused("invalid_request", "unknown operation")
}

func TestBadPullIsRefusedWithItsCause(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("pull", `worker`).refused("invalid_request", "JSON")
	r.ask("pull", `{"worker":"w","subject":"a"}`).refused("invalid_number", "from 1")
	r.ask("pull", `{"worker":"w","number":1}`).refused("invalid_subject", "missing")
	r.ask("pull", `{"worker":"w","subject":"https://example.com","number":1}`).refused("invalid_target", "not a subject")
	r.ask("pull", `{"worker":"w","subject":"a","number":1,"free":-1}`).refused("invalid_free", "out of range")
	r.ask("pull", `{"worker":"w","subject":"a","number":1,"results":[{"ticket":"default-1-1"}]}`).refused("invalid_ticket", "as it came")
}
