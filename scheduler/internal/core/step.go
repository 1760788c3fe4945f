package core

import (
	"time"

	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// longestSleep bounds how long a step of the wall clock goes unseen.
const longestSleep = time.Second

// DefaultLookahead suits any tenant. Tests use less.
const DefaultLookahead = 2 * time.Minute

// Config is what stays the same through a term. Every field but Limits is required.
type Config struct {
	Tenant    string
	MaxBytes  int64
	MaxJobs   int
	KeepFired time.Duration // Zero keeps no history.
	// The cache of payloads takes CacheBytes for each JobsPerCache jobs.
	CacheBytes   int
	JobsPerCache int64
	Compaction   CompactionLimits
	Limits       Limits // Zero means [DefaultLimits].
	ExactBackoff bool   // Retries are not spread out.
	// Lookahead is how long before they are due the jobs on disk come into memory. Their payloads follow, an eighth as far ahead at least.
	Lookahead time.Duration
	// IdleTrim is how often to trim a journal that is not written to. Zero means as often as any other.
	IdleTrim time.Duration
	// LeasePoll is how often to look whether a lease has come back, and at least 10 ms.
	LeasePoll time.Duration
}

// Env is the world as it stands at a step.
type Env struct {
	Wall   time.Time // Due times are compared with this.
	Steady time.Time // Rests and rates run on this, which never steps.
	Real   time.Time // Receivers' deadlines run on this, which is Steady without a test's skips.

	// While Leased is false, nothing is sent and no request is served. The journal's fence covers only writes.
	Leased   bool
	Standby  bool // This instance is not to start firings.
	Stopping bool

	Room                  Room
	MaxCommit, MaxMessage int
	Routes                delivery.Routes
}

// Room describes the store: the bytes held, the bytes free, and how many of those adds must leave.
type Room struct{ Stored, Free, Headroom int64 }

// Short reports whether the store is so full that adds are refused, or nearly so.
func (r Room) Short() bool { return r.Free < r.Headroom+r.Headroom/4 }

// step is what every part of a Core shares: the present step's surroundings and its effects.
type step struct {
	Config
	Env
	now         int64 // This is the wall clock in milliseconds.
	steppedBack bool  // The wall clock has, and recurring jobs have yet to follow it.
	busy        bool  // There is more to do without waiting.
	out         Effects
}

func (s *step) begin(env Env) {
	now := env.Wall.UnixMilli()
	s.Env, s.now, s.steppedBack, s.busy = env, now, s.steppedBack || now < s.now-timing.ClockStep, false
	clear(s.out.Announce)
	clear(s.out.Reads)
	s.out = Effects{Err: s.out.Err, Announce: s.out.Announce[:0], Reads: s.out.Reads[:0]}
}

// ahead is the time so many eighths of the lookahead from now.
func (s *step) ahead(eighths int64) int64 { return s.now + s.Lookahead.Milliseconds()*eighths/8 }

func (s *step) fail(err error) {
	if s.out.Err == nil {
		s.out.Err = err
	}
}

func (s *step) warn(message, jobID string) {
	s.out.Warnings = append(s.out.Warnings, Warning{message, jobID})
}

// fits is false for a job that was stored before the server's max_payload was lowered.
func (s *step) fits(job *record.Job) bool { return job.FitsCommit(s.MaxCommit) }
