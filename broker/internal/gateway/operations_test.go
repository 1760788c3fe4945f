package gateway_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/micro"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

// addFive adds j1 to j5, due after as many minutes, for odd.x and even.x.
func addFive(u user) {
	for i := 5; i > 0; i-- {
		u.add(fmt.Sprint("j", i), []string{"even.x", "odd.x"}[i%2], fmt.Sprintf("Sched-Delay:%dm", i)).has()
	}
}

func between(from, to time.Duration) string {
	return fmt.Sprintf(`"from":%q,"to":%q`, at(from), at(to))
}

func TestGetAndList(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("list", "").has("jobs=[]", "total=0", "cursor=")
	r.add("c", "a", "Sched-Cron:0 9 * * *", "Sched-Zone:europe/berlin", "Trace:1").has()
	r.get("c").has("id=c", "target=a", "state=pending", "next="+at(8*time.Hour), "runs=0", "cron=0 9 * * *", "zone=Europe/Berlin", "headers.Trace.0=1", "payload=Yw==")
	r.get("d").refused("not_found", `"d"`)
	r.ask("get", "").refused("invalid_id")

	addFive(r.user)
	page := r.ask("list", `{"limit":4}`).has("jobs.*.id=j1 j2 j3 j4", "total=6", "jobs.0.payload=")
	r.ask("list", fmt.Sprintf(`{"limit":4,"cursor":%q}`, page.field("cursor"))).has("jobs.*.id=j5 c", "cursor=")
	r.ask("list", `{"target":"odd.*",`+between(time.Minute, 3*time.Minute)+`}`).has("jobs.*.id=j1 j3", "total=2")
	r.ask("list", `{"cursor":"nonsense"}`).refused("invalid_cursor")
	r.ask("stats", "").has("state=started", "jobs=6", "held=0", "dead=0", "next="+at(time.Minute))
}

func TestRemove(t *testing.T) {
	r := start(t, service.Config{})
	for selection, left := range map[string]string{
		`{"id":"j2"}`:                        "j1 j3 j4 j5",
		`{"id":"j9"}`:                        "j1 j2 j3 j4 j5",
		`{"all":true}`:                       "",
		`{"at":"2030-01-01 01:03:00+01:00"}`: "j1 j2 j4 j5",
		`{` + between(2*time.Minute, 4*time.Minute) + `}`: "j1 j5",
		`{"all":true,"target":"odd.>"}`:                   "j2 j4",
		`{"id":"j2","target":"odd.x"}`:                    "j1 j2 j3 j4 j5",
		`{"all":true,"state":"Paused"}`:                   "j1 j2 j3 j4 j5",
	} {
		addFive(r.user)
		removed := fmt.Sprint("removed=", 5-len(strings.Fields(left)))
		r.ask("remove", `{"dry_run":true,`+selection[1:]).has(removed)
		r.ask("remove", selection).has(removed, "in_flight=0")
		r.ask("list", "").has("jobs.*.id=" + left)
	}
}

func TestDoubtfulSelectionsChangeNothing(t *testing.T) {
	r := start(t, service.Config{})
	addFive(r.user)
	for selection, code := range map[string]string{
		``: "invalid_request", `{}`: "invalid_request", `j1`: "invalid_request", `{"all":false}`: "invalid_request", `{"target":"odd.x"}`: "invalid_request",
		`{"from":"` + at(0) + `"}`:        "invalid_request",
		`{` + between(time.Hour, 0) + `}`: "invalid_request",
		`{"all":true,"id":"j1"}`:          "invalid_request",
		`{"all":true,"traget":"odd.x"}`:   "invalid_request",
		`{"all":true,"target":""}`:        "invalid_target",
		`{"all":true,"state":"sleeping"}`: "invalid_state",
		`{"at":"2030-01-01T00:01:00"}`:    "invalid_at",
	} {
		for _, op := range []string{"remove", "pause", "resume", "retry"} {
			r.ask(op, selection).refused(code)
		}
	}
	r.ask("stats", "").has("jobs=5", "paused=0")
}

func TestRequestsTakeEffectInTheOrderSent(t *testing.T) {
	r := start(t, service.Config{})
	for i := range 300 {
		Check(r.nc.PublishMsg(r.message("add", "", fmt.Sprint("Sched-Id:", i), "Sched-Target:a", "Sched-Delay:1h")))
		Check(r.nc.PublishMsg(r.message("remove", fmt.Sprintf(`{"id":"%d"}`, i))))
	}
	r.ask("stats", "").has("jobs=0")
}

func TestPauseResumeAndRun(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.add("every", "a", "Sched-Period:1h").has()
	r.add("once", "a", "Sched-Delay:1h").has()
	r.add("short", "a", "Sched-Delay:1s").has()
	r.ask("pause", `{"all":true}`).has("changed=3")
	r.ask("pause", `{"all":true}`).has("changed=0")
	r.Advance(time.Minute)
	Equal(t, "fired while paused", in.arrived("Sched-Fired-Job"), "")

	r.ask("run", `{"id":"every"}`).has()
	r.ask("run", `{"id":"once"}`).has()
	r.Advance(0)
	Equal(t, "due times", in.arrived("Sched-Fired-Due"), at(time.Minute)+" "+at(time.Minute))
	r.get("every").has("next="+at(time.Hour), "state=paused")
	r.ask("run", `{"id":"once"}`).refused("not_found")

	r.ask("resume", `{"all":true}`).has("changed=2")
	r.Advance(time.Hour)
	Equal(t, "fired after resuming", in.arrived("Sched-Fired-Job"), "short every")
}

func TestUpdate(t *testing.T) {
	r := start(t, service.Config{})
	r.add("x", "a", "Sched-Period:1h", "Sched-Jitter:1s", "Sched-Limit:5").has()
	r.Advance(time.Minute)
	r.ask("update", `{"id":"x","target":"b","payload":"aGk=","limit":null,"jitter":"0s"}`).
		has("target=b", "payload=aGk=", "limit=", "jitter=", "period=1h", "next="+at(time.Hour))
	r.ask("update", `{"id":"x","period":null,"cron":"30 * * * *"}`).has("period=", "next="+at(30*time.Minute))
	r.ask("update", `{"id":"x","cron":"nonsense"}`).refused("invalid_cron")
	r.ask("update", `{"id":"x","target":"$SYS.x"}`).refused("invalid_target")
	r.ask("update", `{"id":"x","crn":null}`).refused("invalid_request", "crn")
	r.ask("update", `{"id":"x"}`).refused("invalid_request")
	r.ask("update", `{"id":"y","delay":"1s"}`).refused("not_found")
	in := r.listen("b")
	r.Advance(29 * time.Minute)
	Equal(t, "the payload", string(in.next().Data), "hi")
}

func TestBatchIsAllOrNothing(t *testing.T) {
	r := start(t, service.Config{})
	const good = `{"id":"a","target":"a","delay":"1s","payload":"aGk=","headers":{"Trace":"1"}}`
	r.add("taken", "a", "Sched-Delay:1h").has()
	r.ask("batch", `{"jobs":[`+good+`,{"target":"a","delay":"5"}]}`).refused("invalid_delay", "jobs[1]")
	r.ask("batch", `{"jobs":[`+good+`,{"id":"taken","target":"a","delay":"1s","if_exists":"fail"}]}`).refused("exists", "jobs[1]")
	r.ask("batch", `{"jobs":[{"target":"a","delay":"1s","headers":{"Nats-Rollup":"all"}}]}`).refused("invalid_request", "Nats-Rollup")
	r.ask("stats", "").has("jobs=1")
	for _, statuses := range []string{"created created", "duplicate duplicate"} {
		r.ask("batch", `{"jobs":[`+good+`,{"target":"a","period":"1s"}]}`, "Nats-Msg-Id:b1").has("jobs.*.status=" + statuses)
	}
	r.get("a").has("payload=aGk=", "headers.Trace.0=1")
}

func TestPreview(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("preview", `{"cron":"0 9 * * *","zone":"Europe/Berlin","after":"2030-03-29T08:00:00Z","count":2}`).
		has("next.*=2030-03-30T08:00:00.000Z 2030-03-31T07:00:00.000Z")
	r.ask("preview", `{"period":"1m","repeat":1,"count":5}`).has("next.*=" + at(time.Minute) + " " + at(2*time.Minute))
	r.ask("preview", `{"cron":"0 0 0 1 1 ? 2020"}`).has("next=[]")
	r.ask("preview", `{"cron":"0 25 * * *"}`).refused("invalid_cron", "25")
}

func TestHistoryAndReplay(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("*.x")
	addFive(r.user)
	r.Advance(5 * time.Minute)
	ids := strings.Fields(in.arrived("Nats-Msg-Id"))
	r.Restart()
	page := r.ask("history", `{"limit":3}`).has("firings.*.id=j1 j2 j3", "firings.0.due="+at(time.Minute), "firings.0.sent="+at(time.Minute),
		"firings.0.attempts=1", "firings.0.outcome=delivered", "firings.0.firing="+ids[0])
	r.ask("history", fmt.Sprintf(`{"cursor":%q}`, page.field("cursor"))).has("firings.*.id=j4 j5")
	r.ask("history", `{"target":"even.*"}`).has("firings.*.id=j2 j4")

	r.ask("replay", `{"id":"j1"}`).refused("invalid_request", "from")
	r.ask("replay", `{"dry_run":true,`+between(0, time.Hour)+`}`).has("replayed=5")
	r.ask("replay", `{"target":"odd.x",`+between(time.Minute, 3*time.Minute)+`}`).has("replayed=2")
	r.Advance(0)
	Equal(t, "replayed ids", in.arrived("Nats-Msg-Id"), ids[0]+" "+ids[2])
}

func TestStandbySurvivesARestart(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	r.ask("standby", "").has("state=standby")
	r.add("x", "a", "Sched-Delay:1s").has("status=created")
	r.Restart()
	r.Advance(time.Minute)
	r.ask("stats", "").has("state=standby", "jobs=1")
	r.ask("run", `{"id":"x"}`).refused("invalid_state", "standby")
	r.ask("start", "").has("state=started")
	r.ask("start", "").has("state=started")
	r.Advance(0)
	Equal(t, "fired", in.arrived("Sched-Fired-Job"), "x")
}

func TestEvents(t *testing.T) {
	r := start(t, service.Config{})
	events := r.events("*")
	expect := func(kind string, fields ...string) {
		t.Helper()
		event := events.next().has(append(fields, "kind="+kind, "time="+at(r.Now().Sub(epoch)))...)
		Equal(t, "the subject", event.Subject, "sched.default.events."+kind)
	}
	r.listen("a")
	r.add("x", "a", "Sched-Period:1m").has()
	expect("scheduled", "id=x", "target=a", "due="+at(time.Minute))
	r.ask("update", `{"id":"x","payload":""}`).has()
	expect("updated", "id=x")
	r.Advance(time.Minute)
	expect("fired", "id=x", "run=1")
	r.ask("remove", `{"id":"x"}`).has()
	expect("removed", "id=x")

	r.add("unanswered", "a", "Sched-Delay:0", "Sched-Ack:1ms", "Sched-Attempts:1").has()
	expect("scheduled")
	expect("failed", "id=unanswered", "attempt=1")
	expect("dead", "id=unanswered")

	addFive(r.user)
	r.ask("remove", `{"all":true}`).has("removed=5")
	for range 5 {
		expect("scheduled")
	}
	expect("removed", "count=5", "id=")
}

func TestShowsAsAMicroService(t *testing.T) {
	r := start(t, service.Config{Version: "v1.2.3"})
	answers := r.listen("_answers")
	Check(r.nc.PublishRequest(Must(micro.ControlSubject(micro.InfoVerb, "natsched", "")), "_answers", nil))
	for {
		if info := answers.next().has("name=natsched", "version=1.2.3"); info.field("metadata.leads") == "default" {
			info.has("endpoints.0.subject=sched.default.*")
			return
		}
	}
}
