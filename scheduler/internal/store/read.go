package store

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// rowSet copies rows out of an engine's buffers.
type rowSet struct {
	rows  []record.Row
	arena []byte
	err   error
}

func (rs *rowSet) keep(data []byte) []byte {
	if len(rs.arena)+len(data) > cap(rs.arena) {
		rs.arena = make([]byte, 0, max(len(data), min(2*cap(rs.arena), 64<<10), 256))
	}
	start := len(rs.arena)
	rs.arena = append(rs.arena, data...)
	return rs.arena[start:len(rs.arena):len(rs.arena)]
}

func (rs *rowSet) add(key, rest []byte, wanted func(*record.Row) bool) {
	last := len(rs.rows)
	rs.rows = append(rs.rows, record.Row{})
	row := &rs.rows[last]
	if rs.err = cmp.Or(rs.err, row.Decode(key, rest)); wanted != nil && !wanted(row) {
		rs.rows = rs.rows[:last]
		return
	}
	row.Key, row.Profile = rs.keep(row.Key), rs.keep(row.Profile)
}

// Lookup reads the rows that some keys have. A [record.FiringsKey] may have many.
func (s Store) Lookup(keys [][]byte) ([]record.Row, error) {
	var stored [][]byte
	for _, key := range keys {
		if !record.IsFiringsKey(key) {
			stored = append(stored, append([]byte{spaceKey}, key...))
			continue
		}
		prefix := firingsKey(string(key[1:]), "")
		err := s.Scan(prefix, append(slices.Clip(prefix), 0xff), func(key, _ []byte) bool {
			stored = append(stored, append([]byte{spaceKey}, key[len(prefix):]...))
			return true
		})
		if err != nil {
			return nil, Damage(err)
		}
	}
	slices.SortFunc(stored, bytes.Compare)
	var found rowSet
	err := s.Get(stored, func(key, rest []byte) { found.add(key[1:], rest, nil) })
	return found.rows, Damage(err, found.err)
}

// Range asks for the rows of one order, from a slot on and before another.
type Range struct {
	Kind         index.Kind
	Tag          string // If this is given, only rows that may have it are read.
	From, Before index.Slot
	Limit        int
	Wanted       func(*record.Row) bool // Nil wants all.
}

// Page has every row that a [Range] wants, up to a slot.
type Page struct {
	Rows []record.Row
	// Before is that of the next row on disk, which may lie beyond the range, or [index.LastSlot].
	Before index.Slot
	Edges  []index.Edge
}

// ReadRange may stop short of the limit, so that a filter which matches little takes a bounded time.
func (s Store) ReadRange(r Range) (Page, error) {
	var found rowSet
	next, visits := index.LastSlot, 0
	err := s.Scan(orderKey(r.Tag, r.Kind, r.From), orderKey(r.Tag, r.Kind, index.LastSlot), func(key, encoded []byte) bool {
		if at := slotAt(key); !at.Before(r.Before) || len(found.rows) == r.Limit || visits == 64<<10 {
			next = at
			return false
		}
		// A page that has got this far is likely to fill.
		if visits++; len(found.rows) == 64 {
			found.rows = slices.Grow(found.rows, max(r.Limit-64, 0))
		}
		rowKey, rest := record.SplitRow(encoded)
		found.add(rowKey, rest, r.Wanted)
		return true
	})
	return Page{Rows: found.rows, Before: next}, Damage(err, found.err)
}

// ReadAll reads every row once, by its next time. It is for audits.
func (s Store) ReadAll() ([]record.Row, error) {
	var byDue rowSet
	dueErr := s.Scan([]byte{spaceDue}, []byte{spaceDue, byte(index.PauseEnds)}, func(_, encoded []byte) bool {
		key, rest := record.SplitRow(encoded)
		byDue.add(key, rest, nil)
		return true
	})
	return byDue.rows, Damage(dueErr, byDue.err)
}

// ReadEdges reads what an [index.Counter] needs for some times, which are in order.
func (s Store) ReadEdges(kind index.Kind, times []int64) (edges []index.Edge, err error) {
	var keys rowSet
	read := int64(math.MinInt64)
	for _, time := range times {
		if from, end := max(time, read), index.BucketEnd(time); from < end && err == nil {
			read, err = end, s.Scan(dueKey(nil, kind, index.Slot{Time: from}), dueKey(nil, kind, index.Slot{Time: end}), func(key, encoded []byte) bool {
				rowKey, _ := record.SplitRow(encoded)
				edges = append(edges, index.Edge{Key: keys.keep(rowKey), Due: slotAt(key).Time})
				return true
			})
		}
	}
	return edges, Damage(err)
}

// ReadKeys makes a filter of about so many keys. It gives up when ctx ends.
func (s Store) ReadKeys(ctx context.Context, keys int) (*bloom.BloomFilter, error) {
	set := index.NewKeySet(keys)
	keysErr := s.scanSpace(spaceKey, func(key, _ []byte) bool {
		set.Add(key[1:])
		return ctx.Err() == nil
	})
	firingsErr := s.scanSpace(spaceFirings, func(key, _ []byte) bool {
		jobID, _, _ := bytes.Cut(key[1:], []byte{0})
		set.Add(record.FiringsKey(string(jobID)))
		return ctx.Err() == nil
	})
	return set, cmp.Or(Damage(keysErr, firingsErr), ctx.Err())
}
