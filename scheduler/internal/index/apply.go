package index

import (
	"fmt"
	"math"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// ApplyCommit replays the commit that follows the last one applied.
func (x *Index) ApplyCommit(seq uint64, body []byte) error {
	return x.ApplyCommitWith(seq, body, x.Apply)
}

// ApplyCommitWith gives each command to a function, which loads what it needs and then calls [Index.Apply].
func (x *Index) ApplyCommitWith(seq uint64, body []byte, apply func(record.Op, []byte, record.Location) error) error {
	p, err := record.ReadPreamble(seq, body)
	if err != nil {
		return err
	}
	x.Applied, x.Latest = seq, p
	x.Requests.Advance(p.Time)
	x.Ledger.Grow(seq, len(body))
	if err := record.EachCommand(seq, body, record.PreambleSize, apply); err != nil {
		return err
	}
	x.Ledger.RaiseFloor(p.Floor)
	return nil
}

// Apply is the only way in which the jobs change, live and on replay, except that a
// large removal by time is taken in slices. The entries that a command concerns must
// be in memory. One for a job or an incarnation that is not there is passed over:
// compaction has moved it further on.
func (x *Index) Apply(op record.Op, content []byte, at record.Location) error {
	r := record.NewReader(content)
	switch x.Note(op, content, at.Commit); op {
	case record.OpPut, record.OpCopy, record.OpCreate:
		var rec record.Job
		if err := rec.Decode(content); err != nil {
			return err
		}
		return x.put(&rec, at, op == record.OpCopy)
	case record.OpState:
		var s record.State
		key := r.Bytes()
		if r.State(&s); r.End() != nil {
			return record.ErrMalformed
		}
		return x.setState(key, &s, at.Commit)
	case record.OpDrop:
		if h, serial := x.Find(r.Bytes()), r.Fixed(); r.End() == nil && h != 0 && x.At(h).Serial == serial {
			x.Discard(h)
		}
	case record.OpDropSpan:
		if s := r.Span(); r.End() == nil {
			for _, kind := range KindsFor(s.State) {
				x.DropSpan(s, kind, SpanStart(s), LastSlot)
			}
		}
	case record.OpFinished:
		if delivered, confirmed := r.Delivery(); delivered {
			*x.Settings.Count(confirmed)++
		}
		return nil
	case record.OpAmend:
		if a := r.Amendment(); r.End() == nil {
			if *x.Settings.Count(a.WasConfirmed)--; !a.Reopened {
				x.Settings.Confirmed++
			}
			x.Settings.Amended = record.Cover(slices.Clone(x.Settings.Amended), int64(at.Commit), mostAmendedStretches)
		}
	case record.OpLearned:
		if subject, learned, stream := r.Text(), r.Flag(), r.Text(); r.End() == nil && learned {
			x.Learned.set(LearnedTarget{Subject: subject, Stream: stream})
		} else {
			x.Learned.remove(subject)
		}
	case record.OpCalendar:
		return x.applyCalendar(content)
	case record.OpWithdraw:
		if w := r.Withdrawal(); r.End() == nil {
			x.addWithdrawal(w, at)
		}
	case record.OpRequest:
		if id, seenAt, status, jobID := r.Request(); r.End() == nil {
			x.Ledger.keepUntil(at.Commit, x.Requests.add(id, seenAt, status, jobID, at.Size))
		}
	case record.OpIntake:
		x.Settings.Intake = r.Intake()
		x.DropPassedWithdrawals(x.Settings.Intake.Sequence == 0)
	case record.OpSettings:
		err := x.Settings.Decode(content)
		x.DropPassedWithdrawals(true)
		return err
	default:
		return fmt.Errorf("%w command %d", record.ErrNewer, op)
	}
	return r.End()
}

// sound refuses states that would break the index's own invariants.
func sound(s *record.State) error {
	switch {
	case s.Flags&^record.StoredFlags != 0:
		return fmt.Errorf("%w the flags %#x", record.ErrNewer, s.Flags&^record.StoredFlags)
	case s.Is(record.FlagAlone) != (s.JobID != ""), s.Is(record.FlagDead|record.FlagKept) && !s.Is(record.FlagAlone), s.Is(record.FlagDead) && s.Is(record.FlagKept),
		s.PausedUntil != 0 && !s.Is(record.FlagPaused), s.Next() < s.Due, s.Next() == record.Never, s.Serial == math.MaxUint64:
		return record.ErrMalformed
	}
	return nil
}

func (x *Index) put(rec *record.Job, at record.Location, isCopy bool) error {
	s := &rec.State
	if err := sound(s); err != nil {
		return err
	}
	profile, err := x.profiles.acquire(rec.Profile)
	if err != nil {
		return err
	}
	x.Ledger.noteDue(at, s.Next())
	h, isNew := x.findOrInsert(rec.Key)
	e := x.At(h)
	if isNew {
		e.paging = neverSaved | absent
	}
	existed := x.Live(h)
	x.touch(h)
	if e.Flags, e.paging = e.Flags&^record.FlagCopied, e.paging&^absent; isCopy {
		e.Flags |= record.FlagCopied
	}
	if existed && isCopy && e.profile == profile && x.StateOf(h) == *s {
		x.count(h, -1)
		x.relocate(e, at)
		x.count(h, 1)
		x.profiles.release(profile)
		return nil
	}
	if existed {
		x.unlink(h)
		x.disown(h)
		x.profiles.release(e.profile)
	}
	x.relocate(e, at)
	e.profile = profile
	if x.link(h, s, at.Commit); s.Is(record.FlagProgress) {
		x.Progress[h].Start = record.StartOf(rec.Body)
	}
	if s.Is(record.FlagAlone) {
		x.Alone[s.JobID] = append(x.Alone[s.JobID], h)
	}
	if x.Watcher != nil {
		x.Watcher.Changed(h, true)
	}
	return nil
}

func (x *Index) setState(key []byte, s *record.State, commit uint64) error {
	h := x.Find(key)
	if h == 0 || x.At(h).Serial != s.Serial {
		return nil
	}
	if err := sound(s); err != nil {
		return err
	}
	if alone := x.At(h).Is(record.FlagAlone); alone != s.Is(record.FlagAlone) || alone && x.JobID(h) != s.JobID {
		return record.ErrMalformed
	}
	x.touch(h)
	x.unlink(h)
	x.link(h, s, commit)
	if x.Watcher != nil {
		x.Watcher.Changed(h, false)
	}
	return nil
}

// DropSpan removes the entries in memory that a stored removal covers, in one order and between two slots.
func (x *Index) DropSpan(s record.Span, kind Kind, from, before Slot) {
	s.Stored = true
	for slots := []Slot(nil); ; from = slots[len(slots)-1].Successor() {
		if slots = x.Orders[kind].Slice(slots[:0], from, Earlier(before, SpanEnd(s)), 1024); len(slots) == 0 {
			return
		}
		for _, at := range slots {
			if x.Live(at.Handle) && x.InSpan(s, x.At(at.Handle)) {
				x.Discard(at.Handle)
			}
		}
	}
}

const mostAmendedStretches = 64
