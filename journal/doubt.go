package journal

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// On a cluster, a stream's deposed leader answers for a few seconds from what it
// had. So an answer that commits are not there counts only once it has lasted.
const deposedFor = 10 * time.Second

var errBehind = errors.New("the server that answered lacks commits that were written")

// highWater is the last commit known to have been written.
type highWater struct {
	mu          sync.Mutex
	last        uint64
	behindSince time.Time
}

func (w *highWater) mark() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last
}

func (w *highWater) raise(last uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last, w.behindSince = max(w.last, last), time.Time{}
}

// believe takes a report of the last commit, asked for when the mark was as given.
func (w *highWater) believe(last, mark uint64, doubt time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last >= mark {
		w.last, w.behindSince = max(w.last, last), time.Time{}
		return true
	}
	if w.behindSince.IsZero() {
		w.behindSince = time.Now()
	}
	if time.Since(w.behindSince) < doubt {
		return false
	}
	w.last, w.behindSince = last, time.Time{}
	return true
}

// isGone reports whether to believe that a commit, first missed at a time, is not in the journal.
func (j *Journal) isGone(ctx context.Context, seq uint64, missedAt time.Time) bool {
	if j.doubt == 0 {
		return true
	}
	info, err := j.info(ctx)
	return err == nil && (info.State.FirstSeq > seq || time.Since(missedAt) >= j.doubt)
}

// readSurely returns [jetstream.ErrMsgNotFound] only for a commit that is really not there.
func (j *Journal) readSurely(ctx context.Context, seq uint64) ([]byte, error) {
	for began := time.Now(); ; {
		frame, err := j.readFromLeader(ctx, seq)
		if !errors.Is(err, jetstream.ErrMsgNotFound) || j.isGone(ctx, seq, began) {
			return frame, err
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}
