package record

import (
	"crypto/sha256"
	"slices"

	"github.com/natsched/natsched/payload"
)

// RequestID stands for a request's Nats-Msg-Id. Zero is none.
type RequestID [16]byte

// RequestIDOf hashes an id, so that each takes the same room.
func RequestIDOf(msgID string) RequestID {
	if msgID == "" {
		return RequestID{}
	}
	sum := sha256.Sum256([]byte(msgID))
	return RequestID(sum[:16])
}

// SeenRequest is what the log knows of one request.
type SeenRequest struct {
	At     int64 // This is by the wall clock as it runs now.
	Status payload.Status
	JobID  string
}

// Statuses are stored by their place in this list.
var Statuses = [...]payload.Status{payload.StatusCreated, payload.StatusReplaced, payload.StatusUnchanged}

// Request appends an [OpRequest].
func (w Writer) Request(id RequestID, seen SeenRequest) Writer {
	w, start := w.Begin(OpRequest)
	if w = append(w, id[:]...).Int(seen.At).Text(seen.JobID); seen.Status != Statuses[0] {
		w = w.Byte(byte(slices.Index(Statuses[:], seen.Status)))
	}
	return w.Finish(start)
}

// Request reads the content of an [OpRequest].
func (r *Reader) Request() (id RequestID, seenAt int64, status byte, jobID []byte) {
	copy(id[:], r.take(uint64(len(id))))
	if seenAt, jobID = r.Int(), r.Bytes(); len(r.data) > 0 {
		if status = r.Byte(); int(status) >= len(Statuses) {
			r.fail()
		}
	}
	return id, seenAt, status, jobID
}
