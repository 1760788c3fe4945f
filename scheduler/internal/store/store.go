// Package store is the index on disk: rows by key and by due time, as they stood at
// a checkpoint. It is only a cache, which the journal can always build again.
package store

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/index"
)

// Engine is a sorted map that lasts. Reads may run beside each other and beside a write.
type Engine interface {
	// Get visits the value of each key that has one. The keys are sorted.
	Get(keys [][]byte, visit func(key, value []byte)) error
	// Scan visits the pairs from one key on and before another, until visit returns false.
	Scan(from, before []byte, visit func(key, value []byte) bool) error
	// Write stores all of the pairs or none. Their keys rise, and a nil value deletes.
	Write(ctx context.Context, pairs iter.Seq2[[]byte, []byte]) error
	// Clear drops everything.
	Clear() error
}

// ErrNoDisk is for an [Engine] that has nowhere to write at all.
var ErrNoDisk = errors.New("there is nowhere to keep the index")

// Store gives the index's meaning to an Engine. What a visitor is given is good only during its call.
type Store struct{ Engine }

// The first byte of a key says what it holds.
const (
	spaceDue     = 'd' // A kind and a slot give a row.
	spaceFirings = 'f' // A job's id and the key of a firing that stands alone give nothing.
	spaceHead    = 'h'
	spaceKey     = 'k' // A key gives the rest of its row.
	spaceLedger  = 'l' // A commit gives its line.
	spaceMarks   = 'm' // A commit gives the marks of history up to it.
	spaceTally   = 't' // A kind and an hour give their counts.
)

func appendTime(key []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(time)^1<<63)
}
func timeAt(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

func dueKey(room []byte, kind index.Kind, at index.Slot) []byte {
	return binary.BigEndian.AppendUint64(appendTime(append(room, spaceDue, byte(kind)), at.Time), at.Serial)
}

func slotAt(key []byte) index.Slot {
	return index.Slot{Time: timeAt(key[2:]), Serial: binary.BigEndian.Uint64(key[10:])}
}

func commitKey(space byte, commit uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{space}, commit)
}

// firingsKey ends the id with a byte that no id holds.
func firingsKey(jobID, key string) []byte {
	return slices.Concat([]byte{spaceFirings}, []byte(jobID), []byte{0}, []byte(key))
}

func (s Store) scanSpace(space byte, visit func(key, value []byte) bool) error {
	return s.Scan([]byte{space}, []byte{space + 1}, visit)
}

// DamageError is any failure to read the store. Building it again is the one remedy.
type DamageError struct{ Cause error }

func (e *DamageError) Error() string { return "the index on disk cannot be read: " + e.Cause.Error() }

// Damage marks the errors of a reading, if it had any.
func Damage(errs ...error) error {
	if err := errors.Join(errs...); err != nil {
		return &DamageError{err}
	}
	return nil
}
