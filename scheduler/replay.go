package scheduler

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/natsched/natsched/payload"
)

// Replay sends delivered firings again, each under its first id. They are
// journalled as firings that stand alone, so they survive a restart too.
func (s *Scheduler) Replay(ctx context.Context, q payload.ReplayQuery) (reply payload.Replayed, err error) {
	if err := q.Validate(); err != nil {
		return reply, err
	}
	search, err := s.newSearch(ctx, q.ID, spanOf(q.From, q.To, q.Target, ""))
	if err != nil {
		return reply, err
	}
	start := search.start(ctx)
	late, err := search.amendments(ctx, start, never)
	var confirmed map[string]bool
	if err == nil && q.Unconfirmed {
		confirmed, err = search.confirmedOnResending(ctx, start, late)
	}
	if err != nil {
		return reply, cannotRead(err)
	}
	var gathered []historyLine
	var gatheredBytes uint32
	flush := func() error {
		n, err := s.resend(ctx, search, gathered)
		reply.Replayed += n
		gathered, gatheredBytes = gathered[:0], 0
		return err
	}
	err = search.scan(ctx, start, search.last, func(_ uint64, lines []historyLine) error {
		for _, line := range amended(lines, late) {
			switch {
			case line.outcome != payload.OutcomeDelivered:
			case q.Unconfirmed && (line.confirmed || confirmed[line.id(s.cfg.Name)]):
			case q.DryRun:
				reply.Replayed++
			default:
				gathered = append(gathered, line)
				if gatheredBytes += line.record.size; gatheredBytes > 4<<20 {
					if err := flush(); err != nil {
						return err
					}
				}
			}
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	if _, refusal := errors.AsType[*payload.Error](err); err != nil && !refusal {
		err = cannotRead(err)
	}
	if err != nil && reply.Replayed > 0 {
		err = payload.Errorf(payload.CodeOutcomeUnknown, "the replay stopped after %d firings: %v", reply.Replayed, err)
	}
	return reply, err
}

// confirmedOnResending finds the ids of the firings that were confirmed when they went out again.
func (h *historySearch) confirmedOnResending(ctx context.Context, from uint64, late map[location]amendment) (map[string]bool, error) {
	ids := map[string]bool{}
	return ids, h.scan(ctx, from, h.last, func(_ uint64, lines []historyLine) error {
		for _, line := range amended(lines, late) {
			if line.confirmed && line.ownID != "" {
				ids[line.ownID] = true
			}
		}
		return nil
	})
}

func (s *Scheduler) resend(ctx context.Context, search *historySearch, lines []historyLine) (int, error) {
	drafts, wanted := make([]Draft, len(lines)), make([]wantedRecord, len(lines))
	for i, line := range lines {
		wanted[i] = wantedRecord{i, line.record}
	}
	err := readRecords(ctx, s.cfg.Journal, wanted, search.meanCommit, func(w wantedRecord, rec *record) error {
		line := &lines[w.tag]
		again := record{key: firingKey(line.id(s.cfg.Name)), profile: bytes.Clone(rec.profile), body: bytes.Clone(rec.body)}
		again.state = state{due: line.due, flags: flagAlone | flagReplay | rec.state.flags&flagToStream}
		again.state.progress = progress{jobID: line.jobID, runs: line.run - 1, missed: line.missed}
		drafts[w.tag] = Draft{record: again, rules: plainRules, id: line.jobID}
		return nil
	})
	if err != nil {
		return 0, err
	}
	added := 0
	for chunk := range slices.Chunk(drafts, 1024) {
		var refusal error
		n, err := change(ctx, s, func(l *leader) (n int, _ error) {
			for ; n < len(chunk) && refusal == nil; n++ {
				// One that is waiting already, from an earlier replay, goes out once.
				if h := l.find(chunk[n].record.key); h != 0 && !l.at(h).is(flagDead|flagKept) {
					continue
				}
				if refusal = l.addAll(chunk[n:n+1], make([]Result, 1), nil); refusal != nil {
					break
				}
			}
			return n, nil
		}).Wait(ctx)
		if err == nil {
			err = refusal
		}
		if added += n; err != nil {
			return added, err
		}
	}
	return added, nil
}
