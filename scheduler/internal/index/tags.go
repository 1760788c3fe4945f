package index

import (
	"github.com/cespare/xxhash/v2"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/tidwall/btree"
)

// TagHash stands for a tag in the indexes. Whoever reads them checks the tag itself.
func TagHash(tag string) uint64 { return xxhash.Sum64String(tag) }

// taggedSlot is an entry's place among those of its kind with one tag.
type taggedSlot struct {
	tag  uint64
	kind Kind
	Slot
}

func (a taggedSlot) before(b taggedSlot) bool {
	if a.tag != b.tag {
		return a.tag < b.tag
	}
	return a.kind < b.kind || a.kind == b.kind && a.Before(b.Slot)
}

func newTagOrder() *btree.BTreeG[taggedSlot] {
	return btree.NewBTreeGOptions(taggedSlot.before, btree.Options{NoLocks: true})
}

// eachTagged calls a function of the order with each of an entry's places in it.
func (x *Index) eachTagged(h Handle, use func(taggedSlot) (taggedSlot, bool)) {
	e := x.At(h)
	for tag := range record.EachTag(x.ProfileOf(e).Tags) {
		use(taggedSlot{TagHash(tag), KindOf(e.Flags), x.SlotOf(h)})
	}
}

// Ascend visits the slots in memory of one kind from a slot on: those with a tag, or with none given all.
func (x *Index) Ascend(kind Kind, tag string, from Slot, visit func(Slot) bool) {
	if tag == "" {
		x.Orders[kind].Ascend(from, visit)
		return
	}
	hash := TagHash(tag)
	x.byTag.Ascend(taggedSlot{hash, kind, from}, func(at taggedSlot) bool { return at.tag == hash && at.kind == kind && visit(at.Slot) })
}
