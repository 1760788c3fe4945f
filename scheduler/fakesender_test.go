package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
)

// Verdict is what a fake receiver wants to come of a firing. It says so as a real one would.
type Verdict = delivery.Verdict

const (
	Delivered    = delivery.Delivered
	NoSubscriber = delivery.NoSubscriber
	Unsent       = delivery.Unsent
	Failed       = delivery.Failed
	Dead         = delivery.Dead
	Taken        = delivery.Taken
	Snoozed      = delivery.Snoozed
	Throttled    = delivery.Throttled
)

// The fake NATS has one stream, which captures the subjects that begin so.
const fakeStream, capturedPrefix = "STREAM", "work.stream"

// arrival is a firing as its receiver sees it.
type arrival struct {
	*Firing
	header  payload.Header
	payload string
	at      time.Time
	worker  *fakeWorker // This is nil unless the firing was pulled.

	interrupted atomic.Bool
	dealtWith   atomic.Bool // Until then its subscriber says that it is at work.
	respond     func(Verdict, time.Duration)
}

func (a *arrival) end(verdict Verdict) { a.endWithWait(verdict, 0) }

// endWithWait also sends Retry-After.
func (a *arrival) endWithWait(verdict Verdict, wait time.Duration) {
	a.dealtWith.Store(true)
	a.respond(verdict, wait)
}

func (a *arrival) keepWorking(interval time.Duration) {
	if !a.dealtWith.Load() {
		a.respond(Taken, 0)
		time.AfterFunc(interval, func() { a.keepWorking(interval) })
	}
}

// answer is a script that ends every firing at once.
func answer(verdict Verdict) func(*arrival) {
	return func(a *arrival) { a.end(verdict) }
}

// answerAfter is a script whose firings take a while.
func answerAfter(d time.Duration, verdict Verdict) func(*arrival) {
	return func(a *arrival) { time.AfterFunc(d, func() { a.end(verdict) }) }
}

// leaveRunning is a script under which the test ends firings itself, and has as long as it likes.
func leaveRunning(*arrival) {}

// sayNothing is a script for a subscriber that does not reply, or not in time.
func sayNothing(a *arrival) { a.dealtWith.Store(true) }

// resultOf puts a verdict into a receiver's words.
func resultOf(verdict Verdict, wait time.Duration) (result payload.Result) {
	result.Reply = map[Verdict]string{
		Unsent: payload.ReplyReturned, Dead: payload.ReplyDead, Taken: payload.ReplyWorking, Snoozed: payload.ReplySnooze, Throttled: payload.ReplyThrottle,
	}[verdict]
	if verdict.IsFailure() {
		result.Error = "it broke"
	}
	if wait > 0 {
		result.RetryAfter = payload.FormatDuration(wait)
	}
	return result
}

// fakeSender stands for NATS and for callbacks' servers. It hands each firing to a script, whichever way it goes.
type fakeSender struct {
	now    func() time.Time
	leader atomic.Pointer[Scheduler] // Workers' requests go here.

	mu       sync.Mutex
	script   func(*arrival)
	arrivals []*arrival
	calls    map[*Firing]*arrival
	workers  map[string]*fakeWorker
	listener bool // Somebody subscribes beside the workers.
	copies   []*arrival
	mapped   string // This subject leads to the stream, which its route does not show.
	// strayAnswers are to requests that a test has made by hand.
	strayAnswers []Answer
}

func (s *fakeSender) RouteOf(subject string) Route {
	if strings.HasPrefix(subject, capturedPrefix) {
		return Route{Stream: fakeStream}
	}
	return Route{}
}

func (s *fakeSender) Captures(pattern string) bool { return payload.Covers(pattern, capturedPrefix) }
func (s *fakeSender) HasStream(name string) bool   { return name == fakeStream }

func (s *fakeSender) Send(out Outgoing, report func(Report)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, message := range out.Publish {
		s.publish(message, report)
	}
	if len(out.Publish) > 0 {
		report(Flushed{Count: len(out.Publish)})
	}
	for _, f := range out.Call {
		s.call(f, report)
	}
	for _, f := range out.HangUp {
		s.calls[f].interrupted.Store(true)
		s.calls[f].end(Failed)
	}
	for _, answer := range out.Answer {
		s.answerWorker(answer, report)
	}
}

func (s *fakeSender) newArrival(f *Firing, message func(payload.Header) []byte) *arrival {
	a := &arrival{Firing: f, header: payload.Header{}, at: s.now()}
	a.payload = string(message(a.header))
	return a
}

func (s *fakeSender) hand(a *arrival) {
	s.arrivals = append(s.arrivals, a)
	s.script(a)
}

func (s *fakeSender) publish(message Publication, report func(Report)) {
	a := s.newArrival(message.Firing, message.Message)
	if a.Target == s.mapped {
		message.Stream = fakeStream
	}
	a.respond = func(verdict Verdict, wait time.Duration) {
		if message.Token != 0 {
			report(Replies{replyTo(&message, verdict, wait)})
		}
	}
	switch {
	case !message.Copy:
		s.hand(a)
		a.keepWorking(cmp.Or(message.Ack, payload.DefaultAck) / 2)
	case s.listener:
		s.copies = append(s.copies, a)
	default:
		a.end(NoSubscriber)
	}
}

func replyTo(message *Publication, verdict Verdict, wait time.Duration) Reply {
	result := resultOf(verdict, wait)
	switch {
	case verdict == NoSubscriber:
		return NoResponders(message.Token)
	case verdict == Unsent:
		return NotSent(message.Token, "")
	case message.Stream != "" && verdict != Taken:
		return StreamReply(message.Token, StreamAck{Stream: message.Stream, Sequence: 1, Refusal: result.Error})
	}
	header := payload.Header{}
	for name, value := range map[string]string{payload.HeaderReply: result.Reply, payload.HeaderError: result.Error, payload.HeaderRetryAfter: result.RetryAfter} {
		if value != "" {
			header[name] = []string{value}
		}
	}
	reply, _ := SubscriberReply(message.Token, header, nil)
	return reply
}

func (s *fakeSender) call(f *Firing, report func(Report)) {
	a := s.newArrival(f, f.Message)
	a.respond = func(verdict Verdict, wait time.Duration) {
		report(Called{Firing: f, NotSent: verdict == Unsent, Error: resultOf(verdict, 0).Error, RetryAfter: wait})
	}
	if s.calls == nil {
		s.calls = map[*Firing]*arrival{}
	}
	s.calls[f] = a
	s.hand(a)
}

func (s *fakeSender) mapToStream(subject string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mapped = subject
}

// listen subscribes beside the workers.
func (s *fakeSender) listen() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = true
}

func (s *fakeSender) takeCopies() (taken []*arrival) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, s.copies = s.copies, nil
	return taken
}

// takeStrayAnswers gives those to one reply subject, and drops the rest.
func (s *fakeSender) takeStrayAnswers(replyTo string) (taken []Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, s.strayAnswers = s.strayAnswers, nil
	return slices.DeleteFunc(taken, func(a Answer) bool { return a.ReplyTo != replyTo })
}
