package scheduler

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// fakeWorker keeps to the worker's side of the pull protocol. It runs the rig's script on each firing.
type fakeWorker struct {
	sender               *fakeSender
	name, subject, group string
	places               int

	mu               sync.Mutex
	number, received uint64
	askedAt          map[uint64]time.Time
	next             *time.Timer
	running          []handled
	results          []unanswered
	leaving, left    bool

	// These are its faults.
	frozen, disconnected bool
	inbox                []Answer // These have come while it was frozen.
	answersToLose        int
	requestsToLose       int

	observed
}

// observed is what a worker has seen.
type observed struct {
	refusals                      int
	toldToSubscribe               bool
	largestAnswer, largestRequest int
}

func (w *fakeWorker) seen() (seen observed) {
	w.change(func() { seen = w.observed })
	return seen
}

// handled is a firing that a worker has in hand.
type handled struct {
	ticket string
	*arrival
}

// unanswered is a result that is sent until the request with this number, or a later one, is answered.
type unanswered struct {
	payload.Result
	from uint64
}

// worker starts one in the default group.
func (r *rig) worker(subject string, places int) *fakeWorker { return r.workerIn("", subject, places) }

func (r *rig) workerIn(group, subject string, places int) *fakeWorker {
	s := r.sender
	s.leader.Store(r.Scheduler)
	w := &fakeWorker{sender: s, subject: subject, group: group, places: places, askedAt: map[uint64]time.Time{}}
	s.mu.Lock()
	if s.workers == nil {
		s.workers = map[string]*fakeWorker{}
	}
	w.name = fmt.Sprint("worker", len(s.workers))
	s.workers[w.name] = w
	s.mu.Unlock()
	w.change(w.pull)
	return w
}

// failOver kills the leader, and has the workers find the next.
func (r *rig) failOver() {
	synctest.Wait()
	r.kill()
	r.startForWorkers()
}

func (r *rig) startForWorkers() {
	r.start()
	r.sender.leader.Store(r.Scheduler)
}

func (w *fakeWorker) with(use func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use()
}

// change is for a test, and waits until the scheduler has seen what came of it.
func (w *fakeWorker) change(edit func()) {
	synctest.Wait()
	w.with(edit)
	synctest.Wait()
}

// freeze stops the process, with its connection open.
func (w *fakeWorker) freeze() { w.change(func() { w.frozen = true }) }

func (w *fakeWorker) thaw() {
	var inbox []Answer
	w.change(func() { w.frozen, inbox, w.inbox = false, w.inbox, nil })
	w.sender.mu.Lock()
	for _, answer := range inbox {
		w.hear(answer)
	}
	w.sender.mu.Unlock()
	w.change(w.pull)
}

// disconnect closes its connection. If it never reconnects, it has been killed.
func (w *fakeWorker) disconnect() { w.change(func() { w.disconnected = true }) }

func (w *fakeWorker) reconnect() {
	w.change(func() {
		w.disconnected = false
		w.pull()
	})
}

// leave takes no more firings, and stops once those that it has have ended.
func (w *fakeWorker) leave() {
	w.change(func() {
		w.leaving = true
		w.pull()
	})
}

// pull needs the lock.
func (w *fakeWorker) pull() {
	if w.frozen || w.disconnected || w.left {
		return
	}
	w.number++
	w.askedAt[w.number] = time.Now()
	request := payload.Pull{
		Worker: w.name, Subject: w.subject, Group: w.group, Number: w.number, Received: w.received, Free: max(w.places-len(w.running), 0), Leaving: w.leaving,
		Running: Each(w.running, func(j handled) string { return j.ticket }),
		Results: Each(w.results, func(u unanswered) payload.Result { return u.Result }),
	}
	w.largestRequest = max(w.largestRequest, len(Must(json.Marshal(request))))
	w.pullAfter(payload.PullTimeout)
	if w.requestsToLose > 0 {
		w.requestsToLose--
	} else if err := w.sender.leader.Load().Pull(request, fmt.Sprint(w.name, " ", w.number)); err != nil {
		w.refused()
	}
}

func (w *fakeWorker) refused() {
	w.refusals++
	w.pullAfter(100 * ms)
}

func (w *fakeWorker) pullAfter(d time.Duration) {
	if w.next != nil {
		w.next.Stop()
	}
	w.next = time.AfterFunc(d, func() { w.with(w.pull) })
}

// answerWorker is what NATS does with an answer.
func (s *fakeSender) answerWorker(answer Answer, report func(Report)) {
	name, _, _ := strings.Cut(answer.ReplyTo, " ")
	w, arrives := s.workers[name], false
	if w == nil {
		s.strayAnswers = append(s.strayAnswers, answer)
		return
	}
	w.with(func() {
		w.largestAnswer = max(w.largestAnswer, len(answer.AppendFrame(nil)))
		switch {
		case w.disconnected || w.left:
			if answer.Token != 0 {
				report(Replies{NoResponders(answer.Token)})
			}
		case w.frozen:
			w.inbox = append(w.inbox, answer)
		case w.answersToLose > 0 && len(answer.Firings)+len(answer.Interrupt) > 0:
			w.answersToLose--
		default:
			arrives = true
		}
	})
	if arrives {
		w.hear(answer)
	}
}

// hear needs the sender's lock, since it runs the script.
func (w *fakeWorker) hear(answer Answer) {
	var number uint64
	Must(fmt.Sscan(answer.ReplyTo, new(string), &number))
	var started []*arrival
	w.with(func() {
		switch {
		case number <= w.received:
		case answer.Refusal != nil:
			w.refused()
		default:
			started = w.take(number, answer)
		}
	})
	for _, a := range started {
		w.sender.hand(a)
	}
}

func (w *fakeWorker) take(number uint64, answer Answer) (started []*arrival) {
	w.received, w.toldToSubscribe = number, answer.Subscribe
	w.results = slices.DeleteFunc(w.results, func(u unanswered) bool { return u.from <= number })
	for _, j := range w.running {
		if slices.Contains(answer.Interrupt, j.ticket) {
			j.interrupted.Store(true)
		}
	}
	for _, given := range answer.Firings {
		if time.Since(w.askedAt[number]) > max(given.Firing.Confirm, payload.PullTimeout) {
			w.addResult(given.Ticket, Unsent, 0)
			continue
		}
		a := w.sender.newArrival(given.Firing, given.Firing.Message)
		a.worker, a.respond = w, func(verdict Verdict, wait time.Duration) { w.with(func() { w.finish(given.Ticket, verdict, wait) }) }
		w.running, started = append(w.running, handled{given.Ticket, a}), append(started, a)
	}
	if number == w.number {
		w.left = w.leaving && len(w.running)+len(w.results) == 0
		w.pull()
	}
	return started
}

func (w *fakeWorker) finish(ticket string, verdict Verdict, wait time.Duration) {
	w.running = slices.DeleteFunc(w.running, func(j handled) bool { return j.ticket == ticket })
	w.addResult(ticket, verdict, wait)
	w.pull()
}

func (w *fakeWorker) addResult(ticket string, verdict Verdict, wait time.Duration) {
	result := resultOf(verdict, wait)
	result.Ticket = ticket
	w.results = append(w.results, unanswered{result, w.number + 1})
}

func (w *fakeWorker) String() string { return w.name }

// runs gives each firing as its job and its attempt.
func runs(as []*arrival) string {
	return strings.Join(Each(as, func(a *arrival) string { return fmt.Sprint(a.JobID, "#", a.Attempt) }), " ")
}
