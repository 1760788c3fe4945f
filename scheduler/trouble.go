package scheduler

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// troubleAfter outlasts an election, which mends itself.
const troubleAfter = 15 * time.Second

// trouble tells failures that last from those that pass. It is safe for concurrent use.
type trouble struct {
	what string
	log  *slog.Logger
	warn rate.Sometimes

	mu          sync.Mutex
	began, seen time.Time
	cause       error
}

func newTrouble(what string, log *slog.Logger) *trouble {
	return &trouble{what: what, log: log, warn: rate.Sometimes{Interval: time.Minute}}
}

// note takes the result of each try.
func (t *trouble) note(err error) {
	t.mu.Lock()
	if err == nil || t.cause == nil || time.Since(t.seen) > troubleAfter {
		t.began = time.Now()
	}
	t.seen, t.cause = time.Now(), err
	t.mu.Unlock()
	if lasting := t.err(); lasting != nil {
		t.warn.Do(func() { t.log.Error(t.what+"; still trying", "error", err) })
	}
}

// err is nil unless tries have failed for a while, and still do.
func (t *trouble) err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cause == nil || t.seen.Sub(t.began) < troubleAfter || time.Since(t.seen) > troubleAfter {
		return nil
	}
	return fmt.Errorf("%s, for %s now: %w", t.what, time.Since(t.began).Round(time.Second), t.cause)
}

// Fault says why the journal has been unreadable or unwritable for a while, or is nil.
func (s *Scheduler) Fault() error {
	if l := s.leader.Load(); l != nil {
		if began := l.performer.writeBegan.Load(); began != nil && time.Since(*began) >= troubleAfter {
			return fmt.Errorf("the journal has taken no write for %s", time.Since(*began).Round(time.Second))
		}
	}
	return s.reads.err()
}
