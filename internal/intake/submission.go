package intake

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/internal/frame"
	"github.com/natsched/natsched/journal/jsapi"
)

// Submission is a message of an intake. A server would give a copy a new time, and act on its headers again.
// So a copy is stored encoded: a delay counts from the first time, and the journal knows a submission by it.
type Submission struct {
	Sequence uint64
	Stored   time.Time
	Header   nats.Header
	Payload  []byte
}

// positionBytes hold the sequence and the time, in nanoseconds. Both are big-endian.
const positionBytes = 16

// Encode gives the sequence, the time, and a frame of one message.
func (s *Submission) Encode() []byte {
	encoded := binary.BigEndian.AppendUint64(nil, s.Sequence)
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(s.Stored.UnixNano()))
	return frame.Append(encoded, headerBlock(s.Header), s.Payload)
}

// headerBlock keeps any name that the server has stored, where net/http would drop some.
func headerBlock(header nats.Header) []byte {
	if len(header) == 0 {
		return nil
	}
	block := []byte("NATS/1.0\r\n")
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			block = fmt.Appendf(block, "%s:%s\r\n", name, value)
		}
	}
	return append(block, "\r\n"...)
}

// Decode reads what [Submission.Encode] gave. The payload shares its memory.
func Decode(encoded []byte) (s Submission, err error) {
	if len(encoded) <= positionBytes {
		return s, errors.New("a copied submission is cut short")
	}
	s.Sequence = binary.BigEndian.Uint64(encoded)
	s.Stored = time.Unix(0, int64(binary.BigEndian.Uint64(encoded[8:])))
	for msg, err := range frame.Messages(encoded[positionBytes:]) {
		if s.Payload = msg.Payload; err == nil && len(msg.Header) > 0 {
			s.Header, err = nats.DecodeHeadersMsg(msg.Header)
		}
		if err != nil {
			return s, fmt.Errorf("read the copy of submission %d: %w", s.Sequence, err)
		}
	}
	return s, nil
}

// Read gives the submission that a message of an intake holds. An empty message of our own only takes up a sequence, and holds none.
func Read(msg jsapi.Stored) (s Submission, holdsOne bool, err error) {
	switch {
	case !strings.HasPrefix(msg.Subject, copyPrefix) && !strings.HasPrefix(msg.Subject, movedPrefix):
		return Submission{Sequence: msg.Sequence, Stored: msg.Time, Header: msg.Header, Payload: msg.Data}, true, nil
	case len(msg.Data) == 0:
		return s, false, nil
	}
	s, err = Decode(msg.Data)
	return s, err == nil, err
}
