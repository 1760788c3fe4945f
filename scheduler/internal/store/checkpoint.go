package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// layout changes whenever keys or values do. A store with another is built again.
const layout = 1

// pair is a value for a key, or with none its deletion.
type pair struct{ key, value []byte }

// inOrder yields pairs by key. A value prevails over a deletion of its key.
func inOrder(pairs []pair, yield func(key, value []byte) bool) bool {
	slices.SortFunc(pairs, func(a, b pair) int {
		return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(len(b.value), len(a.value)))
	})
	for i, p := range pairs {
		if (i == 0 || !bytes.Equal(p.key, pairs[i-1].key)) && !yield(p.key, p.value) {
			return false
		}
	}
	return true
}

// Save writes a checkpoint, and forgets the history before a commit. After a failure it can be tried again.
func (s Store) Save(ctx context.Context, c *index.Checkpoint, firstKept uint64) error {
	rows, err := sortRows(c)
	if err != nil {
		return err
	}
	head := bytes.NewBuffer([]byte{layout})
	if err := gob.NewEncoder(head).Encode(c.Head); err != nil {
		return err
	}
	early, late := append(rows.others, pair{[]byte{spaceHead}, head.Bytes()}), summaries(c)
	forget := func(key, _ []byte) bool {
		late = append(late, pair{key: bytes.Clone(key)})
		return true
	}
	if err := Damage(s.Scan(commitKey(spaceLedger, 0), commitKey(spaceLedger, c.Head.Floor), forget),
		s.Scan(commitKey(spaceMarks, 0), commitKey(spaceMarks, firstKept), forget)); err != nil {
		return err
	}
	return s.Write(ctx, func(yield func(key, value []byte) bool) {
		_ = rows.byDue(yield) && inOrder(early, yield) && rows.byKey(yield) && inOrder(late, yield)
	})
}

// summaries are the ledger's lines, the marks of history and the tallies.
func summaries(c *index.Checkpoint) (pairs []pair) {
	for _, use := range c.Commits {
		pairs = append(pairs, pair{commitKey(spaceLedger, use.Commit), record.Writer(nil).Uint(uint64(use.Size)).Int(int64(use.Records)).Int(use.KeepUntil)})
	}
	pairs = append(pairs, markPairs(c)...)
	for _, hour := range c.Hours {
		var value record.Writer
		for _, b := range hour.Buckets {
			value = value.Uint(uint64(b.Place)).Uint(uint64(b.Count))
		}
		pairs = append(pairs, pair{appendTime([]byte{spaceTally, byte(hour.Kind)}, hour.Hour), value})
	}
	return pairs
}

// ErrUnfit is for a store that a replay cannot start from, although it can be read.
var ErrUnfit = errors.New("the index on disk was left half-way, or by another version")

// Restore returns the index as it stood at the last checkpoint, or nil if there has been none.
func (s Store) Restore(limits index.Limits) (*index.Index, error) {
	var head []byte
	if err := s.Get([][]byte{{spaceHead}}, func(_, value []byte) { head = bytes.Clone(value) }); err != nil || len(head) == 0 {
		return nil, Damage(err)
	}
	var c index.Checkpoint
	if head[0] != layout || gob.NewDecoder(bytes.NewReader(head[1:])).Decode(&c.Head) != nil || c.Head.Partial {
		return nil, ErrUnfit
	}
	ledgerErr := s.scanSpace(spaceLedger, func(key, value []byte) bool {
		r := record.NewReader(value)
		use := index.CommitUse{Size: uint32(r.Uint()), Records: int32(r.Int()), KeepUntil: r.Int()}
		c.Commits = append(c.Commits, index.NumberedUse{Commit: binary.BigEndian.Uint64(key[1:]), CommitUse: use})
		return true
	})
	tallyErr := s.scanSpace(spaceTally, func(key, value []byte) bool {
		hour := index.HourTally{Kind: index.Kind(key[1]), Hour: timeAt(key[2:])}
		for r := record.NewReader(value); r.More(); {
			hour.Buckets = append(hour.Buckets, index.BucketTally{Place: int32(r.Uint()), Count: int32(r.Uint())})
		}
		c.Hours = append(c.Hours, hour)
		return true
	})
	x, err := index.Restore(&c, limits)
	if err := Damage(ledgerErr, tallyErr, err); err != nil {
		return nil, err
	}
	return x, s.LoadRange(x, Range{Kind: index.Kept, From: index.FirstSlot, Before: index.LastSlot}, func(index.Slot) error { return nil })
}

// LoadRange loads all of a range into an index that nothing else is using, and says how far it has got after each page.
func (s Store) LoadRange(x *index.Index, r Range, loaded func(before index.Slot) error) error {
	for r.Limit = 4096; r.From.Before(r.Before); {
		page, err := s.ReadRange(r)
		if err := cmp.Or(err, Damage(x.Load(page.Rows))); err != nil {
			return err
		}
		if err := loaded(page.Before); err != nil {
			return err
		}
		r.From = page.Before
	}
	return nil
}
