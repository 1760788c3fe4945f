package gateway_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

func (u user) declare(payload string, headers ...string) reply {
	u.t.Helper()
	return u.ask("add", payload, append(headers, "Sched-Id:x", "Sched-Target:a")...)
}

func TestDeclaringAgainKeepsHeldTicks(t *testing.T) {
	r := start(t, service.Config{})
	timing := []string{"Sched-Cron:* * * * * *", "Sched-Misfire:all"}
	r.declare("old", timing...).has()
	r.Advance(3 * time.Second)
	r.declare("new", timing...).has("status=replaced", "next="+at(time.Second))
	in := r.listen("a")
	r.Advance(0)
	for run := range 3 {
		msg := in.next()
		Equal(t, "the firing", fmt.Sprint(string(msg.Data), msg.Header.Get("Sched-Fired-Run")), fmt.Sprint("new", run+1))
	}
}

func TestDeclaringAgainRepeatsNoDueTime(t *testing.T) {
	const day = 24 * time.Hour
	r := start(t, service.Config{})
	in, skipped := r.listen("a"), r.events("skipped")
	began := "Sched-At:" + at(-3*day)
	r.declare("1", began, "Sched-Period:1d", "Sched-Misfire:all").has()
	r.Advance(time.Hour)
	Equal(t, "runs", in.arrived("Sched-Fired-Run"), "1 2 3 4")
	r.declare("2", began, "Sched-Period:1d", "Sched-Misfire:all").has("next=" + at(day))
	r.Restart()
	r.declare("3", began, "Sched-Period:12h", "Sched-Misfire:all").has("next=" + at(day/2))
	skipped.next().has("id=x", "count=7")
	r.declare("4", began, "Sched-Period:1d", "Sched-Misfire:all").has("next=" + at(day))
	r.Advance(day)
	Equal(t, "due times", in.arrived("Sched-Fired-Due"), at(day))
}

func TestChangeOfTimingReportsWhatItPassesOver(t *testing.T) {
	for _, op := range []string{"add", "update"} {
		t.Run(op, func(t *testing.T) {
			r := start(t, service.Config{})
			skipped := r.events("skipped")
			r.declare("", "Sched-Cron:* * * * * *").has()
			r.Advance(3 * time.Second)
			r.ask("pause", `{"id":"x"}`).has()
			if op == "add" {
				r.declare("", "Sched-Cron:0 * * * * *").has()
			} else {
				r.ask("update", `{"id":"x","cron":"0 * * * * *"}`).has()
			}
			skipped.next().has("count=3", "due="+at(time.Second))
			r.ask("history", "").has("firings.*.outcome=skipped")
			r.get("x").has("state=paused", "next="+at(time.Minute))
		})
	}
}

func TestPauseOutlastsAnyReplacement(t *testing.T) {
	r := start(t, service.Config{})
	r.declare("", "Sched-Delay:1h").has()
	r.ask("pause", `{"id":"x"}`).has()
	for _, replace := range []func() reply{
		func() reply { return r.declare("", "Sched-Delay:0") },
		func() reply { return r.declare("", "Sched-Period:1h") },
		func() reply { return r.ask("batch", `{"jobs":[{"id":"x","target":"b","cron":"@daily"}]}`) },
		func() reply {
			return r.ask("import", `{"jobs":[{"id":"x","target":"b","delay":"1h","next":"`+at(0)+`"}]}`)
		},
	} {
		replace().has()
		r.get("x").has("state=paused")
	}
}

func TestScheduleThatHasEndedIsRefused(t *testing.T) {
	r := start(t, service.Config{})
	const week = 7 * 24 * time.Hour
	r.declare("", "Sched-At:"+at(-3*week), "Sched-Until:"+at(-2*week), "Sched-Period:1d").refused("invalid_until")
	r.declare("", "Sched-At:"+at(-week-time.Hour), "Sched-Until:"+at(time.Hour), "Sched-Period:1d").refused("invalid_until")
	r.declare("", "Sched-At:"+at(-time.Second), "Sched-Until:"+at(time.Hour), "Sched-Period:1d").has()
}

func TestOptionThatWouldDoNothingIsRefused(t *testing.T) {
	r := start(t, service.Config{})
	r.declare("", "Sched-Delay:1h").has()
	for field, c := range map[string]struct{ headers, update string }{
		"grace":        {"Sched-Grace:5m", `"grace":"5m"`},
		"misfire":      {"Sched-Misfire:all", `"misfire":"all"`},
		"limit":        {"Sched-Limit:3", `"limit":3`},
		"back_to_back": {"Sched-Back-To-Back:true", `"back_to_back":true`},
		"backoff":      {"Sched-Backoff:1s Sched-Attempts:1", `"backoff":"1s","attempts":1`},
	} {
		r.declare("", append(strings.Fields(c.headers), "Sched-Delay:1h")...).refused("invalid_" + field)
		r.ask("update", `{"id":"x",`+c.update+`}`).refused("invalid_" + field)
	}
}

func TestRegisterChangesOnlyWhatIsGiven(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":"x","rate":5,"max_in_flight":3}`).has("ack=30s")
	r.ask("register", `{"target":"x","ack":"1m"}`).has("ack=1m", "rate=5", "max_in_flight=3")
	r.ask("register", `{"target":"x","rate":null,"ack":null}`).has("ack=30s", "rate=", "max_in_flight=3")
	r.ask("register", `{"target":"x","max_in_flight":0}`).has("max_in_flight=")
	r.ask("register", `{"target":"x","rte":1}`).refused("invalid_request", "rte")
}

func TestPagingSeesEachJobOnceWhileAllAreDeclaredAgain(t *testing.T) {
	for _, due := range []time.Duration{-time.Hour, time.Hour} {
		t.Run(due.String(), func(t *testing.T) {
			r := start(t, service.Config{})
			var ids, jobs, seen []string
			for i := range 60 {
				ids, jobs = append(ids, fmt.Sprint(i)), append(jobs, fmt.Sprintf(`{"id":"%d","target":"a","at":%q}`, i, at(due+time.Duration(i/20)*time.Second)))
			}
			for cursor, first := "", true; first || cursor != "" && len(seen) < 1000; first = false {
				r.ask("batch", `{"jobs":[`+strings.Join(jobs, ",")+`]}`).has()
				page := r.ask("list", fmt.Sprintf(`{"limit":7,"cursor":%q}`, cursor))
				seen, cursor = append(seen, page.field("jobs.*.id")), page.field("cursor")
			}
			Equal(t, "the pages", strings.Join(seen, " "), strings.Join(ids, " "))
		})
	}
}

func TestReplacementWithTheSameTimeHasAnIDOfItsOwn(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("register", `{"target":"a"}`).has()
	in := r.listen("a")
	r.declare("old", "Sched-At:"+at(0)).has()
	old := in.next()
	r.declare("new", "Sched-At:"+at(0)).has("status=replaced")
	answerWith(old.Msg, "")
	if next := in.next(); string(next.Data) != "new" || next.Header.Get("Nats-Msg-Id") == old.Header.Get("Nats-Msg-Id") {
		t.Errorf("%s came as %v", next.Data, next.Header)
	}
}

// declaring is one recurring job, and what its worker has seen of it.
type declaring struct {
	*rig
	rand     *rand.Rand
	timing   []string
	worker   inbox
	payloads int
	paused   bool
	ids      map[string]string // by due time
	done     []string          // due times
}

// Whatever is done in between, each tick must be confirmed once, in order, under one id.
func TestDeclaringAgainLosesRepeatsAndResumesNothing(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &declaring{rig: start(t, service.Config{}), rand: rand.New(rand.NewPCG(seed, 0)), ids: map[string]string{}}
			m.timing = [][]string{{"Sched-Cron:*/10 * * * * *"}, {"Sched-Period:10s"}, {"Sched-Period:10s", "Sched-At:" + at(10*time.Second)}}[seed%3]
			m.ask("register", `{"target":"a","ack":"1h"}`).has()
			m.redeclare()
			for range 60 {
				[]func(){m.redeclare, m.redeclare, m.wait, m.wait, m.work, m.work, m.togglePause, m.Restart}[m.rand.IntN(8)]()
				if state := m.get("x").field("state"); (state == "paused") != m.paused {
					t.Fatalf("the job is %s, and paused is %v", state, m.paused)
				}
			}
			m.finish()
		})
	}
}

func (m *declaring) redeclare() {
	m.payloads++
	options := []string{"Sched-Misfire:all", "Sched-Attempts:1000", fmt.Sprintf("Sched-Jitter:%ds", 4*m.rand.IntN(3)), fmt.Sprintf("Sched-Backoff:%ds", 1+m.rand.IntN(9))}
	m.declare(fmt.Sprint(m.payloads), append(options, m.timing...)...).has()
}

// wait passes time with nobody listening, so that ticks are held.
func (m *declaring) wait() { m.Advance(time.Duration(m.rand.IntN(15_000)) * time.Millisecond) }

func (m *declaring) togglePause() {
	m.paused = !m.paused
	m.ask(map[bool]string{true: "pause", false: "resume"}[m.paused], `{"id":"x"}`).has("changed=1")
}

// work takes one firing if one is held, may declare the job while it runs, and confirms or fails it.
func (m *declaring) work() {
	m.Advance(0)
	if m.get("x").field("state") != "held" {
		return
	}
	m.worker = m.listen("a")
	msg := m.worker.next()
	Check(m.worker.Unsubscribe())
	Equal(m.t, "the payload", string(msg.Data), fmt.Sprint(m.payloads))
	if m.rand.IntN(2) == 0 {
		m.redeclare()
	}
	m.answer(msg.Msg, m.rand.IntN(3) > 0)
	m.Advance(0)
}

func (m *declaring) answer(msg *nats.Msg, confirm bool) {
	due, id := msg.Header.Get("Sched-Fired-Due"), msg.Header.Get("Nats-Msg-Id")
	if earlier, seen := m.ids[due]; seen && earlier != id {
		m.t.Errorf("%s came as %s, and then as %s", due, earlier, id)
	}
	Equal(m.t, "the run", msg.Header.Get("Sched-Fired-Run"), fmt.Sprint(len(m.done)+1))
	if m.ids[due] = id; confirm {
		m.done = append(m.done, due)
		answerWith(msg, "")
	} else {
		answerWith(msg, "-NAK")
	}
}

func (m *declaring) finish() {
	if m.paused {
		m.togglePause()
	}
	var mu sync.Mutex
	m.handle("a", func(msg *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		m.answer(msg, true)
	})
	m.Advance(time.Hour / 6)
	mu.Lock()
	defer mu.Unlock()
	var want []string
	for due := 10 * time.Second; due <= m.Now().Sub(epoch)-10*time.Second; due += 10 * time.Second {
		want = append(want, at(due))
	}
	if len(m.done) < len(want) || !slices.Equal(m.done[:len(want)], want) {
		m.t.Errorf("the ticks done are %v, want %v", m.done, want)
	}
}
