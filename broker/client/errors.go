package client

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/natsched/natsched/payload"
)

// Targets for errors.Is; they are those of package payload. Every refusal is a
// *payload.Error, which errors.As finds.
var (
	ErrInvalid        = payload.ErrInvalid
	ErrNotFound       = payload.ErrNotFound
	ErrExists         = payload.ErrExists
	ErrConflict       = payload.ErrConflict
	ErrForbidden      = payload.ErrForbidden
	ErrTooLarge       = payload.ErrTooLarge
	ErrFull           = payload.ErrFull
	ErrOverloaded     = payload.ErrOverloaded
	ErrUnavailable    = payload.ErrUnavailable
	ErrOutcomeUnknown = payload.ErrOutcomeUnknown
)

// ErrNotServed means that no scheduler serves the tenant. An error that matches
// it matches [ErrUnavailable] too.
var ErrNotServed = errors.New("no scheduler serves the tenant")

// causedError is a refusal that also matches what led to it, such as the end of a context.
type causedError struct {
	refusal *payload.Error
	cause   error
}

func because(refusal *payload.Error, cause error) error {
	if cause == nil {
		return refusal
	}
	return &causedError{refusal, cause}
}

func (e *causedError) Error() string   { return e.refusal.Message }
func (e *causedError) Unwrap() []error { return []error{e.refusal, e.cause} }

// JobError says which of the jobs given to [Client.Batch] or [Client.Import] was refused.
type JobError struct {
	Index int // in the caller's slice
	Err   error
}

func (e *JobError) Error() string { return fmt.Sprintf("jobs[%d]: %v", e.Index, e.Err) }

// Unwrap returns the refusal.
func (e *JobError) Unwrap() error { return e.Err }

var jobPlace = regexp.MustCompile(`^jobs\[(\d{1,9})\]: `)

// placeJob turns a refusal made by payload.InJob into a JobError. The request's
// first job has the index first in the caller's slice.
func placeJob(err error, first int) error {
	refusal, ok := errors.AsType[*payload.Error](err)
	if !ok {
		return err
	}
	place := jobPlace.FindStringSubmatch(refusal.Message)
	if place == nil {
		return err
	}
	index, _ := strconv.Atoi(place[1])
	return &JobError{first + index, &payload.Error{Code: refusal.Code, Message: refusal.Message[len(place[0]):]}}
}
