// Package move takes a tenant from one JetStream to another while it is being served.
//
// It copies the journal and the intake to where nobody can open them yet. It then becomes
// the tenant's last leader on the old side: it takes the lease, copies what is left, and
// seals the journal. Until that seal the old side can go on, and after it only the new.
package move

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/internal/backup"
	"github.com/natsched/natsched/internal/intake"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
)

// Source is where a tenant is.
type Source struct {
	JetStream jetstream.JetStream
	Journal   *journal.Journal
	Leases    string // This is the bucket of the tenant's lease.
}

// Destination is where it goes.
type Destination struct {
	JetStream jetstream.JetStream
	Journal   journal.Config // This names the tenant.
	Server    string         // The old side gives this to whoever looks for the tenant there.
	// CheckVacant returns an error if writing the tenant there would destroy something.
	CheckVacant func(context.Context) error
}

// Options say how to move.
type Options struct {
	// Wait is how long the firings that are under way may take to end. No other starts meanwhile.
	Wait time.Duration
	// Force goes on after that. The new side then sends them again, under the same ids.
	Force    bool
	Progress backup.Progress
}

// The error of a move says what it has left.
var (
	ErrNotMoved   = errors.New("the tenant has not moved")
	ErrUnfinished = errors.New("the move is not complete, and the tenant may be served on neither side until you run it again")
)

type mover struct {
	from   Source
	to     Destination
	opts   Options
	tenant string

	left        error // This says what a failure would leave just now.
	restoration *journal.Restoration
	intake      *intake.Copy
}

// Run moves a tenant, or finishes a move that was cut short. The tenant can then be served at the destination.
func Run(ctx context.Context, from Source, to Destination, opts Options) error {
	m := &mover{from: from, to: to, opts: opts, tenant: to.Journal.Name, left: ErrNotMoved}
	err := m.atSource(ctx, from.Journal.Verify)
	if moved, ok := errors.AsType[*journal.MovedError](err); ok {
		return m.resume(ctx, moved)
	}
	if err == nil {
		err = backup.Resume(ctx, to.JetStream, to.Journal)
	}
	if err == nil {
		err = backup.Exclusively(ctx, to.JetStream, to.Journal, m.move)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", m.left, err)
	}
	return nil
}

func (m *mover) move(ctx context.Context) error {
	if err := m.check(ctx); err != nil {
		return err
	}
	if err := m.copyAhead(ctx); err != nil {
		return err
	}
	if err := m.asLeader(ctx, m.seal); err != nil {
		return err
	}
	return m.finish(ctx)
}

// check finds what would stop the move, while that costs nothing.
func (m *mover) check(ctx context.Context) error {
	// Another move may have ended while this one waited for the lock.
	if err := m.atSource(ctx, m.from.Journal.Verify); err != nil {
		return err
	}
	there, err := journal.OpenExisting(ctx, m.to.JetStream, m.to.Journal)
	if err == nil && there.Fingerprint() == m.from.Journal.Fingerprint() {
		return errors.New("the destination is the JetStream that it is in")
	}
	if err := m.to.CheckVacant(ctx); err != nil {
		return err
	}
	return errors.Join(
		journal.CheckWritable(m.to.JetStream, m.tenant), intake.CheckWritable(ctx, m.to.JetStream, m.tenant),
		journal.CheckWritable(m.from.JetStream, m.tenant), intake.CheckWritable(ctx, m.from.JetStream, m.tenant), m.checkMayNotify())
}

// seal ends the old journal, once the new one has every commit.
func (m *mover) seal(ctx context.Context) error {
	if _, err := m.copyCommits(ctx); err != nil {
		return err
	}
	to := journal.Destination{Server: m.to.Server, Fingerprint: m.restoration.Journal().Fingerprint()}
	m.left = ErrUnfinished
	return m.atSource(ctx, func(ctx context.Context) error { return m.from.Journal.MarkMoved(ctx, m.restoration.Next()-1, to) })
}

// finish copies the last submissions, which the old intake has been taking until now.
func (m *mover) finish(ctx context.Context) error {
	err := m.atSource(ctx, func(ctx context.Context) error { return intake.CloseForGood(ctx, m.from.JetStream, m.tenant) })
	if err != nil {
		return err
	}
	if err := m.copySubmissions(ctx); err != nil {
		return err
	}
	m.awaitInstances(ctx)
	return backup.FinishTenant(ctx, m.to.JetStream, m.to.Journal, m.restoration)
}

// resume goes on from a seal, but only with the journal that it names. Any other would be a second tenant.
func (m *mover) resume(ctx context.Context, moved *journal.MovedError) error {
	err := m.atDestination(ctx, func(ctx context.Context) (err error) {
		m.restoration, err = journal.ResumeRestore(ctx, m.to.JetStream, m.to.Journal)
		return err
	})
	isAbsent := errors.Is(err, jetstream.ErrStreamNotFound)
	if isAbsent || err == nil && m.restoration.Journal().Fingerprint() != moved.To.Fingerprint {
		return fmt.Errorf("the tenant has already moved to %s, and this destination does not have the journal that went there: "+
			"name that server or, if its copy is lost, restore what natsched backup --moved saves from the old side", moved.To.Server)
	}
	if err == nil {
		err = backup.Exclusively(ctx, m.to.JetStream, m.to.Journal, m.finishAgain)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnfinished, err)
	}
	return nil
}

func (m *mover) finishAgain(ctx context.Context) error {
	var stands bool
	err := m.atDestination(ctx, func(ctx context.Context) (err error) {
		if stands, err = journal.Stands(ctx, m.to.JetStream, m.tenant); err != nil {
			return err
		}
		m.intake, err = intake.ResumeCopy(ctx, m.to.JetStream, m.tenant)
		return err
	})
	switch {
	case err != nil:
		return err
	case !stands:
		return m.finish(ctx)
	case m.intake != nil:
		return backup.FinishTenant(ctx, m.to.JetStream, m.to.Journal, m.restoration)
	}
	return nil
}

func (m *mover) atSource(ctx context.Context, try func(context.Context) error) error {
	return jsapi.PatientlyOnCluster(ctx, m.from.JetStream.Conn(), m.to.Journal.Logger, try)
}

func (m *mover) atDestination(ctx context.Context, try func(context.Context) error) error {
	return jsapi.PatientlyOnCluster(ctx, m.to.JetStream.Conn(), m.to.Journal.Logger, try)
}
