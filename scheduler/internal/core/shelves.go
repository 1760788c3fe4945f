package core

import "github.com/natsched/natsched/scheduler/internal/index"

const shelfSize = 8

// shelves holds bodies by handle. Jobs that are added together mostly fire together, so
// neighbours share a shelf, and a burst does not miss the processor's cache for every job as it would in one map.
type shelves struct {
	byNumber map[index.Handle]*shelf
	len      int
}

type shelf struct {
	bodies [shelfSize][]byte
	used   int
}

func (s *shelves) get(h index.Handle) []byte {
	if at := s.byNumber[h/shelfSize]; at != nil {
		return at.bodies[h%shelfSize]
	}
	return nil
}

// put is for a handle that has no body.
func (s *shelves) put(h index.Handle, body []byte) {
	at := s.byNumber[h/shelfSize]
	if at == nil {
		at = new(shelf)
		s.byNumber[h/shelfSize] = at
	}
	at.bodies[h%shelfSize], at.used, s.len = body, at.used+1, s.len+1
}

// take is for a handle that has a body.
func (s *shelves) take(h index.Handle) []byte {
	at := s.byNumber[h/shelfSize]
	body := at.bodies[h%shelfSize]
	if at.bodies[h%shelfSize], at.used, s.len = nil, at.used-1, s.len-1; at.used == 0 {
		delete(s.byNumber, h/shelfSize)
	}
	return body
}
