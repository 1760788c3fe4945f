package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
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
}

func newWorkers(w *world) *workers {
	return &workers{world: w, absentUntil: map[string]time.Duration{}}
}

func (ws *workers) Captured(subject string) bool { return subject == streamSubject }

// send leaves a firing queued for a while, in which it may be recalled.
func (ws *workers) send(t *term, f *core.Firing) {
	ws.after(ws.transit(), func() {
		switch {
		case t.host.crashed:
		case !f.Begin():
			report(t, core.Outcome{Firing: f, Verdict: core.Unsent})
		default:
			ws.receive(ws.model.begin(t, f))
		}
	})
}

func (ws *workers) receive(a *attempt) {
	f := a.firing
	o, took := core.Outcome{Firing: f, ToStream: ws.Captured(f.Target)}, ws.transit()
	switch {
	case ws.now < ws.absentUntil[f.Target]:
		o.Verdict = core.NoSubscriber
	case ws.faults.strikes(dyingWorker, 15):
		o.Verdict, o.Error, took = core.Failed, "no reply came", ws.upTo(sec)
	case ws.faults.strikes(failingWorker, 8):
		o.Verdict, o.Error = pick(ws.world, core.Failed, core.Failed, core.Dead, core.Unsent), "it broke"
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
	ws.after(took, func() {
		ws.model.end(a, o.Verdict)
		if report(a.term, o); o.Token != 0 {
			ws.after(ws.upTo(sec), func() { ws.replyLate(a, o.Token) })
		}
	})
}

// replyLate answers a firing that has been recorded as delivered.
func (ws *workers) replyLate(a *attempt, token uint64) {
	if ws.faults.strikes(lateFailure, 4) {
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
