// Package backup copies a tenant's journal and intake to one file, and back.
package backup

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// A file is the magic, a byte for its version, and records. A record is a kind, a length, the content
// and a CRC-32C of the file up to there, so that none can be altered, moved or left out unnoticed.
const (
	magic   = "natsched backup\n"
	version = 2

	recordHeader   = 5
	recordOverhead = recordHeader + crc32.Size
	// mostContent is above any max_payload. It keeps a damaged length from taking all memory.
	mostContent = 128 << 20
)

type kind byte

// Records come in this order.
const (
	kindHeader     kind = 'H' // a header
	kindSnapshot   kind = 'I' // in layout 1, an intakeSnapshot, if the tenant has an intake
	kindChunk      kind = 'i' // a piece of that snapshot
	kindIntake     kind = 'S' // from layout 2 on, an intake.Origin, if the tenant has an intake
	kindSubmission kind = 's' // an encoded intake.Submission
	kindRange      kind = 'J' // a commitRange; a later one cancels it and its commits
	kindCommit     kind = 'j' // the body of the range's next commit
	kindEnd        kind = 'E'
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errForeign = errors.New("it was not written by natsched backup: a file from natsched export goes to natsched import")
	errCut     = errors.New("it is cut short: copy it again, or use another backup")
)

func newerError(what string, found, known int) error {
	return fmt.Errorf("its %s has format version %d, and this natsched reads up to %d: upgrade natsched", what, found, known)
}

// writer keeps its first error, as its buffer does.
type writer struct {
	out *bufio.Writer
	sum uint32
	err error
}

func newWriter(out io.Writer) *writer {
	w := &writer{out: bufio.NewWriterSize(out, 1<<20)}
	w.write(append([]byte(magic), version))
	return w
}

func (w *writer) write(data []byte) {
	w.sum = crc32.Update(w.sum, castagnoli, data)
	_, w.err = w.out.Write(data)
}

func (w *writer) record(k kind, content []byte) error {
	w.write(binary.LittleEndian.AppendUint32([]byte{byte(k)}, uint32(len(content))))
	w.write(content)
	// Summing a sum would bring the next to a constant, which would forget all before it.
	_, w.err = w.out.Write(binary.LittleEndian.AppendUint32(nil, w.sum))
	return w.err
}

func (w *writer) encode(k kind, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.record(k, content)
}

func (w *writer) end() error {
	if err := w.record(kindEnd, nil); err != nil {
		return err
	}
	return w.out.Flush()
}

// reader holds one record at a time.
type reader struct {
	in     *bufio.Reader
	sum    uint32
	offset int64 // This many bytes have been read.

	kind    kind
	content []byte
}

// newReader starts at the beginning of the file.
func newReader(file io.Reader) (*reader, error) {
	r := &reader{in: bufio.NewReaderSize(file, 1<<20)}
	start := make([]byte, len(magic)+1)
	switch err := r.read(start); {
	case err != nil && !errors.Is(err, errCut):
		return nil, err
	case r.offset == 0:
		return nil, errors.New("it is empty: check that the backup succeeded")
	case string(start[:len(magic)]) != magic:
		return nil, errForeign
	case err != nil:
		return nil, err
	case start[len(magic)] > version:
		return nil, newerError("layout", int(start[len(magic)]), version)
	}
	r.sum = crc32.Checksum(start, castagnoli)
	return r, nil
}

func (r *reader) read(into []byte) error {
	n, err := io.ReadFull(r.in, into)
	if r.offset += int64(n); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCut
	}
	return err
}

func (r *reader) damaged() error {
	return fmt.Errorf("it is damaged before byte %d: copy it again, or use another backup", r.offset)
}

// next reads a record and checks it.
func (r *reader) next() error {
	var head [recordHeader]byte
	if err := r.read(head[:]); err != nil {
		return err
	}
	size := int(binary.LittleEndian.Uint32(head[1:]))
	if size < 0 || size > mostContent {
		return r.damaged()
	}
	rest := slices.Grow(r.content[:0], size+crc32.Size)[:size+crc32.Size]
	if err := r.read(rest); err != nil {
		return err
	}
	r.kind, r.content = kind(head[0]), rest[:size]
	r.sum = crc32.Update(crc32.Update(r.sum, castagnoli, head[:]), castagnoli, r.content)
	if binary.LittleEndian.Uint32(rest[size:]) != r.sum {
		return r.damaged()
	}
	return nil
}

func (r *reader) decode(into any) error {
	if json.Unmarshal(r.content, into) != nil {
		return r.damaged()
	}
	return nil
}

// checkEnd refuses anything after the last record.
func (r *reader) checkEnd() error {
	if _, err := r.in.ReadByte(); !errors.Is(err, io.EOF) {
		return errors.Join(err, errors.New("something has been added to its end: copy it again, or use another backup"))
	}
	return nil
}
