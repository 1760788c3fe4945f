package scheduler

import (
	"strconv"
	"time"
)

// Inside this package, times are milliseconds since 1970 and durations are milliseconds.

func ceilMillis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

func ceilUnixMilli(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }

type flags uint16

const (
	flagPaused   flags = 1 << iota
	flagToStream       // the target was seen to be a stream's
	flagAlone          // not a job, but one firing that stands alone
	flagDead           // with flagAlone
	flagReplay         // with flagAlone
	flagProgress       // progress is not zero; set by the encoder
	flagMore           // further flags and progress follow; set by the encoder
	_
	flagGivenUp  // The firing dies as soon as its body is at hand and there is room.
	flagKept     // With flagAlone: it was held, went out to silence, and waits unseen for a worker until retryAt.
	flagRejected // With flagDead: it is a submission that could not become a job.

	storedFlags = flagPaused | flagToStream | flagAlone | flagDead | flagReplay | flagProgress | flagGivenUp | flagKept | flagRejected

	// These are an entry's, and are not stored.
	flagCached  flags = 1 << 13 // Its body is in the cache, which spares a look there.
	flagCopied  flags = 1 << 14 // Its record is cleaning's copy of one that has been written.
	flagWasHeld flags = 1 << 15 // Its firing was due while its target was held.
)

// state is all of a job that changes as it fires.
type state struct {
	// serial gives the order of acceptance. With the generation it is the job's incarnation,
	// which is new on replace, so that the end of an old firing cannot touch the new job.
	serial uint64
	due    int64
	flags  flags
	progress
}

func (s *state) is(f flags) bool { return s.flags&f != 0 }

// progress is zero for a one-shot job that has never failed, which most are.
type progress struct {
	digest      uint64 // of a recurring job's declaration
	runs        int64
	step        int64 // firings that count against the repeat
	missed      int64 // passed over, for the next firing to report
	deadFirings int64
	runningAt   int64 // the latest time at which the schedule is known to have been running
	resume      int64 // during a manual run, the due time to go back to

	failures  int
	firstTry  int64
	retryAt   int64
	lastError string

	jobID string // of a firing that stands alone

	generation int64 // This counts the replacements that kept the serial.
	sent       sentTimes
}

func (s *state) forgetFailures() {
	s.failures, s.firstTry, s.retryAt, s.lastError, s.flags = 0, 0, 0, "", s.flags&^flagGivenUp
}

func (w writer) state(s *state) writer {
	w = w.fixed(s.serial).int(s.due)
	p, f := &s.progress, s.flags&^flagProgress
	if *p != (progress{}) {
		f |= flagProgress
	}
	if f>>8 != 0 || p.generation != 0 || p.sent != (sentTimes{}) {
		f |= flagMore
	}
	if w = w.byte(byte(f)); f&flagProgress != 0 {
		w = w.fixed(p.digest).int(p.runs).int(p.step).int(p.missed).int(p.deadFirings).int(p.runningAt).int(p.resume)
		w = w.int(int64(p.failures)).int(p.firstTry).int(p.retryAt).text(p.lastError).text(p.jobID)
	}
	if f&flagMore != 0 {
		w = w.byte(byte(f >> 8)).int(p.generation)
		for _, sent := range p.sent {
			w = w.int(sent.From).int(sent.Through - sent.From)
		}
	}
	return w
}

func (r *reader) state(s *state) {
	*s = state{serial: r.fixed(), due: r.int(), flags: flags(r.byte())}
	if s.is(flagProgress) {
		s.progress = progress{
			digest: r.fixed(), runs: r.int(), step: r.int(), missed: r.int(), deadFirings: r.int(), runningAt: r.int(), resume: r.int(),
			failures: int(r.int()), firstTry: r.int(), retryAt: r.int(), lastError: r.text(), jobID: r.text(),
		}
	}
	if s.is(flagMore) {
		s.flags, s.generation = s.flags&^flagMore|flags(r.byte())<<8, r.int()
		for i := range s.sent {
			s.sent[i].From = r.int()
			s.sent[i].Through = s.sent[i].From + r.int()
		}
	}
}

// firingKeyMark begins the key of a firing that stands alone. No job's id can hold it.
const firingKeyMark = 0

func firingKey(firingID string) []byte { return append([]byte{firingKeyMark}, firingID...) }

// identity tells a firing from every other.
type identity struct {
	ownID           string // A firing that stands alone keeps the id that it had.
	serial          uint64
	generation, run int64
	due             int64 // After a skip, one run number serves two due times.
}

func (f *identity) id(tenant string) string {
	if f.ownID != "" {
		return f.ownID
	}
	id := append(append(make([]byte, 0, 128), tenant...), '-')
	if id = strconv.AppendUint(id, f.serial, 32); f.generation != 0 {
		id = strconv.AppendInt(append(id, '_'), f.generation, 32)
	}
	id = append(strconv.AppendInt(append(id, '-'), f.run, 10), '-')
	return string(strconv.AppendInt(id, f.due, 32))
}

// isOf reports whether the firing belongs to a job's present incarnation.
func (f *identity) isOf(s *state) bool { return f.serial == s.serial && f.generation == s.generation }
