package webhook

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxRetryAfter keeps one wrong answer from parking a firing for years.
const maxRetryAfter = 24 * time.Hour

// Error is a callback that failed.
type Error struct {
	// Status is the HTTP status, or zero if there was no answer.
	Status int
	// RetryAfter is the wait that the answer asked for, up to 24 hours, or zero.
	RetryAfter time.Duration

	cause error
}

// Error gives the status, or the reason there was none.
func (e *Error) Error() string {
	if e.Status == 0 {
		return fmt.Sprintf("callback failed: %v", e.cause)
	}
	text := strings.TrimSpace(fmt.Sprintf("callback answered %d %s", e.Status, http.StatusText(e.Status)))
	if e.Status/100 == 3 {
		text += ": redirects are not followed, so schedule the final URL"
	}
	return text
}

// Unwrap lets errors.Is find [ErrNotAllowed] and the context's errors.
func (e *Error) Unwrap() error { return e.cause }

// withoutPeerText keeps only errors known to name nothing but hosts. The others
// from net/http quote what they could not parse, which may echo the request.
func withoutPeerText(err error) error {
	if netErr, ok := errors.AsType[*net.OpError](err); ok {
		return netErr
	}
	if certErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return certErr
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errors.New("the server does not speak TLS on this port: check the URL's scheme and port")
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the server closed the connection without answering")
	}
	return fmt.Errorf("the server gave no valid HTTP answer with at most %d KiB of headers", maxResponseHeader>>10)
}

// parseRetryAfter reads a number of seconds or an HTTP date. Only anything else gives zero, which leaves the job its backoff.
func parseRetryAfter(value string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(max(time.Duration(seconds)*time.Second, time.Nanosecond), maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(now), time.Nanosecond), maxRetryAfter)
	}
	return 0
}
