package record

import (
	"encoding/binary"
	"errors"
)

var (
	// ErrMalformed marks what no version has written.
	ErrMalformed = errors.New("a command is malformed")
	// ErrNewer marks what is well formed and not known to this build.
	ErrNewer = errors.New("this natsched does not know")
)

// Writer appends the journal's primitives.
type Writer []byte

// Byte appends one byte.
func (w Writer) Byte(v byte) Writer    { return append(w, v) }
func (w Writer) fixed(v uint64) Writer { return binary.LittleEndian.AppendUint64(w, v) }

// Uint appends a varint.
func (w Writer) Uint(v uint64) Writer { return binary.AppendUvarint(w, v) }

// Int appends a varint in zigzag form.
func (w Writer) Int(v int64) Writer { return binary.AppendVarint(w, v) }

// Text appends a length and then the text.
func (w Writer) Text(v string) Writer { return append(w.Uint(uint64(len(v))), v...) }

// Bytes is Text for bytes.
func (w Writer) Bytes(v []byte) Writer { return append(w.Uint(uint64(len(v))), v...) }

func (w Writer) flag(v bool) Writer {
	if v {
		return w.Byte(1)
	}
	return w.Byte(0)
}

// Reader takes them off again. After a fault it gives zeros, so that a decoder
// checks only once, at its end.
type Reader struct {
	data   []byte
	failed bool
}

func (r *Reader) fail() { r.data, r.failed = nil, true }

func (r *Reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail()
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.take(1); !r.failed {
		return b[0]
	}
	return 0
}

// Fixed reads eight bytes.
func (r *Reader) Fixed() uint64 {
	if b := r.take(8); !r.failed {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.data = r.data[n:]
	return v
}

// Int reads a varint in zigzag form.
func (r *Reader) Int() int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Flag reads a byte as true or false.
func (r *Reader) Flag() bool { return r.Byte() != 0 }

// Bytes gives a part of the data, and not a copy.
func (r *Reader) Bytes() []byte { return r.take(r.Uint()) }

// Text is Bytes as a copy.
func (r *Reader) Text() string { return string(r.Bytes()) }
func (r *Reader) rest() []byte { return r.take(uint64(len(r.data))) }

// More reports whether any bytes are left.
func (r *Reader) More() bool { return len(r.data) > 0 }

// Failed reports whether a read has gone past the end, or met a bad number.
func (r *Reader) Failed() bool { return r.failed }

// End reports a fault, or bytes left over.
func (r *Reader) End() error {
	if r.failed || len(r.data) > 0 {
		return ErrMalformed
	}
	return nil
}

// NewReader reads the content of a command.
func NewReader(data []byte) Reader { return Reader{data: data} }
