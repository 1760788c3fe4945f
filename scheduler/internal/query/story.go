package query

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// story turns the commands about one job into what happened to it. The journal
// holds outcomes, so that is worked out from how each state differs from the last.
type story struct {
	tenant string
	told   []payload.Happening
	cut    bool // Its earlier commits have not been read.

	alive        bool
	state        record.State
	start        record.Start
	target, tags string
	alone        map[string]record.State // These are its firings that stand alone, by key.
	lines        []toldLine
}

// toldLine is a delivery that a late reply could have changed.
type toldLine struct {
	at    record.Location
	index int
}

func (s *story) say(time int64, kind payload.HappeningKind, state *record.State, format string, args ...any) *payload.Happening {
	s.told = append(s.told, payload.Happening{Time: payload.UnixMilli(time), Kind: kind, Due: payload.UnixMilli(state.Due), Text: fmt.Sprintf(format, args...)})
	return &s.told[len(s.told)-1]
}

// end gives the last thing that happened, if that was after a time.
func (s *story) end(after int64) (last payload.Happening, ok bool) {
	if len(s.told) > 0 {
		last = s.told[len(s.told)-1]
	}
	return last, len(s.told) > 0 && last.Time.UnixMilli() > after
}

func (s *story) take(op record.Op, content []byte, at record.Location, time int64) error {
	switch r := record.NewReader(content); {
	case op.HoldsJob():
		var job record.Job
		if err := job.Decode(content); err != nil {
			return err
		}
		s.put(op, &job, time)
	case op == record.OpState:
		var next record.State
		key := r.Bytes()
		if r.State(&next); next.Is(record.FlagAlone) {
			s.change(s.alone[string(key)], &next, time)
			s.alone[string(key)] = next
		} else {
			if s.alive {
				s.change(s.state, &next, time)
			}
			s.state, s.alive = next, true
		}
	case op == record.OpDrop:
		s.alive = false
		s.say(time, payload.HappenedRemoved, &s.state, "Removed.")
	case op == record.OpFinished:
		var line record.Finished
		if err := line.Decode(content); err != nil {
			return err
		}
		s.finish(&line, at, time)
	}
	return nil
}

func (s *story) put(op record.Op, job *record.Job, time int64) {
	next := &job.State
	switch {
	case op == record.OpCopy:
	case next.Is(record.FlagRejected):
		s.say(time, payload.HappenedRejected, next, "Its submission was rejected: %s", next.LastError).Error = next.LastError
	case next.Is(record.FlagDead | record.FlagKept | record.FlagReplay):
	case op == record.OpPut && next.Failures > 0 && (next.Is(record.FlagAlone) || !s.alive):
		s.change(record.State{Due: next.Due, Flags: next.Flags}, next, time) // A late reply has opened it again.
	case next.Is(record.FlagAlone):
	case s.alive:
		s.say(time, payload.HappenedChanged, next, "Changed. It is due at %s.", payload.UnixMilli(next.Next()))
	default:
		s.say(time, payload.HappenedAdded, next, "Added. It is due at %s.", payload.UnixMilli(next.Next()))
	}
	if next.Is(record.FlagAlone) {
		s.alone[string(job.Key)] = *next
		return
	}
	target, _, _ := record.SplitProfile(job.Profile)
	s.start = record.StartOf(job.Body)
	s.state, s.alive, s.target, s.tags = *next, true, string(target), record.LabelsIn(job.Profile).Tags
}

func (s *story) change(old record.State, next *record.State, time int64) {
	gained, lost := next.Flags&^old.Flags, old.Flags&^next.Flags
	switch {
	case next.Is(record.FlagKept | record.FlagDead):
	case lost&record.FlagDead != 0:
		s.say(time, payload.HappenedRetried, next, "Its dead firing was retried.")
	case next.Failures > old.Failures:
		failed := s.say(time, payload.HappenedFailed, next, "Attempt %d failed: %s", next.Failures, next.LastError)
		failed.Attempt, failed.Error = next.Failures, next.LastError
	case next.PausedUntil != old.PausedUntil && next.PausedUntil != 0:
		s.say(time, payload.HappenedPaused, next, "Paused until %s.", payload.UnixMilli(next.PausedUntil))
	case next.Is(record.FlagPaused) && (gained&record.FlagPaused != 0 || next.PausedUntil != old.PausedUntil):
		s.say(time, payload.HappenedPaused, next, "Paused.")
	case lost&record.FlagPaused != 0:
		s.say(time, payload.HappenedResumed, next, "Resumed.")
	case next.Revised != old.Revised && next.ShiftOwed != old.ShiftOwed:
		by := offsetOf(next.ShiftOwed - old.ShiftOwed)
		s.say(time, payload.HappenedShifted, next, "The firing after the one under way was shifted by %s.", by)
	case next.Revised != old.Revised:
		s.say(time, payload.HappenedShifted, next, "Shifted to %s.", payload.UnixMilli(cmp.Or(next.RetryAt, next.Next())))
	case next.Resume != 0 && old.Resume == 0, next.ByHand && !old.ByHand:
		s.say(time, payload.HappenedRun, next, "Run by request.")
	case next.RetryAt != old.RetryAt && next.RetryAt != 0 && next.FirstTry == old.FirstTry:
		s.say(time, payload.HappenedSnoozed, next, "Snoozed until %s.", payload.UnixMilli(next.RetryAt))
	case gained&record.FlagWasHeld != 0 && next.Runs == old.Runs:
		s.say(time, payload.HappenedHeld, next, "Held, since nobody was subscribed.")
	}
}

func offsetOf(millis int64) payload.Offset {
	return payload.Offset(time.Duration(millis) * time.Millisecond)
}

func (s *story) finish(line *record.Finished, at record.Location, time int64) {
	// The last firing drops its job just before its line is written. That is no removal.
	if last := len(s.told) - 1; last >= 0 && s.told[last].Kind == payload.HappenedRemoved && s.told[last].Time.UnixMilli() == time && line.OwnID == "" {
		s.told = s.told[:last]
	}
	due, kind := payload.UnixMilli(line.Due), payload.HappeningKind(line.Outcome)
	var text string
	switch line.Outcome {
	case payload.OutcomeDead:
		text = fmt.Sprintf("The firing due at %s is dead after attempt %d: %s", due, line.Attempts, line.LastError)
	case payload.OutcomeSkipped:
		text = fmt.Sprintf("The firing due at %s was skipped: %s.", due, cmp.Or(line.LastError, "it was later than its grace"))
	case payload.OutcomeDelivered, payload.OutcomeReplayed:
		text, s.lines = deliveryText(kind, due, line.Confirmed), append(s.lines, toldLine{at, len(s.told)})
	}
	if line.Unjudged && line.Outcome == payload.OutcomeDelivered {
		text = fmt.Sprintf("The firing due at %s was delivered.", due)
	}
	told := s.say(time, kind, &record.State{Due: line.Due}, "%s", text)
	told.Firing, told.Attempt, told.Error, told.Confirmed = line.ID(s.tenant), line.Attempts, line.LastError, line.Confirmed
	s.target = cmp.Or(s.target, line.Target)
}

func deliveryText(kind payload.HappeningKind, due payload.Time, confirmed bool) string {
	if confirmed {
		return fmt.Sprintf("The firing due at %s was %s, and confirmed.", due, kind)
	}
	return fmt.Sprintf("The firing due at %s was %s, and nobody confirmed it.", due, kind)
}

func (s *story) dropSpan(span record.Span, time int64) {
	if s.alive && span.Covers(s.state.Next(), s.target, s.tags) && (span.State == "" || span.State == s.state.Name()) {
		s.alive = false
		s.say(time, payload.HappenedRemoved, &s.state, "Removed, with all that were due in a range.")
	}
}

// amend notes the confirmations that came late.
func (s *story) amend(ctx context.Context, search *historySearch) error {
	if len(s.lines) == 0 {
		return nil
	}
	late, err := search.amendments(ctx, s.lines[0].at.Commit, s.told[len(s.told)-1].Time.UnixMilli())
	for _, line := range s.lines {
		if a, replied := late[line.at]; replied && !a.Reopened {
			told := &s.told[line.index]
			told.Confirmed, told.Text = true, deliveryText(told.Kind, told.Due, true)
		}
	}
	return err
}
