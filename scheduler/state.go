package scheduler

import (
	"strconv"
	"time"
)

// Inside this package, times are milliseconds since 1970 and durations are milliseconds.

func ceilMillis(d time.Duration) int64 { return int64((d + time.Millisecond - 1) / time.Millisecond) }

func ceilUnixMilli(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }

type flags uint8

const (
	flagPaused   flags = 1 << iota
	flagToStream       // the target was seen to be a stream's
	flagAlone          // not a job, but one firing that stands alone
	flagDead           // with flagAlone
	flagReplay         // with flagAlone
	flagProgress       // progress is not zero; set by the encoder
)

// state is all of a job that changes as it fires.
type state struct {
	// serial is the job's incarnation: new on replace, so that the end of an old
	// firing cannot touch the new job. It also gives the order of acceptance.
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
}

func (p *progress) forgetFailures() { p.failures, p.firstTry, p.retryAt, p.lastError = 0, 0, 0, "" }

func (w writer) state(s *state) writer {
	w = w.fixed(s.serial).int(s.due)
	p := &s.progress
	if *p == (progress{}) {
		return w.byte(byte(s.flags &^ flagProgress))
	}
	w = w.byte(byte(s.flags | flagProgress)).fixed(p.digest)
	w = w.int(p.runs).int(p.step).int(p.missed).int(p.deadFirings).int(p.runningAt).int(p.resume)
	return w.int(int64(p.failures)).int(p.firstTry).int(p.retryAt).text(p.lastError).text(p.jobID)
}

func (r *reader) state(s *state) {
	*s = state{serial: r.fixed(), due: r.int(), flags: flags(r.byte())}
	if s.is(flagProgress) {
		s.progress = progress{
			digest: r.fixed(), runs: r.int(), step: r.int(), missed: r.int(), deadFirings: r.int(), runningAt: r.int(), resume: r.int(),
			failures: int(r.int()), firstTry: r.int(), retryAt: r.int(), lastError: r.text(), jobID: r.text(),
		}
	}
}

// firingKeyMark begins the key of a firing that stands alone. No job's id can hold it.
const firingKeyMark = 0

func firingKey(firingID string) []byte { return append([]byte{firingKeyMark}, firingID...) }

// firingID names the due time too: after a skip, one run number serves two due times.
func firingID(tenant string, serial uint64, run, due int64) string {
	id := append(append(make([]byte, 0, 112), tenant...), '-')
	id = append(strconv.AppendUint(id, serial, 32), '-')
	id = append(strconv.AppendInt(id, run, 10), '-')
	return string(strconv.AppendInt(id, due, 32))
}
