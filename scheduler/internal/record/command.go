package record

import (
	"cmp"
	"encoding/binary"
)

// A commit is a preamble and then commands, each an op, a four-byte length and
// its content. docs/journal.md gives the format; changing it needs a new
// journal.Version. Commands are outcomes: applying one takes no decision.
type Op byte

const (
	OpPut      Op = 1 + iota // a whole job, in place of any with its key
	OpCopy                   // the same, written again by cleaning
	OpState                  // a job's due time and progress
	OpDrop                   // a job is gone
	OpDropSpan               // every job that a span matches is gone
	OpFinished               // a line of history
	OpRequest                // a request id was seen
	OpIntake                 // how far the durable intake has been taken
	OpSettings               // standby, runners and what else must outlive cleaning
	OpAmend                  // a late reply has changed a line of history
	OpLearned                // a subject must confirm, or need not any more
	OpWithdraw               // a removal covers the submissions that wait
)

const (
	PreambleSize    = 32
	commandOverhead = 5
)

// Preamble opens every commit.
type Preamble struct {
	Term   uint64 // the same in all commits of one leadership
	Floor  uint64 // replay may start at this commit
	Time   int64
	Serial uint64 // the next to be given out
}

func (p Preamble) PutIn(body []byte) {
	Writer(body[:0]).fixed(p.Term).fixed(p.Floor).fixed(uint64(p.Time)).fixed(p.Serial)
}

func ReadPreamble(seq uint64, body []byte) (Preamble, error) {
	r := Reader{data: body}
	p := Preamble{Term: r.Fixed(), Floor: r.Fixed(), Time: int64(r.Fixed()), Serial: r.Fixed()}
	if r.failed || p.Floor < 1 || p.Floor > seq {
		return p, &CommitError{seq, ErrMalformed}
	}
	return p, nil
}

// Location is where a command lies in the journal.
type Location struct {
	Commit       uint64
	Offset, Size uint32
}

// Compare orders locations as the journal does.
func (a Location) Compare(b Location) int {
	return cmp.Or(cmp.Compare(a.Commit, b.Commit), cmp.Compare(a.Offset, b.Offset))
}

// EachCommand visits the commands in a commit's body from an offset on.
func EachCommand(seq uint64, body []byte, offset int, visit func(op Op, content []byte, at Location) error) error {
	for offset < len(body) {
		rest := body[offset:]
		if len(rest) < commandOverhead || uint64(binary.LittleEndian.Uint32(rest[1:])) > uint64(len(rest)-commandOverhead) {
			return &CommitError{seq, ErrMalformed}
		}
		size := commandOverhead + int(binary.LittleEndian.Uint32(rest[1:]))
		if err := visit(Op(rest[0]), rest[commandOverhead:size:size], Location{seq, uint32(offset), uint32(size)}); err != nil {
			return &CommitError{seq, err}
		}
		offset += size
	}
	return nil
}

func (w Writer) Begin(op Op) (Writer, int) { return append(w, byte(op), 0, 0, 0, 0), len(w) }

func (w Writer) Finish(start int) Writer {
	binary.LittleEndian.PutUint32(w[start+1:], uint32(len(w)-start-commandOverhead))
	return w
}

func (w Writer) location(at Location) Writer {
	return w.Uint(at.Commit).Uint(uint64(at.Offset)).Uint(uint64(at.Size))
}

func (r *Reader) location() Location { return Location{r.uint(), uint32(r.uint()), uint32(r.uint())} }
