package scheduler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

// A commit is a preamble and then commands, each an op, a four-byte length and
// its content. docs/journal.md gives the format; changing it needs a new
// journal.Version. Commands are outcomes: applying one takes no decision.
type op byte

const (
	opPut      op = 1 + iota // a whole job, in place of any with its key
	opCopy                   // the same, written again by cleaning
	opState                  // a job's due time and progress
	opDrop                   // a job is gone
	opDropSpan               // every job that a span matches is gone
	opFinished               // a line of history
	opRequest                // a request id was seen
	opIntake                 // how far the durable intake has been taken
	opSettings               // standby, runners and what else must outlive cleaning
	opAmend                  // a late reply has changed a line of history
	opLearned                // a subject must confirm, or need not any more
	opWithdraw               // a removal covers the submissions that wait
)

const (
	preambleSize    = 32
	commandOverhead = 5
)

// preamble opens every commit.
type preamble struct {
	term   uint64 // the same in all commits of one leadership
	floor  uint64 // replay may start at this commit
	time   int64
	serial uint64 // the next to be given out
}

func (p preamble) putIn(body []byte) {
	writer(body[:0]).fixed(p.term).fixed(p.floor).fixed(uint64(p.time)).fixed(p.serial)
}

func readPreamble(seq uint64, body []byte) (preamble, error) {
	r := reader{data: body}
	p := preamble{term: r.fixed(), floor: r.fixed(), time: int64(r.fixed()), serial: r.fixed()}
	if r.failed || p.floor < 1 || p.floor > seq {
		return p, &CommitError{seq, errMalformed}
	}
	return p, nil
}

// CommitError reports a commit that passed its checksum and makes no sense.
type CommitError struct {
	Commit uint64
	Cause  error
}

func (e *CommitError) Error() string {
	if errors.Is(e.Cause, errNewer) {
		return fmt.Sprintf("commit %d of the journal cannot be applied: %v; upgrade natsched to the version that wrote it", e.Commit, e.Cause)
	}
	return fmt.Sprintf("the journal is damaged: commit %d cannot be applied: %v; restore a backup, or see natsched journal --help", e.Commit, e.Cause)
}

// Unreadable names the commit, which no retry will read.
func (e *CommitError) Unreadable() uint64 { return e.Commit }

// location is where a command lies in the journal.
type location struct {
	commit       uint64
	offset, size uint32
}

// eachCommand visits the commands in a commit's body from an offset on.
func eachCommand(seq uint64, body []byte, offset int, visit func(op op, content []byte, at location) error) error {
	for offset < len(body) {
		rest := body[offset:]
		if len(rest) < commandOverhead || uint64(binary.LittleEndian.Uint32(rest[1:])) > uint64(len(rest)-commandOverhead) {
			return &CommitError{seq, errMalformed}
		}
		size := commandOverhead + int(binary.LittleEndian.Uint32(rest[1:]))
		if err := visit(op(rest[0]), rest[commandOverhead:size:size], location{seq, uint32(offset), uint32(size)}); err != nil {
			return &CommitError{seq, err}
		}
		offset += size
	}
	return nil
}

func (w writer) begin(op op) (writer, int) { return append(w, byte(op), 0, 0, 0, 0), len(w) }

func (w writer) finish(start int) writer {
	binary.LittleEndian.PutUint32(w[start+1:], uint32(len(w)-start-commandOverhead))
	return w
}

// record is the content of opPut and opCopy.
type record struct {
	key     []byte
	state   state
	profile []byte // target and rules, which many jobs share
	body    []byte // start, headers and payload, which are read only when needed
}

func (w writer) record(op op, r *record) writer {
	w, start := w.begin(op)
	return append(w.bytes(r.key).state(&r.state).bytes(r.profile), r.body...).finish(start)
}

func (rec *record) decode(content []byte) error {
	r := reader{data: content}
	rec.key = r.bytes()
	r.state(&rec.state)
	rec.profile, rec.body = r.bytes(), r.rest()
	if len(rec.key) == 0 || (rec.key[0] == firingKeyMark) != rec.state.is(flagAlone) {
		r.fail()
	}
	return r.end()
}

// recordAt decodes the record at a location within its commit's body.
func recordAt(body []byte, at location) (rec record, err error) {
	end := int(at.offset) + int(at.size)
	if end > len(body) || at.size < commandOverhead || op(body[at.offset]) != opPut && op(body[at.offset]) != opCopy {
		return rec, &CommitError{at.commit, errMalformed}
	}
	if err := rec.decode(body[at.offset+commandOverhead : end]); err != nil {
		return rec, &CommitError{at.commit, err}
	}
	return rec, nil
}

func (w writer) stateChange(key []byte, s *state) writer {
	w, start := w.begin(opState)
	return w.bytes(key).state(s).finish(start)
}

func (w writer) drop(key []byte, serial uint64) writer {
	w, start := w.begin(opDrop)
	return w.bytes(key).fixed(serial).finish(start)
}

func (w writer) dropSpan(s span) writer {
	w, start := w.begin(opDropSpan)
	return w.span(s).finish(start)
}

func (w writer) span(s span) writer {
	return w.int(s.from).int(s.to).text(s.target).text(string(s.state))
}

func (r *reader) span() span {
	return span{from: r.int(), to: r.int(), target: r.text(), state: payload.State(r.text())}
}

// finished is the content of opFinished.
type finished struct {
	identity
	jobID, target string
	missed, sent  int64
	confirmed     bool
	attempts      int
	outcome       payload.Outcome
	lastError     string
	record        location // for replay
}

const confirmedBit = 0x80

// outcomes are stored by their place in this list.
var outcomes = [...]payload.Outcome{payload.OutcomeDelivered, payload.OutcomeReplayed, payload.OutcomeSkipped, payload.OutcomeDead}

func (w writer) finished(f *finished) writer {
	w, start := w.begin(opFinished)
	outcome := byte(slices.Index(outcomes[:], f.outcome))
	if f.confirmed {
		outcome |= confirmedBit
	}
	w = w.byte(outcome).int(f.due).text(f.jobID).text(f.target).text(f.ownID).fixed(f.serial).int(f.run).int(f.missed)
	w = w.int(f.sent - f.due).int(int64(f.attempts)).text(f.lastError)
	if w = w.location(f.record); f.generation != 0 {
		w = w.int(f.generation)
	}
	return w.finish(start)
}

func (f *finished) decode(content []byte) error {
	r := reader{data: content}
	outcome := r.byte()
	if int(outcome&^confirmedBit) >= len(outcomes) {
		return fmt.Errorf("%w outcome %d", errNewer, outcome)
	}
	*f = finished{outcome: outcomes[outcome&^confirmedBit], confirmed: outcome&confirmedBit != 0}
	f.due, f.jobID, f.target, f.ownID, f.serial, f.run, f.missed = r.int(), r.text(), r.text(), r.text(), r.fixed(), r.int(), r.int()
	f.sent, f.attempts, f.lastError, f.record = f.due+r.int(), int(r.int()), r.text(), r.location()
	if len(r.data) > 0 {
		f.generation = r.int()
	}
	return r.end()
}

func (w writer) location(at location) writer {
	return w.uint(at.commit).uint(uint64(at.offset)).uint(uint64(at.size))
}

func (r *reader) location() location { return location{r.uint(), uint32(r.uint()), uint32(r.uint())} }

// amendment is the content of opAmend. The line is confirmed, unless it is reopened.
type amendment struct {
	line                   location
	reopened, wasConfirmed bool
}

func (w writer) amend(a amendment) writer {
	w, start := w.begin(opAmend)
	return w.location(a.line).flag(a.reopened).flag(a.wasConfirmed).finish(start)
}

func (r *reader) amendment() amendment { return amendment{r.location(), r.flag(), r.flag()} }

func (w writer) learned(t learnedTarget) writer {
	w, start := w.begin(opLearned)
	return w.text(t.subject).flag(true).text(t.stream).finish(start)
}

func (w writer) unlearned(subject string) writer {
	w, start := w.begin(opLearned)
	return w.text(subject).flag(false).text("").finish(start)
}

func (w writer) withdrawal(wd withdrawal) writer {
	w, start := w.begin(opWithdraw)
	return w.text(wd.id).span(wd.span).position(wd.through).finish(start)
}

func (r *reader) withdrawal() withdrawal {
	return withdrawal{id: r.text(), span: r.span(), through: r.intake()}
}

// statuses are stored by their place in this list.
var statuses = [...]payload.Status{payload.StatusCreated, payload.StatusReplaced, payload.StatusUnchanged}

func (w writer) request(id requestID, seen seenRequest) writer {
	w, start := w.begin(opRequest)
	if w = append(w, id[:]...).int(seen.at).text(seen.jobID); seen.status != statuses[0] {
		w = w.byte(byte(slices.Index(statuses[:], seen.status)))
	}
	return w.finish(start)
}

func (r *reader) request() (id requestID, seenAt int64, status byte, jobID []byte) {
	copy(id[:], r.take(uint64(len(id))))
	if seenAt, jobID = r.int(), r.bytes(); len(r.data) > 0 {
		if status = r.byte(); int(status) >= len(statuses) {
			r.fail()
		}
	}
	return id, seenAt, status, jobID
}

func (w writer) intake(p IntakePosition) writer {
	w, start := w.begin(opIntake)
	return w.position(p).finish(start)
}

func (w writer) position(p IntakePosition) writer {
	if w = w.text(p.Stream).uint(p.Sequence); p.Stored != 0 {
		w = w.int(p.Stored)
	}
	return w
}

// intake reads a position, which must end its command.
func (r *reader) intake() IntakePosition {
	p := IntakePosition{Stream: r.text(), Sequence: r.uint()}
	if len(r.data) > 0 {
		p.Stored = r.int()
	}
	return p
}
