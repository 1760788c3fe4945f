package scheduler

import "slices"

// withdrawal is a removal that came while submissions were waiting. Those that it
// selects are dropped when their turn comes.
type withdrawal struct {
	through IntakePosition
	id      string // This is empty for a removal by time.
	span    span
}

// withdrawals last until the intake has passed them.
type withdrawals struct {
	at    map[withdrawal]location
	byID  map[string][]withdrawal
	bytes int64
	// They are looked through when the intake passes the first of them, and at most this often.
	first, takenSince uint64
}

func (ws *withdrawals) covers(sub IntakePosition, d *Draft) bool {
	covers := func(w withdrawal) bool { return w.through.Covers(sub) && w.span.covers(d.record.state.due, d.target) }
	return len(ws.at) > 0 && (slices.ContainsFunc(ws.byID[d.id], covers) || slices.ContainsFunc(ws.byID[""], covers))
}

func (x *index) addWithdrawal(w withdrawal, at location) {
	ws := &x.withdrawals
	if len(ws.at) == 0 || w.through.Sequence < ws.first {
		ws.first = w.through.Sequence
	}
	if old, copied := ws.at[w]; copied {
		x.ledger.countRecord(old.commit, -1)
	} else {
		ws.byID[w.id], ws.bytes = append(ws.byID[w.id], w), ws.bytes+int64(at.size)
	}
	ws.at[w] = at
	x.ledger.countRecord(at.commit, 1)
}

// dropPassedWithdrawals follows each move of the intake. Unless it is thorough, it
// looks only now and then, so that its cost for each submission is constant.
func (x *index) dropPassedWithdrawals(thorough bool) {
	ws, taken := &x.withdrawals, x.settings.Intake
	if ws.takenSince++; len(ws.at) == 0 || !thorough && (taken.Sequence < ws.first || ws.takenSince < uint64(len(ws.at)/8)) {
		return
	}
	ws.first, ws.takenSince = 1<<63, 0
	for id, list := range ws.byID {
		list = slices.DeleteFunc(list, func(w withdrawal) bool {
			if w.through.Stream == taken.Stream && !taken.Covers(w.through) {
				ws.first = min(ws.first, w.through.Sequence)
				return false
			}
			x.ledger.countRecord(ws.at[w].commit, -1)
			ws.bytes -= int64(ws.at[w].size)
			delete(ws.at, w)
			return true
		})
		if ws.byID[id] = list; len(list) == 0 {
			delete(ws.byID, id)
		}
	}
}
