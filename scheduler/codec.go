package scheduler

import (
	"encoding/binary"
	"errors"
)

var (
	errMalformed = errors.New("a command is malformed")
	// errNewer marks what is well formed and not known to this build.
	errNewer = errors.New("this natsched does not know")
)

// writer appends the journal's primitives.
type writer []byte

func (w writer) byte(v byte) writer    { return append(w, v) }
func (w writer) fixed(v uint64) writer { return binary.LittleEndian.AppendUint64(w, v) }
func (w writer) uint(v uint64) writer  { return binary.AppendUvarint(w, v) }
func (w writer) int(v int64) writer    { return binary.AppendVarint(w, v) }
func (w writer) text(v string) writer  { return append(w.uint(uint64(len(v))), v...) }
func (w writer) bytes(v []byte) writer { return append(w.uint(uint64(len(v))), v...) }

func (w writer) flag(v bool) writer {
	if v {
		return w.byte(1)
	}
	return w.byte(0)
}

// reader takes them off again. After a fault it gives zeros, so that a decoder
// checks only once, at its end.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) fail() { r.data, r.failed = nil, true }

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail()
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.take(1); !r.failed {
		return b[0]
	}
	return 0
}

func (r *reader) fixed() uint64 {
	if b := r.take(8); !r.failed {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (r *reader) uint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *reader) int() int64 {
	zigzag := r.uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (r *reader) flag() bool    { return r.byte() != 0 }
func (r *reader) bytes() []byte { return r.take(r.uint()) }
func (r *reader) text() string  { return string(r.bytes()) }
func (r *reader) rest() []byte  { return r.take(uint64(len(r.data))) }

// end reports a fault, or bytes left over.
func (r *reader) end() error {
	if r.failed || len(r.data) > 0 {
		return errMalformed
	}
	return nil
}
