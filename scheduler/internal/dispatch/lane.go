package dispatch

import (
	"time"

	"github.com/tidwall/btree"
)

// Item is a due firing. A lane orders them by due time, and then by serial.
type Item struct {
	Due    int64
	Serial uint64
	Handle uint32
}

func (a Item) before(b Item) bool { return a.Due < b.Due || a.Due == b.Due && a.Serial < b.Serial }

// Lane is one target's due firings. It exists only while there are any.
type Lane struct {
	Target string
	// These two are the caller's own, and last as long as the lane.
	HeldTill  int64
	ReadAhead int

	isURL     bool
	waiting   *btree.BTreeG[Item]
	inFlight  int
	held      bool
	claimed   bool // It is runnable, resting, blocked or the caller's, so something will come back to it.
	restUntil time.Time

	gate        *gate
	gateVersion int
}

// Held reports whether the target had no subscriber, so that the lane sends one firing now and then.
func (ln *Lane) Held() bool { return ln.held }

// Head is the item whose turn it is.
func (ln *Lane) Head() (Item, bool) { return ln.waiting.Min() }

// Waiting yields the items that wait, in order.
func (ln *Lane) Waiting(yield func(Item) bool) { ln.waiting.Scan(yield) }

// Rest keeps the lane from sending until a time.
func (ln *Lane) Rest(until time.Time) { ln.restUntil = until }

type restingLane struct {
	lane  *Lane
	until time.Time
	order uint64
}

func (a restingLane) before(b restingLane) bool {
	return a.until.Before(b.until) || a.until.Equal(b.until) && a.order < b.order
}
