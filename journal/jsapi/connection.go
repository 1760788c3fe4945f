package jsapi

import (
	"errors"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
)

// WasHungUpOn reports whether the server closed a new connection and its reason did not arrive.
func WasHungUpOn(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// IsAtConnectionLimit reports whether the server said that it or the account may have no more connections.
func IsAtConnectionLimit(err error) bool {
	// While it connects, nats.go passes on only the server's text.
	return err != nil && strings.Contains(strings.ToLower(err.Error()), "connections exceeded")
}

// IsLoginRefused reports whether the server has refused the credentials, or ended a connection for them.
func IsLoginRefused(err error) bool {
	return errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) ||
		errors.Is(err, nats.ErrAuthRevoked) || errors.Is(err, nats.ErrAccountAuthExpired)
}

// Refusals tells the first of a run of refused logins from the rest. A connection that is refused tries again several times a second.
type Refusals struct {
	mu   sync.Mutex
	last time.Time
}

// IsRepeat reports whether err is a refused login that closely follows another.
func (r *Refusals) IsRepeat(err error) bool {
	if !IsLoginRefused(err) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	repeat := time.Since(r.last) < time.Minute
	r.last = time.Now()
	return repeat
}
