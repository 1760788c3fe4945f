package scheduler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const smallMessage = 8 << 10

func smallMessages(c *Config) { c.MaxMessage = smallMessage }

// ask sends a request as the worker "by-hand", and gives the answers that have come since the last, after a second.
func (r *rig) ask(request payload.Pull) []Answer {
	request.Worker, request.Subject = "by-hand", "work"
	Check(r.Pull(request, fmt.Sprint("inbox.", request.Number)))
	r.wait(payload.PullWait)
	return r.sender.takeStrayAnswers(fmt.Sprint("inbox.", request.Number))
}

func TestAnswerFitsAMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 100)
		var want []string
		for i := range 40 {
			want = append(want, fmt.Sprint(i))
			r.add(payload.Spec{ID: want[i], Delay: sec, Payload: make([]byte, i%4*1800), Headers: payload.Header{"X-Pad": {strings.Repeat("h", 500)}}})
		}
		r.wait(sec)
		Equal(t, "order", jobIDs(r.take()), want)
		if w.seen().largestAnswer > smallMessage || w.seen().largestAnswer < smallMessage/2 {
			t.Errorf("the largest answer has %d bytes, and a message %d", w.seen().largestAnswer, smallMessage)
		}
		r.checkEmpty()
	}, smallMessages)
}

func TestLargestJobThatIsAcceptedCanBePulled(t *testing.T) {
	for _, id := range []string{"job", strings.Repeat("j", payload.MaxIDBytes)} {
		withOneRig(t, func(r *rig) {
			w := r.worker(id, 1)
			r.script(answer(Dead))
			spec := payload.Spec{ID: id, Target: id, Key: id, Zone: "America/Argentina/Buenos_Aires", Immediate: true, Payload: make([]byte, smallMessage)}
			for code(r.try(spec)) == payload.CodeTooLarge {
				spec.Payload = spec.Payload[16:]
			}
			Equal(t, "its payload", len(r.takeOne().payload), len(spec.Payload))
			// A firing that stands alone has a longer ticket.
			Must(r.Retry(r.ctx, payload.ByID(id)).Wait(r.ctx))
			Equal(t, "its payload when retried", len(r.takeOne().payload), len(spec.Payload))
			if w.seen().largestAnswer > smallMessage {
				t.Errorf("the answer has %d bytes", w.seen().largestAnswer)
			}
		}, smallMessages)
	}
}

func TestRequestFitsAMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		w := r.worker("work", 1000)
		r.script(answerAfter(sec, Delivered))
		for i := range 100 {
			r.add(dueNow(fmt.Sprintf("%0200d", i)))
		}
		r.wait(20 * sec)
		Equal(t, "sent", len(r.take()), 100)
		if w.seen().largestRequest > smallMessage*3/4 || w.seen().largestRequest < smallMessage/4 {
			t.Errorf("the largest request has %d bytes, and a message %d", w.seen().largestRequest, smallMessage)
		}
		r.checkEmpty()
	}, smallMessages)
}

func TestInvalidPullIsRefused(t *testing.T) {
	withOneRig(t, func(r *rig) {
		for field, spoil := range map[string]func(*payload.Pull){
			"worker":  func(p *payload.Pull) { p.Worker = "" },
			"group":   func(p *payload.Pull) { p.Group = "two words" },
			"number":  func(p *payload.Pull) { p.Received = p.Number },
			"free":    func(p *payload.Pull) { p.Free = -1 },
			"subject": func(p *payload.Pull) { p.Subject = "" },
			"target":  func(p *payload.Pull) { p.Subject = "a..b" },
		} {
			request := payload.Pull{Worker: "w", Subject: "work", Number: 1, Free: 1}
			spoil(&request)
			Equal(t, "the refusal", code(0, r.Pull(request, "inbox")), payload.Code("invalid_"+field))
		}
		Equal(t, "runners", len(Must(r.Runners(r.ctx)).Runners), 0)
	})
}

func TestWorkerCannotPullACallback(t *testing.T) {
	withOneRig(t, func(r *rig) {
		w := r.worker("https://example.com", 1)
		r.add(payload.Spec{Target: "https://example.com", Immediate: true})
		Equal(t, "who has it", r.takeOne().worker, nil)
		Equal(t, "refused, and runners", []any{w.seen().refusals > 0, len(Must(r.Runners(r.ctx)).Runners)}, []any{true, 0})
	})
}

func TestBadTicketIsRefusedAndLosesNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.ask(payload.Pull{Number: 1})
		spec := dueNow("")
		spec.Tags = []string{"a-long-tag"}
		r.addMany("job", 2, spec)
		given := r.ask(payload.Pull{Number: 2, Received: 1, Free: 2})[0].Firings
		done, running := given[0].Ticket, given[1].Ticket
		for i, bad := range []string{"", "job0", "not a ticket", running[:8], running[:len(running)-4]} {
			answers := r.ask(payload.Pull{Number: uint64(3 + i), Received: 2, Running: []string{running}, Results: []payload.Result{{Ticket: bad}, {Ticket: done}}})
			Equal(t, "the refusal of "+bad, code(0, answers[0].Refusal), "invalid_ticket")
		}
		Equal(t, "what is left", Each(r.list(payload.StateRunning), func(j payload.Job) string { return j.ID }), []string{"job1"})
		Equal(t, "confirmed", r.stats().Confirmed, 1)
	})
}

func TestOvertakenRequestAndRepeatedResultChangeNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.ask(payload.Pull{Number: 1})
		r.add(payload.Spec{Immediate: true, Backoff: ms})
		failure := []payload.Result{{Ticket: r.ask(payload.Pull{Number: 2, Received: 1, Free: 1})[0].Firings[0].Ticket, Error: "it broke"}}
		retry := r.ask(payload.Pull{Number: 4, Received: 2, Free: 1, Results: failure})[0].Firings[0]
		Equal(t, "firings for an overtaken request", len(r.ask(payload.Pull{Number: 3, Received: 2, Free: 1})[0].Firings), 0)
		for number := uint64(5); number < 8; number++ {
			// The result is left out once, so that it is news again the next time.
			r.ask(payload.Pull{Number: number, Received: 4, Running: []string{retry.Ticket}, Results: failure[:number%2]})
		}
		job := r.get("job")
		Equal(t, "the job", []any{retry.Firing.Attempt, job.State, job.Failures}, []any{2, payload.StateRunning, 1})
	})
}

func TestResultThatCannotBeReadIsAFailureThatSaysWhy(t *testing.T) {
	for words, result := range map[string]payload.Result{
		"is not known":      {Reply: "later"},
		"asked to throttle": {Reply: payload.ReplyThrottle, RetryAfter: "soon"},
		"asked to snooze":   {Reply: payload.ReplySnooze, RetryAfter: "soon"},
	} {
		withOneRig(t, func(r *rig) {
			r.ask(payload.Pull{Number: 1})
			r.add(payload.Spec{Immediate: true, Backoff: time.Hour})
			result.Ticket = r.ask(payload.Pull{Number: 2, Received: 1, Free: 1})[0].Firings[0].Ticket
			r.ask(payload.Pull{Number: 3, Received: 2, Results: []payload.Result{result}})
			if job := r.get("job"); job.Failures != 1 || !strings.Contains(job.LastError, words) {
				t.Errorf("%d failures, and the error %q", job.Failures, job.LastError)
			}
		})
	}
}
