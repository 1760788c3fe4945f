package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
)

const (
	plainSubject  = "plain" // Its subscriber confirms late or never.
	streamSubject = "stream"
)

var (
	subjects = []string{plainSubject, "work.a", "work.b"}
	targets  = append(slices.Clone(subjects), streamSubject, "https://example.com/hook")
)

// workers stands in for the sender and for whoever receives the firings.
type workers struct {
	*world
	absentUntil map[string]time.Duration
	lastToken   uint64
	pools       []dispatch.Pool
	held        []*held
}

func newWorkers(w *world) *workers {
	ws := &workers{world: w, absentUntil: map[string]time.Duration{}}
	if w.oneIn(2) {
		w.repeat(2*sec, ws.comeAndGo)
	}
	return ws
}

func (ws *workers) StreamOf(subject string) string {
	if subject == streamSubject {
		return "STREAM"
	}
	return ""
}

func (ws *workers) Workers() []dispatch.Pool { return ws.pools }

// comeAndGo changes the workers that send heartbeats. Once the faults have stopped, there is always a place.
func (ws *workers) comeAndGo() {
	ws.pools = nil
	for _, subject := range []string{"work.*", "work.a"} {
		if places := ws.rand.IntN(4); !ws.faults.strikes(absentWorker, 2) && (places > 0 || !ws.faults.stopped) {
			ws.pools = append(ws.pools, dispatch.Pool{Subject: subject, Workers: 1, Places: places, Own: places})
		}
	}
}

// send leaves a firing queued for a while, in which it may be recalled.
func (ws *workers) send(t *term, f *core.Firing) {
	ws.after(ws.transit(), func() {
		switch {
		case t.host.crashed:
		case f.Inherited:
			ws.handOver(t, f)
		case !f.Begin():
			report(t, core.Outcome{Firing: f, Verdict: core.Unsent})
		default:
			ws.receive(ws.model.begin(t, f))
		}
	})
}

func (ws *workers) receive(a *attempt) {
	f := a.firing
	o, took := core.Outcome{Firing: f, ToStream: ws.StreamOf(f.Target) != ""}, ws.transit()
	switch {
	case ws.now < ws.absentUntil[f.Target]:
		o.Verdict = core.NoSubscriber
	case ws.faults.strikes(dyingWorker, 15):
		o.Verdict, o.Error, took = core.Failed, "no reply came", ws.upTo(sec)
	case ws.faults.strikes(failingWorker, 8):
		o.Verdict, o.Error = pick(ws.world, core.Failed, core.Failed, core.Dead, core.Unsent, core.Snoozed), "it broke"
		if o.Verdict == core.Snoozed || ws.oneIn(4) {
			o.RetryAfter = ws.upTo(sec)
		}
	case f.Confirm > 0 && ws.faults.strikes(stalledWorker, 12):
		// Its time runs out, and it confirms after all.
		ws.lastToken++
		o.Verdict, o.Error, o.Token = core.Failed, "no reply came", ws.lastToken
	case f.Target == plainSubject && f.Confirm == 0:
		ws.lastToken++
		o.Token = ws.lastToken
	default:
		if o.Confirmed = true; ws.faults.strikes(slowWorker, 8) {
			took = ws.upTo(sec)
		}
	}
	if f.Probe && o.Verdict != core.NoSubscriber && o.Verdict != core.Unsent {
		report(a.term, core.Outcome{Firing: f, Verdict: core.Taken})
	}
	h := &held{attempt: a, result: o}
	if !payload.IsURL(f.Target) && !o.ToStream && o.Verdict != core.NoSubscriber {
		ws.held = append(ws.held, h)
	}
	ws.after(took, func() {
		ws.model.end(a, o.Verdict)
		ws.release(h)
		if report(a.term, o); o.Token != 0 {
			ws.after(ws.upTo(sec), func() { ws.replyLate(a, o) })
		}
	})
}

// replyLate answers a firing whose end has been recorded.
func (ws *workers) replyLate(a *attempt, ended core.Outcome) {
	token := ended.Token
	if ended.Verdict == core.Failed {
		ws.model.confirmLate(a)
		report(a.term, core.Outcome{Token: token, Verdict: core.Delivered, Confirmed: true})
	} else if ws.faults.strikes(lateFailure, 4) {
		ws.model.reopen(a)
		report(a.term, core.Outcome{Token: token, Verdict: pick(ws.world, core.Failed, core.Dead, core.Unsent), Error: "it broke later"})
	} else if ws.oneIn(30) {
		report(a.term, core.Outcome{Token: token, Verdict: core.Delivered, Confirmed: true})
	}
}

func report(t *term, o core.Outcome) {
	if !t.over {
		t.post(core.Outcomes{o})
	}
}
