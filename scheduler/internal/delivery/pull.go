package delivery

import (
	"cmp"
	"slices"

	"github.com/natsched/natsched/payload"
)

// Pull is a worker's request, which has been validated.
type Pull struct {
	payload.Pull
	ReplyTo string
}

// Answer goes to a worker's inbox.
type Answer struct {
	ReplyTo string
	// Token names a reply subject, on which the server says if the worker's connection is closed. Zero asks for none.
	Token     uint64
	Firings   []Assigned
	Interrupt []string // These are tickets.
	Subscribe bool
	// Refusal is sent in place of all else. The worker then sends its results again.
	Refusal error
}

// Assigned is a firing as one worker gets it.
type Assigned struct {
	Firing *Firing
	Ticket string
}

// ErrLeaderChanging turns a pull away.
var ErrLeaderChanging = payload.Errorf(payload.CodeUnavailable, "the tenant's leader is changing: try again")

// pull takes a request. It says all there is to know, so whatever the worker was given and does not list has been lost.
func (r *roster) pull(request *Pull) {
	name := workerName{request.Worker, request.Subject, request.Group}
	w, known := r.byName[name]
	switch {
	case r.isOvertaken(name, request.Number):
		// A later request has overtaken it, and carried its results too.
		r.out.Answer = append(r.out.Answer, Answer{ReplyTo: request.ReplyTo})
		return
	case !known && len(r.workers) == maxWorkers:
		r.refuse(request.ReplyTo, payload.Errorf(payload.CodeFull, "the tenant has %d workers already: run fewer, with more concurrency", maxWorkers))
		return
	case !known:
		w = r.join(name, request)
	case w.waiting:
		r.answer(w)
	}
	r.hearFrom(w, request)
	err := cmp.Or(r.takeResults(w, request.Results), r.takeRunning(w, request.Running))
	inTransit := r.reconcile(w, request.Received)
	if err != nil {
		w.answer.Refusal = err
		r.answerSoon(w)
		return
	}
	isOverfull := w.hasTooManyTickets()
	if !w.leaving && !isOverfull {
		r.setFree(w, max(request.Free-inTransit, 0))
		r.offerUnassigned(w)
	}
	// A new worker learns at once that it may pull, and one that has finished that it may go.
	// One that is overfull can forget its results only once it has been answered.
	if !known || w.hasLeft() || w.hasUntoldInterrupt() || isOverfull && len(request.Results) > 0 {
		r.answerSoon(w)
	}
	r.checkBy(r.answerBy(w))
}

func (r *roster) hearFrom(w *worker, request *Pull) {
	r.forgetTokens(w)
	recount := w.silent || w.leaving != request.Leaving
	w.number, w.replyTo, w.leaving = request.Number, request.ReplyTo, request.Leaving
	w.maxMessage = min(r.MaxMessage, cmp.Or(request.MaxBytes, r.MaxMessage))
	w.waiting, w.since, w.silence = true, r.Real, silence{}
	if recount {
		r.recount(w.pool)
	}
}

func (r *roster) takeResults(w *worker, results []payload.Result) (err error) {
	for i := range results {
		a, unknown := r.listed(w, results[i].Ticket)
		err = cmp.Or(err, unknown)
		if a == nil || a.ended {
			continue
		}
		switch reply := readResult(&results[i]); reply.verdict {
		case Taken:
		case Unsent:
			r.takeBack(a, Unsent)
		default:
			r.finish(a, reply.outcome())
		}
	}
	return err
}

func (r *roster) takeRunning(w *worker, tickets []string) (err error) {
	for _, ticket := range tickets {
		_, unknown := r.listed(w, ticket)
		err = cmp.Or(err, unknown)
	}
	return err
}

// listed notes that a worker's latest request names a ticket. One that is not on the books becomes a claim.
func (r *roster) listed(w *worker, ticket string) (*assignment, error) {
	a := w.byTicket[ticket]
	if a == nil {
		decoded, err := decodeTicket(ticket)
		if err != nil {
			return nil, err
		}
		a = r.claim(w, ticket, decoded)
	}
	a.listedIn = w.number
	return a, nil
}

// reconcile drops the assignments that a request has left out, and counts those that may still be on their way.
func (r *roster) reconcile(w *worker, received uint64) (inTransit int) {
	r.dropAssignments(w, func(a *assignment) bool {
		switch {
		case a.listedIn == w.number:
			return false
		case a.ended:
		case a.sentIn > received:
			inTransit++
			return false
		default:
			r.takeBack(a, Withdrawn)
		}
		return true
	})
	w.unconfirmed = inTransit > 0
	return inTransit
}

// hasTooManyTickets keeps a worker's request within a message, with room for its errors.
func (w *worker) hasTooManyTickets() bool { return w.ticketBytes >= w.maxMessage/2 }

func (w *worker) isBusy() bool {
	return slices.ContainsFunc(w.assignments, func(a *assignment) bool { return !a.ended })
}

func (w *worker) hasLeft() bool { return w.leaving && !w.isBusy() }

func (w *worker) hasUntoldInterrupt() bool {
	return slices.ContainsFunc(w.assignments, func(a *assignment) bool { return a.isInterrupted() && !a.told })
}

// answerSoon has a waiting request answered at the end of the step, with all that the worker is given until then.
func (r *roster) answerSoon(w *worker) {
	if w.waiting && !w.answerDue {
		w.answerDue, r.toAnswer = true, append(r.toAnswer, w)
	}
}

// askToSubscribe reports whether any of a subject's workers has yet to hear that a stream
// captures it, as one that was created just now. Such a worker would miss a firing that is published.
func (r *roster) askToSubscribe(subject string) (asked bool) {
	for _, p := range r.pools {
		if !payload.Covers(p.Subject, subject) || !r.Routes.Captures(p.Subject) {
			continue
		}
		for _, w := range p.members {
			isPrompt := w.waiting || r.Real.Sub(w.since) < pingInterval
			if !w.subscribes && !w.leaving && isPrompt {
				r.answerSoon(w)
				asked = true
			}
		}
	}
	return asked
}

func (r *roster) sendAnswers() {
	if r.hasInterrupts {
		r.hasInterrupts = false
		for _, w := range r.workers {
			if w.hasUntoldInterrupt() {
				r.answerSoon(w)
			}
		}
	}
	for _, w := range r.toAnswer {
		if !w.answerDue {
			continue // A newer request has had the older answered already.
		}
		r.answer(w)
		if w.hasLeft() {
			r.dismiss(w)
		}
	}
	clear(r.toAnswer)
	r.toAnswer = r.toAnswer[:0]
}

func (r *roster) answer(w *worker) {
	answer := w.answer
	w.subscribes = r.Routes.Captures(w.name.subject)
	answer.ReplyTo, answer.Subscribe = w.replyTo, w.subscribes
	// An answer may be lost, so each repeats the interrupts.
	room := w.maxMessage - signalBytes - w.answerBytes
	for _, a := range w.assignments {
		if a.isInterrupted() && room >= signalBytes+len(a.ticket) {
			room -= signalBytes + len(a.ticket)
			answer.Interrupt, a.told = append(answer.Interrupt, a.ticket), true
		}
	}
	r.setFree(w, 0)
	w.answer, w.answerBytes, w.answerDue, w.waiting, w.since = Answer{}, 0, false, false, r.Real
	answer.Token = r.newToken()
	w.answerToken, r.byToken[answer.Token] = answer.Token, w
	r.out.Answer = append(r.out.Answer, answer)
	r.checkBy(r.Real.Add(pingInterval))
}

func (r *roster) refuse(replyTo string, err error) {
	r.out.Answer = append(r.out.Answer, Answer{ReplyTo: replyTo, Refusal: err})
}

func (r *roster) turnAway() (answers []Answer) {
	for _, w := range r.workers {
		if w.waiting {
			answers = append(answers, Answer{ReplyTo: w.replyTo, Refusal: ErrLeaderChanging})
		}
	}
	return answers
}
