package record

import (
	"errors"
	"fmt"
)

// CommitError reports a commit that passed its checksum and makes no sense.
type CommitError struct {
	Commit uint64
	Cause  error
}

func (e *CommitError) Error() string {
	if errors.Is(e.Cause, ErrNewer) {
		return fmt.Sprintf("commit %d of the journal cannot be applied: %v; upgrade natsched to the version that wrote it", e.Commit, e.Cause)
	}
	return fmt.Sprintf("the journal is damaged: commit %d cannot be applied: %v; restore a backup, or see natsched journal --help", e.Commit, e.Cause)
}

// Unreadable names the commit, which no retry will read.
func (e *CommitError) Unreadable() uint64 { return e.Commit }

// unreadable is an error that no retry will cure.
type unreadable interface {
	error
	Unreadable() uint64
}

// UnreadableCommit gives the commit that an error says can never be read.
func UnreadableCommit(err error) (uint64, bool) {
	if bad, ok := errors.AsType[unreadable](err); ok {
		return bad.Unreadable(), true
	}
	return 0, false
}

// IsUnreadable reports whether an error names a commit that can never be read.
func IsUnreadable(err error) bool {
	_, ok := UnreadableCommit(err)
	return ok
}
