package record

import (
	"cmp"
	"context"
	"slices"

	"github.com/natsched/natsched/payload"
)

// Scanner visits commits in order, both ends included. The visitor may keep a body.
type Scanner interface {
	Scan(ctx context.Context, from, through uint64, visit func(seq uint64, body []byte) error) error
}

// Log is a journal as its readers see it.
type Log interface {
	Scanner
	// Bounds gives the first and last commits: 1 and 0 if there has been none.
	Bounds(ctx context.Context) (first, last uint64, err error)
}

// PreambleAt reads how a commit opens.
func PreambleAt(ctx context.Context, journal Scanner, seq uint64) (p Preamble, err error) {
	err = journal.Scan(ctx, seq, seq, func(seq uint64, body []byte) (err error) {
		p, err = ReadPreamble(seq, body)
		return err
	})
	return p, err
}

// Wanted is a record to read, with a number by which its reader knows it.
type Wanted struct {
	Tag int
	At  Location
}

// ReadJobs visits records in journal order, reading each commit once. It sorts wanted.
func ReadJobs(ctx context.Context, journal Scanner, wanted []Wanted, meanCommit int64, visit func(Wanted, *Job) error) error {
	slices.SortFunc(wanted, func(a, b Wanted) int { return cmp.Compare(a.At.Commit, b.At.Commit) })
	// Reading on through this many commits costs about as much as another request.
	stride := 1 + uint64(32<<10/(meanCommit+512))
	for len(wanted) > 0 {
		n := 1
		for n < len(wanted) && wanted[n].At.Commit-wanted[n-1].At.Commit <= stride {
			n++
		}
		run := wanted[:n]
		wanted = wanted[n:]
		err := journal.Scan(ctx, run[0].At.Commit, run[n-1].At.Commit, func(seq uint64, body []byte) error {
			for ; len(run) > 0 && run[0].At.Commit == seq; run = run[1:] {
				rec, err := JobAt(body, run[0].At)
				if err == nil {
					err = visit(run[0], &rec)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Source gives single records of commits that have been written.
type Source interface {
	Record(ctx context.Context, at Location) ([]byte, error)
}

// ReadDeclaration reads one job as it was declared.
func ReadDeclaration(ctx context.Context, from Source, at Location) (payload.Spec, error) {
	stored, err := from.Record(ctx, at)
	if err != nil {
		return payload.Spec{}, err
	}
	return DeclarationIn(stored, at)
}

// DeclarationIn decodes the record that was read from a place.
func DeclarationIn(stored []byte, at Location) (payload.Spec, error) {
	job, err := JobAt(stored, Location{Commit: at.Commit, Size: at.Size})
	if err != nil {
		return payload.Spec{}, err
	}
	return job.Declaration()
}

// In gives the bytes at a place in its commit's body.
func (at Location) In(body []byte) ([]byte, error) {
	if int(at.Offset)+int(at.Size) > len(body) {
		return nil, &CommitError{at.Commit, ErrMalformed}
	}
	return body[at.Offset:][:at.Size], nil
}

// Runs are runs of commits in rising order, each by its first and last.
type Runs [][2]uint64

// With adds a commit that is not before the last.
func (runs Runs) With(seq uint64) Runs {
	if last := len(runs) - 1; last >= 0 && runs[last][1]+1 >= seq {
		runs[last][1] = seq
		return runs
	}
	return append(runs, [2]uint64{seq, seq})
}

// EachCommand reads the runs, and visits their commands.
func (runs Runs) EachCommand(ctx context.Context, journal Scanner, visit func(Op, []byte, Location) error) error {
	for _, run := range runs {
		if err := journal.Scan(ctx, run[0], run[1], func(seq uint64, body []byte) error { return EachCommand(seq, body, PreambleSize, visit) }); err != nil {
			return err
		}
	}
	return nil
}

// Command is one that has been read for compaction.
type Command struct {
	Op      Op
	Content []byte
	At      Location
	Key     []byte // This is for a job.

	due int64
}

// ReadLasting reads from runs of commits the commands that may still matter, with the jobs in due order.
func ReadLasting(ctx context.Context, journal Scanner, runs Runs) (commands []Command, err error) {
	collect := func(op Op, content []byte, at Location) error {
		var job Job
		if op.HoldsJob() {
			if err := job.Decode(content); err != nil {
				return err
			}
		} else if op != OpRequest && op != OpWithdraw {
			return nil
		}
		commands = append(commands, Command{op, content, at, job.Key, job.State.Next()})
		return nil
	}
	if err := runs.EachCommand(ctx, journal, collect); err != nil {
		return nil, err
	}
	slices.SortFunc(commands, func(a, b Command) int { return cmp.Or(cmp.Compare(a.due, b.due), a.At.Compare(b.At)) })
	return commands, nil
}
