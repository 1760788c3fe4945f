package payload

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Code is the stable part of an [Error]. A refused field has the code
// "invalid_" followed by the field's name.
type Code string

// Every code but CodeOutcomeUnknown means that nothing changed.
const (
	CodeInvalidRequest Code = "invalid_request"
	CodeNotFound       Code = "not_found"
	CodeExists         Code = "exists"
	CodeConflict       Code = "conflict"
	CodeForbidden      Code = "forbidden"
	CodeTooLarge       Code = "too_large"
	CodeFull           Code = "full"
	CodeOverloaded     Code = "overloaded"
	CodeUnavailable    Code = "unavailable"
	CodeOutcomeUnknown Code = "outcome_unknown"

	invalidPrefix = "invalid_"
)

// Targets for errors.Is. ErrInvalid matches every "invalid_" code.
var (
	ErrInvalid        = &Error{Code: invalidPrefix, Message: "invalid request"}
	ErrNotFound       = &Error{Code: CodeNotFound, Message: "not found"}
	ErrExists         = &Error{Code: CodeExists, Message: "job exists"}
	ErrConflict       = &Error{Code: CodeConflict, Message: "not as the sender saw it"}
	ErrForbidden      = &Error{Code: CodeForbidden, Message: "forbidden"}
	ErrTooLarge       = &Error{Code: CodeTooLarge, Message: "too large"}
	ErrFull           = &Error{Code: CodeFull, Message: "store is full"}
	ErrOverloaded     = &Error{Code: CodeOverloaded, Message: "scheduler is overloaded"}
	ErrUnavailable    = &Error{Code: CodeUnavailable, Message: "scheduler is unavailable"}
	ErrOutcomeUnknown = &Error{Code: CodeOutcomeUnknown, Message: "outcome unknown"}
)

// Error is a refusal. Its message names the field, the value and the fix.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Count   int    `json:"count,omitempty"` // So many match, where that is more than at_most.
}

// ErrorReply is the body of a reply that reports a failure.
type ErrorReply struct {
	Error *Error `json:"error"`
}

// Errorf makes an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid refuses one field. The message follows the field's name.
func Invalid(field Field, format string, args ...any) *Error {
	return &Error{Code: Code(invalidPrefix + field), Message: string(field) + " " + fmt.Sprintf(format, args...)}
}

// AsError returns the Error in err's chain, or else one with the fallback code.
func AsError(err error, fallback Code) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{Code: fallback, Message: err.Error()}
}

func (e *Error) Error() string { return e.Message }

// Is matches errors by code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	if ok && other == ErrInvalid {
		return strings.HasPrefix(string(e.Code), invalidPrefix)
	}
	return ok && other.Code == e.Code
}

// Within returns e with a place, such as "job 3", put before its message.
func (e *Error) Within(place string) *Error {
	return &Error{e.Code, place + ": " + e.Message, e.Count}
}

// Status is the HTTP status that goes with the code.
func (c Code) Status() int {
	switch c {
	case CodeForbidden:
		return 403
	case CodeNotFound:
		return 404
	case CodeExists, CodeConflict:
		return 409
	case CodeTooLarge:
		return 413
	case CodeOverloaded:
		return 429
	case CodeUnavailable:
		return 503
	case CodeOutcomeUnknown:
		return 504
	case CodeFull:
		return 507
	}
	return 400
}

// Quote makes a user's text safe and short enough for a message or a log.
func Quote(text string) string {
	const longest = 80
	if len(text) > longest {
		return strconv.Quote(strings.ToValidUTF8(text[:longest], "")) + "…"
	}
	return strconv.Quote(text)
}
