package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

const maxErrorBytes = 1024

// ErrInterrupted is the cause with which a handler's context ends when its job
// is removed by [Client.Interrupt]. Read it with context.Cause.
var ErrInterrupted = errors.New("the job was removed with interrupt")

var errNotStarted = errors.New("the worker did not start the firing")

var errDrainDeadline = fmt.Errorf("the worker's drain ran out of time: %w", context.Canceled)

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Permanent marks a handler's error as one that no retry can cure, so that the
// firing is dead at once. The mark survives wrapping. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type retryAfterError struct {
	error
	wait time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }

// RetryAfter marks a handler's error with the wait before the next attempt, in place of
// the job's backoff. The attempt still counts. The mark survives wrapping, and a nil error stays nil.
func RetryAfter(err error, wait time.Duration) error {
	if err == nil {
		return nil
	}
	return retryAfterError{err, wait}
}

// SnoozeError is what [Snooze] returns. Middleware can look for it, since it is not a failure.
type SnoozeError struct{ Wait time.Duration }

func (e *SnoozeError) Error() string { return "snoozed for " + e.Wait.String() }

// Snooze is returned by a handler to get the same firing again after a wait, with no attempt counted.
func Snooze(wait time.Duration) error { return &SnoozeError{wait} }

// ThrottleError is what [Throttle] returns. Middleware can look for it, since it is not a failure.
type ThrottleError struct{ Wait time.Duration }

func (e *ThrottleError) Error() string { return "throttled for " + e.Wait.String() }

// Throttle is returned by a handler to rest its whole runner for a while, as when a service that it calls says to slow down.
// The firing keeps its place, with no attempt counted.
func Throttle(wait time.Duration) error { return &ThrottleError{wait} }

// resultOf says what a handler's error asks of the scheduler. It leaves the ticket empty.
func resultOf(err error) payload.Result {
	if err == nil {
		return payload.Result{}
	}
	if errors.Is(err, errNotStarted) {
		return payload.Result{Reply: payload.ReplyReturned}
	}
	// fmt survives an Error method that panics, as that of a nil pointer does.
	result := payload.Result{Error: headerText(fmt.Sprint(err))}
	if _, ok := errors.AsType[permanentError](err); ok {
		result.Reply = payload.ReplyDead
	} else if snooze, ok := errors.AsType[*SnoozeError](err); ok && snooze != nil {
		result = payload.Result{Reply: payload.ReplySnooze, RetryAfter: waitText(snooze.Wait)}
	} else if throttle, ok := errors.AsType[*ThrottleError](err); ok && throttle != nil {
		result = payload.Result{Reply: payload.ReplyThrottle, RetryAfter: waitText(throttle.Wait)}
	} else if retry, ok := errors.AsType[retryAfterError](err); ok {
		result.RetryAfter = waitText(retry.wait)
	}
	return result
}

// waitText rounds up to the scheduler's millisecond, so that nothing comes early.
func waitText(wait time.Duration) string {
	wait = min(max(wait, 0), payload.MaxAhead)
	return payload.FormatDuration((wait + time.Millisecond - 1).Truncate(time.Millisecond))
}

// replyHeader is nil for success.
func replyHeader(result payload.Result) nats.Header {
	if result.Reply == "" && result.Error == "" {
		return nil
	}
	header := nats.Header{}
	if result.Reply != "" {
		header.Set(payload.HeaderReply, result.Reply)
	}
	if result.Error != "" {
		header.Set(payload.HeaderError, result.Error)
		header.Set(payload.HeaderErrorCode, "500")
	}
	if result.RetryAfter != "" {
		header.Set(payload.HeaderRetryAfter, result.RetryAfter)
	}
	return header
}

// headerText makes one short line, and never an empty one, which would read as success.
func headerText(text string) string {
	if len(text) > maxErrorBytes {
		text = strings.ToValidUTF8(text[:maxErrorBytes], "") + "…"
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "\uFFFD"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	if len(words) == 0 {
		return "the handler failed"
	}
	return strings.Join(words, " ")
}
