// Package frame packs many NATS messages into one run of bytes.
//
// Each message is the length of its header block, the length of its payload, the header
// block and the payload. A length is a big-endian uint32. The header block is as NATS
// sends it, from "NATS/1.0" to the empty line, and is left out if there are no headers.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// Overhead is what a frame adds to each message's header block and payload.
const Overhead = 8

// ErrMalformed is in the error for bytes that are not a whole frame.
var ErrMalformed = errors.New("the frame is malformed")

// Message is one message of a frame. It shares the frame's memory.
type Message struct {
	Header  []byte // nats.DecodeHeadersMsg reads this, unless it is empty.
	Payload []byte
}

// Append adds a message to a frame, which may be nil. Each part must be under 4 GiB, as any NATS message is.
func Append(frame, header, payload []byte) []byte {
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(payload)))
	frame = append(frame, header...)
	return append(frame, payload...)
}

// Messages yields a frame's messages in order, without copying them.
// If the frame is malformed, an error follows the messages that are whole.
func Messages(frame []byte) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		for number, rest := 1, frame; len(rest) > 0; number++ {
			msg, after, err := cut(rest)
			if err != nil {
				yield(Message{}, fmt.Errorf("%w: message %d %w", ErrMalformed, number, err))
				return
			}
			if !yield(msg, nil) {
				return
			}
			rest = after
		}
	}
}

// cut takes the first message off a frame.
func cut(frame []byte) (msg Message, rest []byte, err error) {
	if len(frame) < Overhead {
		return Message{}, nil, fmt.Errorf("has only %d of the %d bytes that give its lengths", len(frame), Overhead)
	}
	headerEnd := uint64(binary.BigEndian.Uint32(frame))
	end := headerEnd + uint64(binary.BigEndian.Uint32(frame[4:]))
	rest = frame[Overhead:]
	if end > uint64(len(rest)) {
		return Message{}, nil, fmt.Errorf("should have %d bytes, and only %d are left", end, len(rest))
	}
	// With no spare capacity, appending to a part cannot overwrite what follows it.
	return Message{Header: rest[:headerEnd:headerEnd], Payload: rest[headerEnd:end:end]}, rest[end:], nil
}
