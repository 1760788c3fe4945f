package index

import (
	"fmt"
	"math"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// Snapshot is all that the journal decides about an index. Any two that have
// applied the same commits have equal snapshots, which tests check.
type Snapshot struct {
	Entries        map[string]string
	Settings       string
	Calendars      string
	Records        map[uint64]int32 // This counts those in each commit.
	Floor, Applied uint64
	Commits        int
	Bytes          int64
	// Totals are all zero once every entry is gone.
	Totals  [18]int
	Learned int
}

// Snapshot looks at every entry, so all must have been loaded.
func (x *Index) Snapshot() Snapshot {
	s := Snapshot{
		Entries: map[string]string{}, Settings: string(record.Writer(nil).Settings(x.Settings)), Records: map[uint64]int32{},
		Calendars: fmt.Sprintf("%s %v", x.AppendCalendars(nil), x.CalendarUsers),
		Floor:     x.Ledger.Floor, Applied: x.Applied, Commits: len(x.Ledger.Commits), Bytes: x.Ledger.Bytes, Learned: x.Learned.Bytes,
		Totals: [...]int{
			x.Count[Jobs], x.Count[Dead], x.Count[Kept], x.Firings, x.byTag.Len(), x.KeptUntil.Len(), x.Paused, x.Retrying, len(x.Alone), len(x.Progress), len(x.profiles.ids),
			x.Orders[Jobs].Len(), x.Orders[Dead].Len(), x.Counter(Jobs, nil).Between(math.MinInt64, record.Never), x.Counter(Dead, nil).Between(math.MinInt64, record.Never),
			int(x.LiveBytes), int(x.DeadBytes), int(x.KeptBytes),
		},
	}
	for h := Handle(1); h <= x.Used; h++ {
		if e := x.At(h); x.Live(h) {
			state := x.StateOf(h)
			s.Entries[string(x.Key(h))] = fmt.Sprintf("%+v %q %v", state, x.ProfileOf(e).Encoded, e.Record)
			s.Records[e.Record.Commit] = x.Ledger.Of(e.Record.Commit).Records
		}
	}
	// A withdrawal that has been passed may be dropped sooner or later.
	for _, at := range x.Withdrawals.At {
		if _, counted := s.Records[at.Commit]; counted {
			s.Records[at.Commit]--
		}
	}
	return s
}
