package sim

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/natsched/natsched/scheduler/internal/sim/memjournal"
)

var errNoAnswer = errors.New("the server did not answer")

func isInjected(err error) bool { return errors.Is(err, errNoAnswer) }

// transit is how long a message takes.
func (w *world) transit() time.Duration { return w.upTo(w.settings.latency) }

// replyTime is transit for a reply, which is now and then late.
func (w *world) replyTime() time.Duration {
	if w.faults.strikes(lateReply, 40) {
		return w.upTo(pick(w, 50*ms, 50*ms, 500*ms))
	}
	return w.transit()
}

// write appends as the real journal does: it sends the same bytes on the same condition until it
// knows the outcome, or the writer has gone. A try that is on its way may land even after that.
func (w *world) write(seq uint64, body []byte, gone *bool, done func(error)) {
	body = bytes.Clone(body)
	unlessGone := func(wait time.Duration, next func()) {
		w.after(wait, func() {
			if !*gone {
				next()
			}
		})
	}
	var try func()
	try = func() {
		switch timeout := w.upTo(200 * ms); {
		case w.faults.strikes(lostWrite, 50):
			unlessGone(timeout, try)
		case w.faults.strikes(timedOutWriteLands, 30):
			// It arrives before or after the next try, and nobody hears how it went.
			w.after(w.upTo(2*timeout), func() { _ = w.land(seq, body) })
			unlessGone(timeout, try)
		default:
			w.after(w.transit(), func() {
				if err := w.land(seq, body); errors.Is(err, memjournal.ErrFull) {
					unlessGone(50*ms, try)
				} else {
					unlessGone(w.replyTime(), func() { done(err) })
				}
			})
		}
	}
	try()
}

// land is a write's arrival at the server.
func (w *world) land(seq uint64, body []byte) error {
	if w.journal.Holds(seq, body) {
		return nil
	}
	err := w.journal.Append(context.Background(), seq, body)
	if err == nil {
		w.report.Commits++
		w.hash(body)
		w.model.applyCommit(w.journal.Last(), body)
	}
	return err
}

// flakyLog reads the journal, and may fail before a scan or in the middle of one.
type flakyLog struct{ *world }

func (l flakyLog) Bounds(ctx context.Context) (first, last uint64, err error) {
	if l.faults.strikes(failedRead, 30) {
		return 0, 0, errNoAnswer
	}
	return l.journal.Bounds(ctx)
}

func (l flakyLog) Scan(ctx context.Context, from, through uint64, visit func(uint64, []byte) error) error {
	if from > through || !l.faults.strikes(failedRead, 12) {
		return l.journal.Scan(ctx, from, through, visit)
	}
	if err := l.journal.Scan(ctx, from, from+l.rand.Uint64N(through-from+1)-1, visit); err != nil {
		return err
	}
	return errNoAnswer
}
