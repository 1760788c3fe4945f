package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// sortedRows is a checkpoint's rows in the two orders that the store keeps. It refers
// to them by offset, so that there is little to move and nothing for the collector to trace.
type sortedRows struct {
	c      *index.Checkpoint
	slots  []slotRef
	keys   []keyRef
	others []pair // These are by tag, and by the job of a firing that stands alone.
}

// deleted is the offset of a slot that has no row.
const deleted = math.MaxUint32

type slotRef struct {
	time   int64
	serial uint64
	offset uint32
	kind   index.Kind
}

type keyRef struct {
	prefix  uint64 // Most comparisons need no more of the key.
	offset  uint32
	removed bool
}

func bytesAt(w record.Writer, offset uint32) []byte {
	r := record.NewReader(w[offset:])
	return r.Bytes()
}

// each visits the items that were written as bytes.
func each(w record.Writer, visit func(offset uint32, item []byte)) {
	for offset := 0; offset < len(w); {
		size, n := binary.Uvarint(w[offset:])
		visit(uint32(offset), w[offset+n:offset+n+int(size)])
		offset += n + int(size)
	}
}

func prefixOf(key []byte) uint64 {
	var first [8]byte
	copy(first[:], key)
	return binary.BigEndian.Uint64(first[:])
}

func sortRows(c *index.Checkpoint) (_ *sortedRows, err error) {
	about := len(c.Rows) / 64
	s := &sortedRows{c: c, slots: make([]slotRef, 0, about+len(c.Vacated)), keys: make([]keyRef, 0, about)}
	var row record.Row
	each(c.Rows, func(offset uint32, encoded []byte) {
		err = cmp.Or(err, row.Decode(record.SplitRow(encoded)))
		kind, labels := index.KindOf(row.State.Flags), record.LabelsIn(row.Profile)
		s.slots = append(s.slots, slotRef{row.State.Next(), row.State.Serial, offset, kind})
		s.addTagged(labels.Tags, kind, index.Slot{Time: row.State.Next(), Serial: row.State.Serial}, encoded)
		if side, at, ok := index.SideSlot(&row.State, labels.Key); ok {
			s.slots = append(s.slots, slotRef{at.Time, at.Serial, offset, side})
		}
		if s.keys = append(s.keys, keyRef{prefixOf(row.Key), offset, false}); row.State.Is(record.FlagAlone) {
			s.others = append(s.others, pair{firingsKey(row.State.JobID, string(row.Key)), []byte{1}})
		}
	})
	each(c.Removed, func(offset uint32, key []byte) { s.keys = append(s.keys, keyRef{prefixOf(key), offset, true}) })
	for _, v := range c.Vacated {
		s.addTagged(v.Tags, v.Kind, v.Slot, nil)
		if s.slots = append(s.slots, slotRef{v.Slot.Time, v.Slot.Serial, deleted, v.Kind}); v.JobID != "" {
			s.others = append(s.others, pair{key: firingsKey(v.JobID, v.Key)})
		}
	}
	slices.SortFunc(s.slots, func(a, b slotRef) int {
		if a.kind == b.kind && a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.serial, b.serial), cmp.Compare(a.offset, b.offset))
	})
	slices.SortFunc(s.keys, func(a, b keyRef) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		aKey, _ := s.split(a)
		bKey, _ := s.split(b)
		return bytes.Compare(aKey, bKey)
	})
	return s, err
}

func (s *sortedRows) addTagged(tags string, kind index.Kind, at index.Slot, row []byte) {
	for tag := range record.EachTag(tags) {
		s.others = append(s.others, pair{orderKey(tag, kind, at), row})
	}
}

func (s *sortedRows) split(ref keyRef) (key, rest []byte) {
	if ref.removed {
		return bytesAt(s.c.Removed, ref.offset), nil
	}
	return record.SplitRow(bytesAt(s.c.Rows, ref.offset))
}

func (s *sortedRows) byDue(yield func(key, value []byte) bool) bool {
	var key, last []byte
	for _, ref := range s.slots {
		// A row sorts before the deletion of its slot.
		if key, last = dueKey(last[:0], ref.kind, index.Slot{Time: ref.time, Serial: ref.serial}), key; bytes.Equal(key, last) {
			continue
		}
		var row []byte
		if ref.offset != deleted {
			row = bytesAt(s.c.Rows, ref.offset)
		}
		if !yield(key, row) {
			return false
		}
	}
	return true
}

func (s *sortedRows) byKey(yield func(key, value []byte) bool) bool {
	stored := []byte{spaceKey}
	for _, ref := range s.keys {
		key, rest := s.split(ref)
		if stored = append(stored[:1], key...); !yield(stored, rest) {
			return false
		}
	}
	return true
}
