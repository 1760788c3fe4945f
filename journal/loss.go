package journal

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// LostError reports that the journal ends before a commit that was acknowledged.
// After a crash, nats-server cuts a stream at its first bad record, and starts.
type LostError struct {
	Bucket        string
	From, Through uint64
}

func (e *LostError) Error() string {
	return fmt.Sprintf("journal %s is damaged: it has lost its end, commits %d to %d at least; restore a backup, or see natsched journal --help",
		e.Bucket, e.From, e.Through)
}

// Unreadable says that no retry will bring those commits back.
func (*LostError) Unreadable() uint64 { return math.MaxUint64 }

// GoneError reports that a journal which had commits is not there at all.
type GoneError struct {
	Bucket  string
	Commits uint64
}

func (e *GoneError) Error() string {
	return fmt.Sprintf("journal %s is gone, and it had %d commits: restore a backup, or to start with no jobs run natsched journal accept", e.Bucket, e.Commits)
}

// CheckNeverWritten returns a [*GoneError] if the witness knows of a journal that does not exist.
func CheckNeverWritten(ctx context.Context, js jetstream.JetStream, cfg Config) error {
	if cfg.Witness == nil {
		return nil
	}
	known, err := cfg.Witness.load(ctx)
	if err != nil || known.Last == 0 || known.Accepted {
		return err
	}
	// Another instance may have created and written it just now.
	for range 10 {
		sleep.For(ctx, retryPause)
		if _, err := js.Stream(ctx, "KV_"+Bucket(cfg.Name)); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	return &GoneError{Bucket(cfg.Name), known.Last}
}

// Verify returns a [*LostError] if the journal ends before the last commit that its witness
// knows of, or if the witness cannot say and the server reports a loss. From then on, so does [Journal.Bounds].
func (j *Journal) Verify(ctx context.Context) error {
	known, err := j.cfg.Witness.load(ctx)
	if err != nil {
		return err
	}
	end, err := j.settledInfo(ctx)
	if err != nil {
		return err
	}
	if j.base.info.Load().Created.UnixNano() > known.Seen {
		known = mark{}
	}
	unvouched, err := j.hasUnvouchedLoss(ctx, end.head, known)
	if err != nil {
		return err
	}
	if known.Accepted {
		if end.missing != nil {
			return j.createPart(ctx, end.head, end.missing)
		}
		return nil
	}
	if known.Last <= end.last && (end.missing != nil || unvouched) {
		known = j.markAt(end.last + 1)
		// The server forgets its report when it restarts, and only a mark can be accepted.
		if err := j.cfg.Witness.save(ctx, known); err != nil {
			j.log.Warn("cannot note the loss, so it may go unnoticed once NATS has restarted", "error", err)
		}
	}
	j.written.raise(known.Last)
	_, err = j.settledInfo(ctx)
	return err
}

// hasUnvouchedLoss reports whether the server has dropped data from the head, and the witness has no mark or may have lost later ones.
// The report alone would also refuse a torn write that nobody was promised, or a replica that has caught up.
func (j *Journal) hasUnvouchedLoss(ctx context.Context, head *bucket, known mark) (bool, error) {
	if j.replicas > 1 {
		return false, nil
	}
	reading, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	state, err := jsapi.ReadLoss(reading, j.js, head.stream())
	if err != nil {
		return false, fmt.Errorf("read the state of %s: %w", head.stream(), err)
	}
	if state.Lost.Bytes == 0 {
		return false, nil
	}
	dropped, err := j.cfg.Witness.readDropped(ctx)
	return known.Seen == 0 || !known.exact && dropped != 0 && dropped != known.Dropped, err
}

// settledInfo waits out a server that may only be behind.
func (j *Journal) settledInfo(ctx context.Context) (ending, error) {
	for {
		end, err := j.info(ctx)
		if !errors.Is(err, errBehind) {
			return end, err
		}
		if !sleep.For(ctx, retryPause) {
			return end, errors.Join(err, ctx.Err())
		}
	}
}

func (j *Journal) markAt(last uint64) mark {
	_, seen := j.written.mark()
	return mark{Seen: seen.UnixNano(), Last: last}
}
