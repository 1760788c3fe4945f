// Package record is the journal's format: the commands, and how they are encoded. docs/journal.md gives
// it in full, and changing it needs a new journal.Version. Times here are milliseconds since 1970.
package record

import (
	"cmp"
	"encoding/binary"
)

// Op is the kind of a command. A commit is a preamble and then commands, each an op, a
// four-byte length and its content. Commands are outcomes: applying one takes no decision.
type Op byte

// docs/journal.md gives the content of each command.
const (
	OpPut      Op = 1 + iota // A whole job takes the place of any with its key.
	OpCopy                   // Compaction has written a job again.
	OpState                  // A job has a new due time or progress.
	OpDrop                   // A job is gone.
	OpDropSpan               // Every job that a span matches is gone.
	OpFinished               // This is a line of history.
	OpRequest                // A request id was seen.
	OpIntake                 // The intake has been taken this far.
	OpSettings               // This holds standby, the runners, and what else must outlive compaction.
	OpAmend                  // A late reply has changed a line of history.
	OpLearned                // A subject must confirm, or need not any more.
	OpWithdraw               // A removal covers the submissions that wait.
	OpCreate                 // This is a put whose key no job has, so that replay need not look it up.
	OpCalendar               // A calendar is set, or removed.
)

// HoldsJob reports whether a command's content is a [Job].
func (op Op) HoldsJob() bool { return op == OpPut || op == OpCopy || op == OpCreate }

// KeyOf gives the key of the job that a command needs to find, or nil.
func KeyOf(op Op, content []byte) []byte {
	if op != OpPut && op != OpCopy && op != OpState && op != OpDrop {
		return nil
	}
	r := Reader{data: content}
	return r.Bytes()
}

// These sizes are in bytes.
const (
	PreambleSize    = 32
	commandOverhead = 5
)

// Preamble opens every commit.
type Preamble struct {
	Term   uint64 // This is the same in all commits of one term.
	Floor  uint64 // Replay may start at this commit.
	Time   int64
	Serial uint64 // This is the next to be given out.
}

// PutIn overwrites the start of a commit's body.
func (p Preamble) PutIn(body []byte) {
	Writer(body[:0]).fixed(p.Term).fixed(p.Floor).fixed(uint64(p.Time)).fixed(p.Serial)
}

// ReadPreamble also checks that the floor is one that the commit could name.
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

// Begin opens a command, and says where, for [Writer.Finish].
func (w Writer) Begin(op Op) (Writer, int) { return append(w, byte(op), 0, 0, 0, 0), len(w) }

// Finish fills in the length of the command that began at start.
func (w Writer) Finish(start int) Writer {
	binary.LittleEndian.PutUint32(w[start+1:], uint32(len(w)-start-commandOverhead))
	return w
}

func (w Writer) location(at Location) Writer {
	return w.Uint(at.Commit).Uint(uint64(at.Offset)).Uint(uint64(at.Size))
}

func (r *Reader) location() Location { return Location{r.Uint(), uint32(r.Uint()), uint32(r.Uint())} }
