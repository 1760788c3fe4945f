package index

import (
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

// A follower may take a checkpoint in the middle of a commit.
func TestLedgerLineIsSavedAgainOnceItsCommitHoldsARequestID(t *testing.T) {
	l := Ledger{Floor: 1}
	l.Grow(1, 100)
	l.takeChanges()
	l.keepUntil(1, 7)
	Equal(t, "saved", Each(l.takeChanges(), func(line NumberedUse) int64 { return line.KeepUntil }), []int64{7})
}
