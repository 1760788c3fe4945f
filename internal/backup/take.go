package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

// mostTries is generous, since reading outruns compaction once it has a start.
const mostTries = 10

// Progress is told that so many things, of a total or of zero if that is unknown, have been through a step.
type Progress func(step, noun string, done, total int)

// Quiet is the Progress of a task that nobody watches.
func Quiet(string, string, int, int) {}

// Summary says what a backup holds.
type Summary struct {
	Tenant string    `json:"tenant"`
	Taken  time.Time `json:"taken"`
	commitRange
	// Submissions counts those in the intake, which keeps them for a while after they have become jobs.
	Submissions uint64 `json:"submissions"`
}

type header struct {
	Tenant string    `json:"tenant"`
	Taken  time.Time `json:"taken"`
	Format int       `json:"journal_format"`
}

type commitRange struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// Commits is how many the journal had, history included.
func (r commitRange) Commits() int { return int(r.Last + 1 - r.First) }

// Commits is the part of a [journal.Journal] that a backup reads.
type Commits interface {
	Bounds(ctx context.Context) (first, last uint64, err error)
	Scan(ctx context.Context, from, through uint64, visit func(seq uint64, body []byte) error) error
}

// Take writes a backup of a tenant, which may be being served.
//
// The intake goes first. A submission that it drops meanwhile has become a job, which
// the journal then has. One that is in both is passed over when the intake is next read.
func Take(ctx context.Context, js jetstream.JetStream, tenant string, commits Commits, out io.Writer, progress Progress) (Summary, error) {
	s, w := Summary{Tenant: tenant, Taken: time.Now().UTC().Truncate(time.Second)}, newWriter(out)
	err := w.encode(kindHeader, header{tenant, s.Taken, journal.Version})
	if err == nil {
		s.Submissions, err = saveIntake(ctx, js, tenant, w, progress)
	}
	if err == nil {
		s.commitRange, err = saveCommits(ctx, commits, w, progress)
	}
	if err != nil {
		return s, err
	}
	return s, w.end()
}

func saveIntake(ctx context.Context, js jetstream.JetStream, tenant string, w *writer, progress Progress) (saved uint64, err error) {
	var info *jetstream.StreamInfo
	err = jsapi.PatientlyOnCluster(ctx, js.Conn(), nil, func(ctx context.Context) (err error) {
		info, err = intake.Find(ctx, js, tenant)
		return err
	})
	if err != nil || info == nil {
		return 0, err
	}
	origin := intake.OriginOf(info)
	if err := w.encode(kindIntake, origin); err != nil {
		return 0, err
	}
	err = intake.Scan(ctx, js, info, origin.First, func(s *intake.Submission) error {
		saved++
		progress("Saved", "submission", int(saved), int(info.State.Msgs))
		return w.record(kindSubmission, s.Encode())
	})
	return saved, err
}

// saveCommits copies all that the journal held at one moment. If trimming overtakes it, the jobs
// in the commits that it missed have been copied past that moment, so it begins again at a later one.
func saveCommits(ctx context.Context, commits Commits, w *writer, progress Progress) (r commitRange, err error) {
	if r.First, r.Last, err = commits.Bounds(ctx); err != nil {
		return r, err
	}
	for range mostTries {
		if err := w.encode(kindRange, r); err != nil {
			return r, err
		}
		scanErr := commits.Scan(ctx, r.First, r.Last, func(seq uint64, body []byte) error {
			progress("Saved", "commit", int(seq+1-r.First), r.Commits())
			return w.record(kindCommit, body)
		})
		damage, damaged := errors.AsType[*journal.DamageError](scanErr)
		if !damaged {
			return r, scanErr
		}
		if r.First, r.Last, err = commits.Bounds(ctx); err != nil {
			return r, err
		} else if damage.Commit >= r.First {
			return r, scanErr
		}
	}
	return r, fmt.Errorf("the journal was trimmed faster than it could be read, %d times: try when it is less busy, or nearer to the server", mostTries)
}
