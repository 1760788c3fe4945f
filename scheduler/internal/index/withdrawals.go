package index

import (
	"slices"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// Withdrawals last until the intake has passed them.
type Withdrawals struct {
	At    map[record.Withdrawal]record.Location
	byID  map[string][]record.Withdrawal
	bytes int64
	// They are looked through when the intake passes the first of them, and at most this often.
	first, takenSince uint64
}

// Covers reports whether a submission, which declares a job so, has been removed.
func (ws *Withdrawals) Covers(sub record.IntakePosition, id, target, tags string, due int64) bool {
	covers := func(w record.Withdrawal) bool { return w.Through.Covers(sub) && w.Span.Covers(due, target, tags) }
	return len(ws.At) > 0 && (slices.ContainsFunc(ws.byID[id], covers) || slices.ContainsFunc(ws.byID[""], covers))
}

func (x *Index) addWithdrawal(w record.Withdrawal, at record.Location) {
	ws := &x.Withdrawals
	if len(ws.At) == 0 || w.Through.Sequence < ws.first {
		ws.first = w.Through.Sequence
	}
	if old, copied := ws.At[w]; copied {
		x.Ledger.countRecord(old.Commit, -1)
	} else {
		ws.byID[w.ID], ws.bytes = append(ws.byID[w.ID], w), ws.bytes+int64(at.Size)
	}
	ws.At[w] = at
	x.Ledger.countRecord(at.Commit, 1)
}

// DropPassedWithdrawals follows each move of the intake. Unless it is thorough, it
// looks only now and then, so that its cost for each submission is constant.
func (x *Index) DropPassedWithdrawals(thorough bool) {
	ws, taken := &x.Withdrawals, x.Settings.Intake
	if ws.takenSince++; len(ws.At) == 0 || !thorough && (taken.Sequence < ws.first || ws.takenSince < uint64(len(ws.At)/8)) {
		return
	}
	ws.first, ws.takenSince = 1<<63, 0
	for id, list := range ws.byID {
		list = slices.DeleteFunc(list, func(w record.Withdrawal) bool {
			if w.Through.Stream == taken.Stream && !taken.Covers(w.Through) {
				ws.first = min(ws.first, w.Through.Sequence)
				return false
			}
			x.Ledger.countRecord(ws.At[w].Commit, -1)
			ws.bytes -= int64(ws.At[w].Size)
			delete(ws.At, w)
			return true
		})
		if ws.byID[id] = list; len(list) == 0 {
			delete(ws.byID, id)
		}
	}
}
