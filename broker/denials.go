package broker

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
)

var deniedSubject = regexp.MustCompile(`for Publish to (".*")`)

// denials finds the publishes that NATS permissions forbade. The server answers
// those with an error on the connection and nothing else. By the end of a flush
// LastError has the last of them, and the error handler hears of each, in order,
// a little later.
type denials struct {
	nc *nats.Conn

	mu       sync.Mutex
	subjects map[string]bool
	heard    error // the latest
	changed  chan struct{}
}

func watchDenials(nc *nats.Conn) *denials {
	d := &denials{nc: nc, subjects: map[string]bool{}, changed: make(chan struct{}, 1)}
	nc.SetErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if match := deniedSubject.FindStringSubmatch(err.Error()); match != nil && errors.Is(err, nats.ErrPermissionViolation) {
			if subject, err := strconv.Unquote(match[1]); err == nil {
				d.subjects[subject] = true
			}
		}
		d.heard = err
		select {
		case d.changed <- struct{}{}:
		default:
		}
	})
	return d
}

// since returns the subjects denied after the connection's last error was
// before. It is not sure if some other error has come, which may hide them.
func (d *denials) since(ctx context.Context, before error) (subjects map[string]bool, sure bool) {
	for {
		latest := d.nc.LastError()
		if latest == before { //nolint:errorlint // each violation is a new value, and identity is the point
			return nil, true
		}
		if !errors.Is(latest, nats.ErrPermissionViolation) {
			return nil, false
		}
		d.mu.Lock()
		if d.heard == latest { //nolint:errorlint // as above
			subjects, d.subjects = d.subjects, map[string]bool{}
			d.mu.Unlock()
			return subjects, len(subjects) > 0
		}
		d.mu.Unlock()
		select {
		case <-d.changed:
		case <-ctx.Done():
			return nil, false
		}
	}
}
