package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

// sender carries a term's messages over the network, as the gateway does.
type sender struct {
	toPublish []delivery.Publication
	flushing  bool
	calls     map[*core.Firing]bool // These have not ended.
}

// tell posts a report. The observer takes its note in the step that takes the report.
func (t *term) tell(report delivery.Report, note func()) {
	if !t.over {
		t.notes = append(t.notes, note)
		t.post(core.Heard{Report: report})
	}
}

func (t *term) send(out *delivery.Outgoing) {
	t.toPublish = append(t.toPublish, out.Publish...)
	t.publishWaiting()
	for _, answer := range out.Answer {
		t.carryAnswer(answer)
	}
	for _, f := range out.Call {
		t.call(f)
	}
	for _, f := range out.HangUp {
		t.after(t.transit(), func() { t.endCall(f, payload.Result{Error: "it was interrupted"}) })
	}
}

// publishWaiting sends all that waits, in order, and then flushes. A connection that breaks loses the last of them.
func (t *term) publishWaiting() {
	if t.flushing || len(t.toPublish) == 0 {
		return
	}
	messages, leased := t.toPublish, t.now < t.host.leasedUntil
	t.toPublish, t.flushing = nil, true
	flush, arriving := delivery.Flushed{Count: len(messages)}, len(messages)
	if t.faults.strikes(brokenConnection, 60) {
		flush.Doubtful, arriving = true, t.rand.IntN(len(messages)+1)
	}
	t.after(t.transit(), func() {
		var bounces delivery.Replies
		for i, message := range messages[:arriving] {
			switch {
			case !leased:
				bounces = append(bounces, delivery.NotSent(message.Token, ""))
			case !t.receivers.receive(t, messages[:i+1]):
				bounces = append(bounces, delivery.NoResponders(message.Token))
			}
		}
		bounces = slices.DeleteFunc(bounces, func(r delivery.Reply) bool { return r.Token == 0 })
		t.later(t.replyTime(), func() {
			t.tell(bounces, func() { t.observer.heardBounces(bounces) })
			t.tell(flush, func() { t.observer.heardFlush(messages, flush.Doubtful) })
			t.flushing = false
			t.publishWaiting()
		})
	})
}

func (t *term) call(f *core.Firing) {
	t.calls[f] = true
	result, took := t.handle()
	t.after(took, func() { t.endCall(f, result) })
}

// endCall knows only success, failure, and a call that could not be made.
func (t *term) endCall(f *core.Firing, result payload.Result) {
	if !t.calls[f] {
		return
	}
	delete(t.calls, f)
	called := delivery.Called{Firing: f, Error: result.Error}
	called.RetryAfter, _ = time.ParseDuration(result.RetryAfter) // Most have none.
	if result.Error == "" && result.Reply != "" {
		called.NotSent, result = true, returned
	}
	t.tell(called, func() { t.observer.heardCall(f, result) })
}

// carry takes a message to or from a worker. It may be lost, or be so late that others pass it.
func (w *worker) carry(arrive func()) {
	took := w.transit()
	lost := w.faults.strikes(lostMessage, 150)
	late := !lost && w.faults.strikes(lateMessage, 100)
	if late {
		took = w.upTo(pick(w.world, 50*ms, 500*ms, 2*sec))
	}
	if lost || late {
		w.goAstray(took)
	}
	if !lost {
		w.after(took, arrive)
	}
}

func (w *worker) goAstray(d time.Duration) {
	w.astrayUntil = max(w.astrayUntil, w.now+d)
	w.fleet.excuse(w.pool)
}

// listing is the firings that a request names.
type listing struct{ running, results []*handout }

func (w *worker) carryPull(request *delivery.Pull, listed listing) {
	if !w.isConnected() {
		w.refused(request.Number)
		return
	}
	w.carry(func() {
		t := w.anyTerm(func(*term) bool { return true })
		if t == nil {
			w.in(w.transit(), func() { w.refused(request.Number) })
			return
		}
		if !t.current() {
			w.goAstray(payload.PullWait)
		}
		t.tell(request, func() { t.observer.heardPull(w, &request.Pull, listed) })
	})
}

func (t *term) carryAnswer(answer delivery.Answer) {
	to := t.fleet.byInbox[answer.ReplyTo]
	w := to.worker
	var given []*handout
	for _, assigned := range answer.Firings {
		given = append(given, t.observer.byTicket[assigned.Ticket].handout)
	}
	w.carry(func() {
		switch {
		case w.isConnected() && answer.Refusal != nil:
			w.in(0, func() { w.refused(to.number) })
		case w.isConnected():
			w.in(0, func() { w.takeAnswer(to.number, given, answer.Interrupt) })
		case answer.Token != 0 && !w.imported:
			t.after(t.transit(), func() {
				t.tell(delivery.Replies{delivery.NoResponders(answer.Token)}, func() { t.observer.heardClosed(to, given) })
			})
		}
	})
}

// turnAwayWorkers is for the end of a term.
func (t *term) turnAwayWorkers() {
	answers := t.core.TurnAwayWorkers().Answer
	for _, input := range t.inputs {
		heard, _ := input.(core.Heard)
		if pull, ok := heard.Report.(*delivery.Pull); ok {
			answers = append(answers, delivery.Answer{ReplyTo: pull.ReplyTo, Refusal: delivery.ErrLeaderChanging})
		}
	}
	for _, answer := range answers {
		t.carryAnswer(answer)
	}
}
