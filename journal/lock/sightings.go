package lock

import (
	"sync"
	"time"
)

const maxSightings = 16384

// sightings remembers since when each held lock has stood at its revision.
// It outlives a call, or callers whose deadlines are shorter than the TTL could
// never take a lock over.
type sightings struct {
	mu    sync.Mutex
	locks map[string]sighting
}

type sighting struct {
	revision uint64
	holder   record
	since    time.Time
}

// remaining notes e, which has just been read, and returns how much longer it
// must stand before it may be overwritten. Zero or less means now.
func (s *sightings) remaining(n name, e entry) time.Duration {
	if !e.held {
		s.forget(n)
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last, known := s.locks[n.stored]
	if known && last.revision == e.revision && last.holder == e.holder {
		return e.holder.TTL - time.Since(last.since)
	}
	if s.locks == nil {
		s.locks = map[string]sighting{}
	}
	if !known && len(s.locks) >= maxSightings {
		for other := range s.locks { // any will do: forgetting only delays a takeover
			delete(s.locks, other)
			break
		}
	}
	s.locks[n.stored] = sighting{revision: e.revision, holder: e.holder, since: time.Now()}
	return e.holder.TTL
}

func (s *sightings) forget(n name) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.locks, n.stored)
}
