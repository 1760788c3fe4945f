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

// requestLog remembers which job each recent request made. It forgets a
// generation at a time, and holds no pointer for each request.
type requestLog struct {
	generations []*generation
	bytes       int64 // in the journal
}

type generation struct {
	began, newest int64
	seen          map[requestID]uint32 // offsets in details
	details       writer               // for each request, its time and job id
	bytes         int64
}

func (l *requestLog) find(id requestID, now int64) (jobID string, ok bool) {
	for _, g := range l.generations {
		if offset, ok := g.seen[id]; ok {
			if r := (reader{data: g.details[offset:]}); now < r.int()+duplicateWindow {
				return r.text(), true
			}
		}
	}
	return "", false
}

func (l *requestLog) add(id requestID, seenAt int64, jobID []byte, size uint32) {
	if _, carriedForward := l.find(id, seenAt); carriedForward {
		return
	}
	const mostDetails = 1 << 30
	last := len(l.generations) - 1
	if last < 0 || seenAt >= l.generations[last].began+duplicateWindow/2 || len(l.generations[last].details) > mostDetails {
		l.generations, last = append(l.generations, &generation{began: seenAt, seen: map[requestID]uint32{}}), last+1
	}
	g := l.generations[last]
	g.seen[id] = uint32(len(g.details))
	g.details = g.details.int(seenAt).bytes(jobID)
	g.newest = max(g.newest, seenAt)
	g.bytes += int64(size)
	l.bytes += int64(size)
}

func (l *requestLog) expire(now int64) {
	for len(l.generations) > 0 && now >= l.generations[0].newest+duplicateWindow {
		l.bytes -= l.generations[0].bytes
		l.generations = slices.Delete(l.generations, 0, 1)
	}
}
