package index

import "github.com/natsched/natsched/scheduler/internal/record"

// These orders hold the entries that a leader must see to at some other time than their next. An entry is in at most one, besides its own.
const (
	// PauseEnds has the entries whose pause ends by itself, by that time.
	PauseEnds Kind = kinds + iota
	// KeyTurns has the entries with a key that wait beyond their due time, by that time, since it gives them their turn in the key.
	KeyTurns
)

// Side is what memory has of one of those orders.
type Side struct {
	Order
	Frontier Slot // Every entry of the order before this is in memory.
}

// Side gives [PauseEnds] or [KeyTurns].
func (x *Index) Side(kind Kind) *Side { return &x.sides[kind-kinds] }

// SideSlot gives the side order of an entry with a state and a key, and its place there.
func SideSlot(s *record.State, key string) (Kind, Slot, bool) {
	if s.PausedUntil != 0 {
		return PauseEnds, Slot{Time: s.PausedUntil, Serial: s.Serial}, true
	}
	return KeyTurns, Slot{Time: s.Due, Serial: s.Serial}, key != "" && s.Wait != 0 && s.Fires()
}

// SideOf is [SideSlot] for an entry in memory.
func (x *Index) SideOf(h Handle) (Kind, Slot, bool) {
	e := x.At(h)
	if e.Next == e.Due && !e.Is(record.FlagPaused) {
		return 0, Slot{}, false // Most entries end here.
	}
	s := x.StateOf(h)
	kind, at, ok := SideSlot(&s, x.ProfileOf(e).Key)
	at.Handle = h
	return kind, at, ok
}
