package scheduler

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
)

const duplicateWindow = int64(payload.DuplicateWindow / time.Millisecond)

// requestID stands for a request's Nats-Msg-Id. Zero is none.
type requestID [16]byte

func requestIDOf(msgID string) requestID {
	if msgID == "" {
		return requestID{}
	}
	sum := sha256.Sum256([]byte(msgID))
	return requestID(sum[:16])
}

// requestLog remembers what each recent request did. It forgets a generation at
// a time, and holds no pointer for each request.
type requestLog struct {
	generations []*generation
	bytes       int64 // in the journal

	// The log's time is the wall clock's plus every step back, so that requests expire through one.
	now, steps int64
}

type generation struct {
	began, newest int64
	seen          map[requestID]uint32 // offsets in details
	details       writer               // for each request, its time, status and job id
	bytes         int64
}

// seenRequest is what the log knows of one request.
type seenRequest struct {
	at     int64 // by the wall clock as it runs now
	status payload.Status
	jobID  string
}

func (l *requestLog) find(id requestID) (seenRequest, bool) {
	for _, g := range l.generations {
		if offset, ok := g.seen[id]; ok {
			r := reader{data: g.details[offset:]}
			if at := r.int(); l.now < at+duplicateWindow {
				return seenRequest{at - l.steps, statuses[r.byte()], r.text()}, true
			}
		}
	}
	return seenRequest{}, false
}

// add returns the log's time at which the request expires.
func (l *requestLog) add(id requestID, seenAt int64, status byte, jobID []byte, size uint32) int64 {
	seenAt += l.steps
	if _, carriedForward := l.find(id); carriedForward {
		return seenAt + duplicateWindow
	}
	const mostDetails = 1 << 30
	last := len(l.generations) - 1
	if last < 0 || seenAt >= l.generations[last].began+duplicateWindow/2 || len(l.generations[last].details) > mostDetails {
		l.generations, last = append(l.generations, &generation{began: seenAt, seen: map[requestID]uint32{}}), last+1
	}
	g := l.generations[last]
	g.seen[id] = uint32(len(g.details))
	g.details = g.details.int(seenAt).byte(status).bytes(jobID)
	g.newest = max(g.newest, seenAt)
	g.bytes += int64(size)
	l.bytes += int64(size)
	return seenAt + duplicateWindow
}

// advance takes a reading of the wall clock, and forgets what has expired.
func (l *requestLog) advance(wall int64) {
	l.steps = max(l.steps, l.now-wall)
	l.now = wall + l.steps
	for len(l.generations) > 0 && l.now >= l.generations[0].newest+duplicateWindow {
		l.bytes -= l.generations[0].bytes
		l.generations = slices.Delete(l.generations, 0, 1)
	}
}
