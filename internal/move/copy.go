package move

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

const (
	// fewCommits take no time worth saving.
	fewCommits = 64
	// mostTries is generous, since reading outruns compaction once it has a start.
	mostTries = 10
)

// copyAhead copies all that it can while the tenant is served, so that little is left for the pause.
func (m *mover) copyAhead(ctx context.Context) error {
	for before := math.MaxInt; ; {
		copied, err := m.copyCommits(ctx)
		if err != nil {
			return err
		}
		if err := m.copySubmissions(ctx); err != nil {
			return err
		}
		if copied <= fewCommits || copied >= before {
			return nil
		}
		before = copied
	}
}

// copyCommits brings the new journal up to the old one's present end. If trimming has
// overtaken it, the jobs in the commits that it missed have been written again, so it begins anew.
func (m *mover) copyCommits(ctx context.Context) (copied int, err error) {
	var missing *journal.DamageError
	for range mostTries {
		var first, last uint64
		err := m.atSource(ctx, func(ctx context.Context) (err error) {
			first, last, err = m.from.Journal.Bounds(ctx)
			return err
		})
		if err != nil {
			return 0, err
		}
		if missing != nil && missing.Commit >= first {
			return 0, missing
		}
		if m.restoration == nil || m.restoration.Next() < first {
			m.intake = nil
			if m.restoration, err = backup.BeginTenant(ctx, m.to.JetStream, m.to.Journal, first, jsapi.Room{}); err != nil {
				return 0, err
			}
		}
		from := m.restoration.Next()
		copied = int(last + 1 - from)
		err = m.from.Journal.Scan(ctx, from, last, func(seq uint64, body []byte) error {
			m.opts.Progress("Copied", "commit", int(seq-from), copied)
			return m.restoration.Append(ctx, body)
		})
		if err == nil {
			return copied, m.restoration.Flush(ctx)
		}
		if !errors.As(err, &missing) {
			return 0, err
		}
	}
	return 0, fmt.Errorf("the journal was trimmed faster than it could be copied, %d times: try when it is less busy, or nearer to the servers", mostTries)
}

// copySubmissions brings the new intake up to the old one's present end.
func (m *mover) copySubmissions(ctx context.Context) error {
	var info *jetstream.StreamInfo
	err := m.atSource(ctx, func(ctx context.Context) (err error) {
		info, err = intake.Find(ctx, m.from.JetStream, m.tenant)
		return err
	})
	if err != nil || info == nil {
		return err
	}
	if origin := intake.OriginOf(info); m.intake == nil || !m.intake.Continues(origin) {
		err := m.atDestination(ctx, func(ctx context.Context) (err error) {
			m.intake, err = intake.BeginCopy(ctx, m.to.JetStream, m.tenant, origin, m.restoration.Journal().Replicas(), jsapi.Room{})
			return err
		})
		if err != nil {
			return err
		}
	}
	from := m.intake.Next()
	err = intake.Scan(ctx, m.from.JetStream, info, from, func(s *intake.Submission) error {
		m.opts.Progress("Copied", "submission", int(s.Sequence-from), int(info.State.LastSeq+1-from))
		return m.intake.Add(ctx, s)
	})
	if err != nil {
		return err
	}
	return m.intake.Flush(ctx)
}
