package lock

import (
	"errors"
	"fmt"
)

var (
	// ErrHeld matches every [HeldError].
	ErrHeld = errors.New("lock is held")
	// ErrLost means that a lease ended before its holder released it.
	ErrLost = errors.New("lease was lost")
)

// HeldError says that a lock could not be had because someone holds it.
type HeldError struct {
	Scope, Key string
	Owner      string // the holder last seen
}

// Error names the lock and its holder.
func (e *HeldError) Error() string {
	return fmt.Sprintf("%v is held by %q", name{scope: e.Scope, key: e.Key}, e.Owner)
}

// Unwrap returns [ErrHeld].
func (e *HeldError) Unwrap() error { return ErrHeld }
