package backup

import (
	"context"
	"io"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/journal"
)

// Backup is a file that has been read through, and found whole.
type Backup struct {
	Summary

	file      io.ReaderAt
	intake    *intakeSnapshot // This is nil if the tenant had none.
	commitsAt int64           // The commits that count begin at this offset.
	largest   int             // of those commits
}

// Read checks a file of some size to its end. Its errors speak of the file as "it".
func Read(ctx context.Context, file io.ReaderAt, size int64, progress *show.Progress) (*Backup, error) {
	r, err := newReader(file)
	if err != nil {
		return nil, err
	}
	b := &Backup{file: file}
	if err := b.readHeader(r); err != nil {
		return nil, err
	}
	for commits := 0; ctx.Err() == nil; {
		if err := r.next(); err != nil {
			return nil, err
		}
		progress.ReportOf("Checked", "byte", int(r.offset), int(size))
		switch r.kind {
		case kindIntake:
			err = r.decode(&b.intake)
		case kindChunk:
		case kindRange:
			err, b.commitsAt, b.largest, commits = r.decode(&b.commitRange), r.offset, 0, 0
		case kindCommit:
			b.largest, commits = max(b.largest, len(r.content)), commits+1
		case kindEnd:
			if b.First == 0 || commits != b.Commits() {
				return nil, r.damaged()
			}
			if b.intake != nil {
				b.Submissions = b.intake.State.Msgs
			}
			return b, r.checkEnd()
		default:
			err = r.damaged()
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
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

// each visits the records of one kind that follow an offset, up to the first record of another kind after them.
func (b *Backup) each(k kind, after int64, visit func(content []byte) error) error {
	r, err := newReader(b.file)
	for found := false; err == nil; {
		if err = r.next(); err != nil {
			break
		}
		if r.kind == k && r.offset > after {
			found, err = true, visit(r.content)
		} else if found || r.kind == kindEnd {
			return nil
		}
	}
	return err
}
