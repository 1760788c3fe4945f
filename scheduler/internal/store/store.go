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
	spaceTag     = 'g' // A tag's hash, a kind and a slot give a row.
	spaceHead    = 'h'
	spaceKey     = 'k' // A key gives the rest of its row.
	spaceLedger  = 'l' // A commit gives its line.
	spaceMarks   = 'm' // A checkpoint's commit and the first byte of a topic give their marks.
	spaceTally   = 't' // A kind and an hour give their counts.
)

func appendTime(key []byte, time int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(time)^1<<63)
}
func timeAt(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

func dueKey(room []byte, kind index.Kind, at index.Slot) []byte {
	return appendSlot(append(room, spaceDue), kind, at)
}

// orderKey is dueKey, or with a tag the key in that tag's order.
func orderKey(tag string, kind index.Kind, at index.Slot) []byte {
	if tag == "" {
		return dueKey(nil, kind, at)
	}
	return appendSlot(binary.BigEndian.AppendUint64(append(make([]byte, 0, 26), spaceTag), index.TagHash(tag)), kind, at)
}

func appendSlot(key []byte, kind index.Kind, at index.Slot) []byte {
	return binary.BigEndian.AppendUint64(appendTime(append(key, byte(kind)), at.Time), at.Serial)
}

func slotAt(key []byte) index.Slot {
	slot := key[len(key)-16:]
	return index.Slot{Time: timeAt(slot), Serial: binary.BigEndian.Uint64(slot[8:])}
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
