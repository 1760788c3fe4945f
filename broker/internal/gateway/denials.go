package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal/jsapi"
)

// DeniedError means that the scheduler's NATS user may not listen where it must.
type DeniedError struct{ Subject, Purpose string }

func (e *DeniedError) Error() string {
	return fmt.Sprintf("NATS does not let the scheduler subscribe to %s, where %s come: allow it in the user's permissions and limits", e.Subject, e.Purpose)
}

// refusesSubscription reports whether a connection's error says that it cannot have a subscription.
func refusesSubscription(err error, subject string) bool {
	return jsapi.DenialIn(err) == jsapi.Denial{Subject: subject} || errors.Is(err, nats.ErrMaxSubscriptionsExceeded)
}

// denials finds the publishes that NATS permissions forbade. The server answers
// those with an error on the connection and nothing else. By the end of a flush
// LastError has the last of them, and the error handler hears of each, in order,
// a little later.
type denials struct {
	nc *nats.Conn

	mu            sync.Mutex
	subjects      map[string]int
	heard         error // This is the latest error that the handler has seen.
	repliesDenied bool  // Replies cannot reach us, so silence means nothing.
	changed       chan struct{}
}

// watchDenials calls onRepliesDenied if the subscription to replies is refused, now or later.
func watchDenials(nc *nats.Conn, replies string, onRepliesDenied func()) *denials {
	d := &denials{nc: nc, subjects: map[string]int{}, changed: make(chan struct{}, 1)}
	nc.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if denial := jsapi.DenialIn(err); denial.Publish {
			d.subjects[denial.Subject]++
		} else if refusesSubscription(err, replies) {
			d.repliesDenied = true
			onRepliesDenied()
		}
		d.heard = err
		select {
		case d.changed <- struct{}{}:
		default:
		}
	})
	return d
}

// since counts by subject the denials after the connection's last error was
// before. sure is false if some other error has come, since that may hide them.
func (d *denials) since(ctx context.Context, before error) (subjects map[string]int, sure bool) {
	for {
		latest := d.nc.LastError()
		d.mu.Lock()
		repliesDenied, heard := d.repliesDenied, d.heard
		d.mu.Unlock()
		switch {
		case latest == before: //nolint:errorlint // each violation is a new value, and identity is the point
			return nil, !repliesDenied
		case repliesDenied || !errors.Is(latest, nats.ErrPermissionViolation):
			return nil, false
		case heard == latest: //nolint:errorlint // as above
			d.mu.Lock()
			defer d.mu.Unlock()
			subjects, d.subjects = d.subjects, map[string]int{}
			return subjects, len(subjects) > 0
		}
		select {
		case <-d.changed:
		case <-ctx.Done():
			return nil, false
		}
	}
}

// traceSubject gets the reports of traces, which nobody reads.
const traceSubject = "$NATSCHED.trace"

// deniedTargets finds the targets behind some denials, and gives the subject that was denied for each.
// After a mapping that subject is not the target. Then each target is tried with a message that
// the server only traces, so that the subscribers of the others get nothing twice.
func (d *denials) deniedTargets(ctx context.Context, denied, sent map[string]int) (subjects map[string]string, sure bool) {
	subjects = map[string]string{}
	var mapped string
	for subject, count := range denied {
		if count > sent[subject] {
			mapped = subject
		}
		if sent[subject] > 0 {
			subjects[subject] = subject
		}
	}
	if mapped == "" {
		return subjects, true
	}
	found := false
	for target := range sent {
		if len(sent) == 1 {
			break
		}
		before := d.nc.LastError()
		if d.nc.PublishMsg(traceOnly(target, traceSubject)) != nil || d.nc.FlushWithContext(ctx) != nil {
			return nil, false
		}
		traced, sure := d.since(ctx, before)
		if !sure {
			return nil, false
		}
		for subject := range traced {
			subjects[target], found = subject, true
		}
	}
	for target := range sent {
		// If tracing tells nothing, a repeat is better than a loss.
		if !found || subjects[target] == traceSubject {
			subjects[target] = mapped
		}
	}
	return subjects, true
}
