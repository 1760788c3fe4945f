package journal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/scheduler/sleep"
)

// On a cluster, a stream's deposed leader answers for a few seconds from what it
// had. So an answer that commits are not there counts only once it has lasted.
const deposedFor = 10 * time.Second

var (
	errBehind = errors.New("the server that answered lacks commits that were written")
	errLost   = errors.New("commits that were written are gone")
)

// highWater is the last commit known to have been written.
type highWater struct {
	mu sync.Mutex
	// seen is when the stream last answered, by the server's clock. One that was created later is
	// a restored one. Creation times cannot be compared, since replicas each give their own.
	seen        time.Time
	last        uint64
	behindSince time.Time
}

func (w *highWater) mark() (last uint64, seen time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last, w.seen
}

func (w *highWater) raise(last uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last > w.last {
		w.last, w.behindSince = last, time.Time{}
	}
}

// check takes a report of the stream, asked for when the last commit was known
// to be at least known. It returns errBehind until doubt has passed, and then errLost.
func (w *highWater) check(info *jetstream.StreamInfo, known uint64, doubt time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := info.State.LastSeq
	if info.Created.After(w.seen) {
		w.last, known = last, last
	}
	w.seen = slices.MaxFunc([]time.Time{w.seen, info.Created, info.TimeStamp}, time.Time.Compare)
	if last >= known {
		w.last, w.behindSince = max(w.last, last), time.Time{}
		return nil
	}
	if w.behindSince = cmp.Or(w.behindSince, time.Now()); time.Since(w.behindSince) < doubt {
		return errBehind
	}
	return errLost
}

// isGone reports whether to believe that a commit, first missed at a time, is not in the journal.
func (j *Journal) isGone(ctx context.Context, seq uint64, missedAt time.Time) bool {
	if j.doubt == 0 {
		return true
	}
	first, _, err := j.Bounds(ctx)
	return errors.As(err, new(*LostError)) || err == nil && (first > seq || time.Since(missedAt) >= j.doubt)
}

// readSurely returns [jetstream.ErrMsgNotFound] only for a commit that is really not there.
func (j *Journal) readSurely(ctx context.Context, seq uint64) ([]byte, error) {
	for began := time.Now(); ; {
		frame, err := j.readFrame(ctx, seq)
		if !errors.Is(err, jetstream.ErrMsgNotFound) || j.isGone(ctx, seq, began) {
			return frame, err
		}
		if !sleep.For(ctx, retryPause) {
			return nil, context.Cause(ctx)
		}
	}
}
