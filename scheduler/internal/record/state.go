package record

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
)

// CeilMillis rounds up, so that nothing is early.
func CeilMillis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

// CeilUnixMilli rounds up, so that nothing is early.
func CeilUnixMilli(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }

// Flags are the parts of a job's state that are true or false.
type Flags uint16

// The first eight are stored in one byte, and the next in another.
const (
	FlagPaused    Flags = 1 << iota
	FlagToStream        // The target has been seen to be a stream's.
	FlagAlone           // This is not a job, but one firing that stands alone.
	FlagDead            // It stands alone, and waits to be retried or removed.
	FlagReplay          // It stands alone, and has been delivered before.
	FlagProgress        // The progress is not zero. The encoder sets this.
	flagMore            // Further flags and progress follow. The encoder sets this.
	flagRevised         // The revision and the unshifted time follow. The encoder sets this.
	FlagGivenUp         // The firing dies as soon as its body is at hand and there is room.
	FlagKept            // It stands alone, was held, went out to silence, and waits unseen for a worker until RetryAt.
	FlagRejected        // It is dead, and is a submission that could not become a job.
	FlagWasHeld         // Its firing was due while its target had no subscriber.
	flagTick            // A tick follows the rest. The encoder sets this.
	FlagRunPaused       // It was paused during a manual run, which therefore waits too.
	flagOptional        // A set of optional parts follows. The encoder sets this.

	StoredFlags = FlagPaused | FlagToStream | FlagAlone | FlagDead | FlagReplay | FlagProgress | FlagGivenUp | FlagKept | FlagRejected | FlagWasHeld | FlagRunPaused
)

// These are an entry's, and are not stored.
const (
	FlagCached Flags = 1 << 14 // Its body is in the cache, which spares a look there.
	FlagCopied Flags = 1 << 15 // Its record is compaction's copy of one that has been written.
)

// State is all of a job that changes as it fires.
type State struct {
	// Serial gives the order of acceptance. With the generation it is the job's incarnation,
	// which is new on replace, so that the end of an old firing cannot touch the new job.
	Serial uint64
	Due    int64
	// Wait is how long after its due time the firing is first to go out: its jitter, or the time off that it waits out.
	Wait  int64
	Flags Flags
	Progress
}

// Next is the time by which jobs are ordered, listed and selected. A retry or a snooze leaves it as it is.
func (s *State) Next() int64 { return s.Due + s.Wait }

// Is reports whether the state has any of the flags.
func (s *State) Is(f Flags) bool { return s.Flags&f != 0 }

// ChangedAt is the serial that was taken when the job was last declared, updated or shifted.
func (s *State) ChangedAt() uint64 { return max(s.Serial, s.Revised) }

// Revision is the part of that which a number in JSON holds exactly.
func (s *State) Revision() int64 { return int64(s.ChangedAt()%(1<<53-1)) + 1 }

// Scheduled is the state as it would be had its firing not been shifted.
func (s *State) Scheduled() *State {
	if s.Unshifted == 0 {
		return s
	}
	unshifted := *s
	unshifted.Due, unshifted.Unshifted, unshifted.ShiftedTo = s.Unshifted, 0, 0
	return &unshifted
}

// Fires reports whether an entry in this state is sent when its time comes.
func (s *State) Fires() bool {
	return !s.Is(FlagDead|FlagKept) && (!s.Is(FlagPaused) || s.Resume != 0 && !s.Is(FlagRunPaused))
}

// Pause also stops a manual run that has begun, though not one that is asked for later. It ends at a time, or with zero does not.
func (s *State) Pause(until int64) {
	s.PausedUntil = until
	if s.Flags |= FlagPaused; s.Resume != 0 {
		s.Flags |= FlagRunPaused
	}
}

// Unpause ends a pause.
func (s *State) Unpause() { s.Flags, s.PausedUntil = s.Flags&^(FlagPaused|FlagRunPaused), 0 }

// Name is the state as users see it, except that the journal does not say which jobs are held.
func (s *State) Name() payload.State {
	switch {
	case s.Is(FlagDead):
		return payload.StateDead
	case s.Is(FlagPaused):
		return payload.StatePaused
	case s.Failures > 0:
		return payload.StateRetrying
	}
	return payload.StatePending
}

// Progress is zero for a one-shot job that has never failed, which most are.
type Progress struct {
	Digest      uint64 // This is of a recurring job's declaration.
	Runs        int64
	Step        int64 // So many firings count against the repeat.
	Missed      int64 // So many were passed over, for the next firing to report.
	DeadFirings int64
	RunningAt   int64 // The schedule is known to have been running at this time.
	Resume      int64 // During a manual run, this is the due time to go back to.
	Tick        int64 // This is the earliest tick still to come, if a calendar makes that differ from the due time.

	Failures  int
	FirstTry  int64
	RetryAt   int64
	Snoozed   bool // That time is a receiver's wish, and no failure's backoff.
	LastError string

	JobID string // This is for a firing that stands alone.

	Generation int64 // This counts the replacements that kept the serial.
	Sent       SentTimes

	Revised   uint64 // This is a serial that was taken for the last change which kept the job's own.
	Unshifted int64  // The schedule gave this due time to a firing that has been shifted.
	ShiftedTo int64  // The shifts put that firing here, before the calendar had its say.
	// ShiftOwed is how far the next firing is to move, since a shift came while this one was under way.
	ShiftOwed int64

	PausedUntil int64 // The pause ends by itself then.
	ByHand      bool  // A run, a retry or a replay has asked for the next attempt, so time off does not bar it.
}

// ForgetFailures clears what the attempts at one firing have left.
func (s *State) ForgetFailures() {
	s.Failures, s.FirstTry, s.RetryAt, s.LastError, s.Flags = 0, 0, 0, "", s.Flags&^(FlagGivenUp|FlagWasHeld)
	s.ByHand, s.Snoozed = false, false
}

// State appends only those parts that are not zero.
func (w Writer) State(s *State) Writer {
	w = w.fixed(s.Serial).Int(s.Due)
	p, f := &s.Progress, s.Flags&^FlagProgress
	if *p != (Progress{}) {
		f |= FlagProgress
	}
	if p.Tick != 0 {
		f |= flagTick
	}
	present := s.presentParts()
	if present != 0 {
		f |= flagOptional
	}
	if f>>8 != 0 || p.Generation != 0 || p.Sent != (SentTimes{}) {
		f |= flagMore
	}
	if p.Revised != 0 || p.Unshifted != 0 {
		f |= flagRevised
	}
	if w = w.Byte(byte(f)); f&FlagProgress != 0 {
		w = w.fixed(p.Digest).Int(p.Runs).Int(p.Step).Int(p.Missed).Int(p.DeadFirings).Int(p.RunningAt).Int(p.Resume)
		w = w.Int(int64(p.Failures)).Int(p.FirstTry).Int(p.RetryAt).Text(p.LastError).Text(p.JobID)
	}
	if f&flagMore != 0 {
		w = w.Byte(byte(f >> 8)).Int(p.Generation)
		for _, sent := range p.Sent {
			w = w.Int(sent.From).Int(sent.Through - sent.From)
		}
	}
	if f&flagRevised != 0 {
		w = w.fixed(p.Revised).Int(p.Unshifted)
	}
	if f&flagTick != 0 {
		w = w.Int(p.Tick)
	}
	if present != 0 {
		w = w.optionalParts(s, present)
	}
	return w
}

// State overwrites all of s.
func (r *Reader) State(s *State) {
	*s = State{Serial: r.Fixed(), Due: r.Int(), Flags: Flags(r.Byte())}
	if s.Is(FlagProgress) {
		s.Progress = Progress{
			Digest: r.Fixed(), Runs: r.Int(), Step: r.Int(), Missed: r.Int(), DeadFirings: r.Int(), RunningAt: r.Int(), Resume: r.Int(),
			Failures: int(r.Int()), FirstTry: r.Int(), RetryAt: r.Int(), LastError: r.Text(), JobID: r.Text(),
		}
	}
	if s.Is(flagMore) {
		s.Flags, s.Generation = s.Flags&^flagMore|Flags(r.Byte())<<8, r.Int()
		for i := range s.Sent {
			s.Sent[i].From = r.Int()
			s.Sent[i].Through = s.Sent[i].From + r.Int()
		}
	}
	if s.Is(flagRevised) {
		s.Flags, s.Revised, s.Unshifted = s.Flags&^flagRevised, r.Fixed(), r.Int()
	}
	if s.Is(flagTick) {
		s.Flags, s.Tick = s.Flags&^flagTick, r.Int()
	}
	if s.Is(flagOptional) {
		s.Flags &^= flagOptional
		r.optionalParts(s)
	}
}

// No job's id can hold these bytes, which begin other kinds of key.
const (
	firingKeyMark = iota
	firingsKeyMark
)

// FiringsKey stands, in a look-up, for all the firings of a job that stand alone.
func FiringsKey(jobID string) []byte { return append([]byte{firingsKeyMark}, jobID...) }

// IsFiringsKey reports whether [FiringsKey] made a key.
func IsFiringsKey(key []byte) bool { return len(key) > 0 && key[0] == firingsKeyMark }

// FiringKey is the key of a firing that stands alone.
func FiringKey(firingID string) []byte { return append([]byte{firingKeyMark}, firingID...) }

// Identity tells a firing from every other.
type Identity struct {
	OwnID           string // A firing that stands alone keeps the id that it had.
	Serial          uint64
	Generation, Run int64
	Due             int64 // After a skip, one run number serves two due times.
}

// ID is the firing's Nats-Msg-Id.
func (f *Identity) ID(tenant string) string {
	if f.OwnID != "" {
		return f.OwnID
	}
	id := append(append(make([]byte, 0, 128), tenant...), '-')
	if id = strconv.AppendUint(id, f.Serial, 32); f.Generation != 0 {
		id = strconv.AppendInt(append(id, '_'), f.Generation, 32)
	}
	id = append(strconv.AppendInt(append(id, '-'), f.Run, 10), '-')
	return string(strconv.AppendInt(id, f.Due, 32))
}

// IsOf reports whether the firing belongs to a job's present incarnation.
func (f *Identity) IsOf(s *State) bool { return f.Serial == s.Serial && f.Generation == s.Generation }

// Never is the due time of a firing that does not come.
const Never = math.MaxInt64

// ShortError cuts an error's text to the size that is stored.
func ShortError(text string) string {
	const mostBytes = 512
	return strings.ToValidUTF8(text[:min(len(text), mostBytes)], "")
}

// OptionalTime is a stored time for which zero means none.
func OptionalTime(milli int64) payload.Time {
	if milli == 0 {
		return payload.Time{}
	}
	return payload.UnixMilli(milli)
}
