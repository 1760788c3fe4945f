package index

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// DuplicateWindow is how many milliseconds a request id is remembered.
const DuplicateWindow = int64(payload.DuplicateWindow / time.Millisecond)

// RequestLog remembers what each recent request did. It forgets a generation at
// a time, and holds no pointer for each request.
type RequestLog struct {
	generations []*generation
	bytes       int64 // They take this much of the journal.

	// The log's time is the wall clock's plus every step back, so that requests expire through one.
	Now, steps int64
}

type generation struct {
	began, newest int64
	seen          map[record.RequestID]uint32 // These are offsets in details.
	details       record.Writer               // This has each request's time, status and job id.
	bytes         int64
}

// Find gives what a request did, if it came within the window.
func (l *RequestLog) Find(id record.RequestID) (record.SeenRequest, bool) {
	for _, g := range l.generations {
		if offset, ok := g.seen[id]; ok {
			r := record.NewReader(g.details[offset:])
			if at := r.Int(); l.Now < at+DuplicateWindow {
				return record.SeenRequest{At: at - l.steps, Status: record.Statuses[r.Byte()], JobID: r.Text()}, true
			}
		}
	}
	return record.SeenRequest{}, false
}

// add returns the log's time at which the request expires.
func (l *RequestLog) add(id record.RequestID, seenAt int64, status byte, jobID []byte, size uint32) int64 {
	seenAt += l.steps
	if _, carriedForward := l.Find(id); carriedForward {
		return seenAt + DuplicateWindow
	}
	const mostDetails = 1 << 30
	last := len(l.generations) - 1
	if last < 0 || seenAt >= l.generations[last].began+DuplicateWindow/2 || len(l.generations[last].details) > mostDetails {
		l.generations, last = append(l.generations, &generation{began: seenAt, seen: map[record.RequestID]uint32{}}), last+1
	}
	g := l.generations[last]
	g.seen[id] = uint32(len(g.details))
	g.details = g.details.Int(seenAt).Byte(status).Bytes(jobID)
	g.newest = max(g.newest, seenAt)
	g.bytes += int64(size)
	l.bytes += int64(size)
	return seenAt + DuplicateWindow
}

// Advance takes a reading of the wall clock, and forgets what has expired.
func (l *RequestLog) Advance(wall int64) {
	l.steps = max(l.steps, l.Now-wall)
	l.Now = wall + l.steps
	for len(l.generations) > 0 && l.Now >= l.generations[0].newest+DuplicateWindow {
		l.bytes -= l.generations[0].bytes
		l.generations = slices.Delete(l.generations, 0, 1)
	}
}

// RequestCommits gives the runs of commits, from one on, that hold a request id which is still recent at a time.
func (x *Index) RequestCommits(from uint64, wall int64) (runs record.Runs) {
	now := max(x.Requests.Now, wall+x.Requests.steps)
	for seq := max(from, x.Ledger.Floor); seq <= x.Applied; seq++ {
		if x.Ledger.Of(seq).KeepUntil > now {
			runs = runs.With(seq)
		}
	}
	return runs
}
