// Package memjournal models the JetStream stream under a journal, for tests. One
// contract suite holds it and the real journal to the same behaviour.
package memjournal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
)

// These are the refusals of an append.
var (
	ErrFenced = errors.New("another writer has appended")
	ErrFull   = errors.New("the store is full")
)

// Missing reports a commit that has been trimmed or lost.
type Missing uint64

func (m Missing) Error() string { return fmt.Sprintf("commit %d is missing", uint64(m)) }

// Unreadable names the commit, which no retry will read.
func (m Missing) Unreadable() uint64 { return uint64(m) }

// Journal never waits, and is for one goroutine at a time. Its zero value is empty and has no limit.
type Journal struct {
	Commits [][]byte // Commit n is at n-1, and is nil once it is trimmed or lost.
	Limit   int64    // This is the most bytes that it stores. Zero means no limit.

	trimmed uint64
	stored  int64
}

// Last is the number of the last commit, or zero.
func (j *Journal) Last() uint64 { return uint64(len(j.Commits)) }

// Append writes commit seq if seq-1 is the last. It returns [ErrFull] where the real journal would try again.
func (j *Journal) Append(_ context.Context, seq uint64, body []byte) error {
	switch {
	case len(body) > j.MaxBody():
		return fmt.Errorf("commit %d is %d bytes, over the limit of %d", seq, len(body), j.MaxBody())
	case seq != j.Last()+1:
		return ErrFenced
	case j.Limit > 0 && j.stored+int64(len(body)) > j.Limit:
		return ErrFull
	}
	j.Commits, j.stored = append(j.Commits, append([]byte{}, body...)), j.stored+int64(len(body))
	return nil
}

// Holds tells a writer that has been refused whether an earlier try of its own had landed.
func (j *Journal) Holds(seq uint64, body []byte) bool {
	return seq <= j.Last() && bytes.Equal(j.Commits[seq-1], body)
}

// Scan visits commits in order, both ends included.
func (j *Journal) Scan(_ context.Context, from, through uint64, visit func(seq uint64, body []byte) error) error {
	for seq := from; seq <= through; seq++ {
		if seq > j.Last() || j.Commits[seq-1] == nil {
			return Missing(seq)
		}
		if err := visit(seq, j.Commits[seq-1]); err != nil {
			return err
		}
	}
	return nil
}

// Bounds gives the first and last commits: 1 and 0 if there has been none.
func (j *Journal) Bounds(context.Context) (first, last uint64, err error) {
	return j.trimmed + 1, j.Last(), nil
}

// Trim drops the commits before one, and returns the first that is left.
func (j *Journal) Trim(_ context.Context, before uint64) (first uint64, err error) {
	for ; j.trimmed+1 < before && j.trimmed < j.Last(); j.trimmed++ {
		j.stored -= int64(len(j.Commits[j.trimmed]))
		j.Commits[j.trimmed] = nil
	}
	return j.trimmed + 1, nil
}

// Room gives the bytes held, the bytes free, and how many of those adds must leave.
func (j *Journal) Room() (stored, free, headroom int64) {
	if j.Limit == 0 {
		return j.stored, math.MaxInt64, 0
	}
	return j.stored, j.Limit - j.stored, j.Limit / 3
}

// MaxBody is the size of the largest commit.
func (j *Journal) MaxBody() int { return 1 << 20 }
