package client

import (
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

const (
	// pullRetry is the pause after a pull that no leader took.
	pullRetry = 100 * time.Millisecond
	// refusedPullRetry is the pause after one that was refused, since the scheduler may be upgraded.
	refusedPullRetry = 10 * time.Second
	// lingerPerFiring lets news gather, since every pull lists all the firings in hand.
	lingerPerFiring = 10 * time.Microsecond
	// mostUnanswered is one pull that waits, and one on its way to take its place.
	mostUnanswered = 2
	// mostRemembered is how many pulls may still be answered. Older ones have long timed out.
	mostRemembered = 8
)

// puller is what a worker and the scheduler have told each other. Worker.mu guards it.
type puller struct {
	inbox   *nats.Subscription // This is nil for a worker that never pulls.
	started bool               // Its runner is as it should be, so it may offer places.
	refused bool               // Pulls are refused, so it subscribes instead.

	number, received uint64
	throttledAfter   uint64     // The answers up to this number were decided before the scheduler heard of a throttle.
	sent             []sentPull // These are later than received.
	lastError        error      // This was the connection's when the latest was sent.
	unanswered       error      // This is why the latest failed, if it did.
	notBefore        time.Time

	pulled map[string]*assignment // This indexes the firings in hand by ticket.
	// results wait for an answer. The first of them is the worker's result number firstResult.
	results     []payload.Result
	firstResult int
	news        int       // So many things have happened since the latest pull,
	newsAt      time.Time // and the first then.
	signedOff   bool      // The scheduler has heard that it has left, or cannot be told.
}

// sentPull is a request whose answer has not come.
type sentPull struct {
	number         uint64
	at             time.Time
	resultsThrough int  // It carried the results before this one.
	last           bool // It said that the worker is leaving, and listed no firing.
	failed         bool
}

func (w *Worker) free() int {
	if !w.started || w.refused || w.accepting.Err() != nil {
		return 0
	}
	places := min(w.cfg.Concurrency+w.pace.prefetch(), payload.MaxMaxInFlight)
	return max(places-w.busy-len(w.queue), 0)
}

// noteNews has another pull sent soon.
func (w *Worker) noteNews(now time.Time) {
	w.news++
	if w.news == 1 {
		w.newsAt = now
	}
	if w.news == 1 || w.news >= len(w.pulled) {
		w.wake.signal()
	}
}

// nextPullAt is when to send a pull, which may be in the past.
func (w *Worker) nextPullAt(now time.Time) time.Time {
	waiting, at := 0, now
	for _, pull := range w.sent {
		if timesOut := pull.at.Add(payload.PullTimeout); !pull.failed && timesOut.After(now) {
			waiting, at = waiting+1, timesOut
		}
	}
	switch {
	case now.Before(w.notBefore):
		return w.notBefore
	case w.news == 0 || waiting >= mostUnanswered:
		return at
	case w.news >= len(w.pulled):
		return now
	}
	return w.newsAt.Add(time.Duration(len(w.pulled)) * lingerPerFiring)
}

// composePull says all there is to say of the worker, and notes the request as sent.
func (w *Worker) composePull(now time.Time) payload.Pull {
	if last := len(w.sent) - 1; last >= 0 && !w.sent[last].failed && now.Sub(w.sent[last].at) >= payload.PullTimeout {
		w.pullFailed(&w.sent[last], w.whyUnanswered(), now)
	}
	w.number++
	request := payload.Pull{
		Worker: w.name, Subject: w.subject, Group: w.cfg.Group, Number: w.number, Received: w.received,
		MaxBytes: int(w.c.nc.MaxPayload()), Free: w.free(), Running: make([]string, 0, len(w.pulled)), Leaving: w.accepting.Err() != nil,
	}
	for ticket := range w.pulled {
		request.Running = append(request.Running, ticket)
	}
	// The scheduler keeps the tickets within half a message. JSON may write a byte of text as six.
	room, carried := int(w.c.nc.MaxPayload())/4/6, 0
	for ; carried < len(w.results) && room >= 0; carried++ {
		r := &w.results[carried]
		room -= len(r.Error) + len(r.Reply) + len(r.RetryAfter)
	}
	request.Results = slices.Clone(w.results[:carried])
	w.news = 0
	for _, later := range w.results[carried:] {
		request.Running = append(request.Running, later.Ticket)
		w.noteNews(now)
	}
	w.sent = append(w.sent[max(len(w.sent)+1-mostRemembered, 0):], sentPull{
		number: w.number, at: now, resultsThrough: w.firstResult + carried, last: request.Leaving && len(request.Running) == 0,
	})
	w.lastError = w.c.nc.LastError()
	return request
}

func (w *Worker) whyUnanswered() error {
	subject := payload.Subject(w.c.tenant, payload.OpPull)
	if denied := w.c.denial(w.lastError, subject, w.replySubject(0)); denied != nil {
		return denied
	}
	return w.c.noReply(subject)
}

func (w *Worker) replySubject(number uint64) string {
	return w.inbox.Subject[:len(w.inbox.Subject)-1] + strconv.FormatUint(number, 10)
}

// sendPull keeps the request out of the reconnect buffer, in which it would go stale.
func (w *Worker) sendPull(request *payload.Pull) {
	body, err := json.Marshal(request)
	if err == nil {
		err = w.c.checkConnected()
	}
	if err == nil {
		err = w.c.nc.PublishRequest(payload.Subject(w.c.tenant, payload.OpPull), w.replySubject(request.Number), body)
	}
	if err != nil {
		w.takeAnswer(request.Number, nil, err)
	}
}

// receiveAnswer runs for each message on the worker's inbox, in order.
func (w *Worker) receiveAnswer(msg *nats.Msg) {
	number, err := strconv.ParseUint(msg.Subject[min(len(msg.Sub.Subject)-1, len(msg.Subject)):], 10, 64)
	if err != nil {
		return
	}
	var answer *pulledAnswer
	if len(msg.Data) == 0 && msg.Header.Get("Status") == "503" {
		err = because(payload.Errorf(payload.CodeUnavailable, "nothing answers on %s", payload.Subject(w.c.tenant, payload.OpPull)), nats.ErrNoResponders)
	} else if err = w.c.refusalIn(payload.OpPull, msg); err == nil {
		answer, err = readAnswer(msg.Data)
	}
	w.takeAnswer(number, answer, err)
}

func (w *Worker) takeAnswer(number uint64, answer *pulledAnswer, err error) {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	at := slices.IndexFunc(w.sent, func(pull sentPull) bool { return pull.number == number })
	if at < 0 {
		return // A later one has been answered, so the scheduler takes this answer for lost.
	}
	defer w.wake.signal()
	if err != nil {
		w.pullFailed(&w.sent[at], err, now)
		return
	}
	pull := w.sent[at]
	w.sent, w.received, w.unanswered, w.notBefore = w.sent[at+1:], number, nil, time.Time{}
	w.results, w.firstResult = w.results[pull.resultsThrough-w.firstResult:], pull.resultsThrough
	w.signedOff = w.signedOff || pull.last && len(answer.firings) == 0
	w.refused, w.captured = false, answer.subscribe
	w.adjustSubscription()
	for i := range answer.firings {
		w.receivePulled(&answer.firings[i], &pull, now)
	}
	for _, ticket := range answer.interrupt {
		w.interrupt(ticket, now)
	}
	if len(w.sent) == 0 {
		w.noteNews(now)
	}
}

func (w *Worker) receivePulled(a *assignment, pull *sentPull, now time.Time) {
	w.pulled[a.ticket] = a
	// If this process has stood still for so long, the firing may be another worker's by now, or removed.
	stale := now.Sub(pull.at) >= max(a.firing.Ack, payload.PullTimeout)
	if stale || pull.number <= w.throttledAfter || w.accepting.Err() != nil {
		w.giveBack(a, now)
		return
	}
	w.accept(a, now)
}

func (w *Worker) pullFailed(pull *sentPull, cause error, now time.Time) {
	pull.failed = true
	if pull.number != w.number {
		return
	}
	w.unanswered, w.notBefore = cause, now.Add(pullRetry)
	w.signedOff = w.signedOff || pull.last && len(w.results) == 0
	if w.started && (w.refused || errors.Is(cause, ErrForbidden) || errors.Is(cause, ErrInvalid)) {
		w.fallBackToReplies(cause, now)
	}
}

func (w *Worker) fallBackToReplies(cause error, now time.Time) {
	w.warnOnce(&w.warnedOfRefusal, "this worker cannot pull, so it subscribes and replies: it queues all that its runner allows, and cannot be interrupted", slog.Any("error", cause))
	w.refused, w.notBefore = true, now.Add(refusedPullRetry)
	if errors.Is(cause, ErrForbidden) && w.received == 0 {
		w.notBefore = now.Add(payload.MaxAhead) // It never had the right, and each try would be a violation in the server's log.
	}
	w.adjustSubscription()
}
