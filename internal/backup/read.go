package backup

import (
	"context"
	"io"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
)

// Backup is a file that has been read through, and found whole.
type Backup struct {
	Summary

	open      func(context.Context) io.ReadCloser // This starts at the beginning of the file.
	commitsAt int64                               // The commits that count begin at this offset.
	commits   extent

	origin         *intake.Origin  // This is nil if the tenant had no intake.
	snapshot       *intakeSnapshot // This is nil once the submissions can be read.
	submissions    extent
	lastSubmission uint64
	eachSubmission func(ctx context.Context, visit func(encoded []byte) error) error
}

// extent measures the records of one kind.
type extent struct {
	count, largest int
	bytes          int64
}

func (e *extent) add(content []byte) {
	e.count++
	e.largest = max(e.largest, len(content))
	e.bytes += int64(len(content))
}

// Read checks a file of some size to its end. Its errors speak of the file as "it".
func Read(ctx context.Context, file io.ReaderAt, size int64, progress Progress) (*Backup, error) {
	open := func(context.Context) io.ReadCloser { return io.NopCloser(io.NewSectionReader(file, 0, size)) }
	return read(ctx, open, size, progress)
}

func read(ctx context.Context, open func(context.Context) io.ReadCloser, size int64, progress Progress) (*Backup, error) {
	file := open(ctx)
	defer file.Close()
	r, err := newReader(file)
	if err != nil {
		return nil, err
	}
	b := &Backup{open: open}
	b.eachSubmission = func(ctx context.Context, visit func([]byte) error) error {
		return b.each(ctx, kindSubmission, 0, visit)
	}
	if err := b.readHeader(r); err != nil {
		return nil, err
	}
	for ctx.Err() == nil {
		if err := r.next(); err != nil {
			return nil, err
		}
		progress("Checked", "byte", int(r.offset), int(size))
		if r.kind == kindEnd {
			if b.First == 0 || b.commits.count != b.Commits() {
				return nil, r.damaged()
			}
			return b, r.checkEnd()
		}
		if err := b.note(r); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// note takes the record that has just been read.
func (b *Backup) note(r *reader) error {
	switch r.kind {
	case kindSnapshot:
		return r.decode(&b.snapshot)
	case kindChunk:
	case kindIntake:
		return r.decode(&b.origin)
	case kindSubmission:
		if b.origin == nil || b.countSubmission(r.content) != nil {
			return r.damaged()
		}
	case kindRange:
		b.commitsAt, b.commits = r.offset, extent{}
		return r.decode(&b.commitRange)
	case kindCommit:
		b.commits.add(r.content)
	default:
		return r.damaged()
	}
	return nil
}

func (b *Backup) countSubmission(encoded []byte) error {
	s, err := intake.Decode(encoded)
	if err != nil {
		return err
	}
	// The intake may have dropped its first submissions just as the backup began.
	if b.Submissions == 0 {
		b.origin.First = s.Sequence
	}
	b.Submissions++
	b.lastSubmission = s.Sequence
	b.submissions.add(encoded)
	return nil
}

func (b *Backup) readHeader(r *reader) error {
	if err := r.next(); err != nil {
		return err
	}
	var h header
	if r.kind != kindHeader || r.decode(&h) != nil {
		return r.damaged()
	}
	if h.Format > journal.Version {
		return newerError("journal", h.Format, journal.Version)
	}
	b.Tenant, b.Taken = h.Tenant, h.Taken
	return nil
}

func (b *Backup) eachCommit(ctx context.Context, visit func(body []byte) error) error {
	return b.each(ctx, kindCommit, b.commitsAt, visit)
}

// each visits the records of one kind that follow an offset, up to the first record of another kind after them.
func (b *Backup) each(ctx context.Context, k kind, after int64, visit func(content []byte) error) error {
	file := b.open(ctx)
	defer file.Close()
	r, err := newReader(file)
	if err != nil {
		return err
	}
	for found := false; ; {
		if err := r.next(); err != nil {
			return err
		}
		if r.kind == k && r.offset > after {
			found = true
			if err := visit(r.content); err != nil {
				return err
			}
		} else if found || r.kind == kindEnd {
			return nil
		}
	}
}

// write writes the backup again, in the present layout.
func (b *Backup) write(ctx context.Context, out io.Writer) error {
	w := newWriter(out)
	if err := w.encode(kindHeader, header{b.Tenant, b.Taken, journal.Version}); err != nil {
		return err
	}
	if b.origin != nil {
		if err := w.encode(kindIntake, b.origin); err != nil {
			return err
		}
		if err := b.eachSubmission(ctx, func(encoded []byte) error { return w.record(kindSubmission, encoded) }); err != nil {
			return err
		}
	}
	if err := w.encode(kindRange, b.commitRange); err != nil {
		return err
	}
	if err := b.eachCommit(ctx, func(body []byte) error { return w.record(kindCommit, body) }); err != nil {
		return err
	}
	return w.end()
}

// size is the most that write writes.
func (b *Backup) size() int64 {
	const otherRecords = 4 << 10
	return b.commits.bytes + b.submissions.bytes + int64(b.commits.count+b.submissions.count)*recordOverhead + otherRecords
}
