package query

import (
	"context"
	"errors"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Replay sends delivered firings again, each under its first id. They are
// journalled as firings that stand alone, so they survive a restart too.
func (r *Reader) Replay(ctx context.Context, q payload.ReplayQuery) (reply payload.Replayed, err error) {
	if err := q.Validate(); err != nil {
		return reply, err
	}
	if q.AtMost != nil {
		counted := q
		counted.AtMost, counted.DryRun = nil, true
		if all, err := r.Replay(ctx, counted); err != nil {
			return reply, err
		} else if all.Replayed > *q.AtMost {
			return reply, payload.TooMany(all.Replayed, *q.AtMost)
		}
	}
	search, err := r.newSearch(ctx, q.ID, record.SpanOf(q.From, q.To, q.Target, q.Tag, ""))
	if err != nil {
		return reply, err
	}
	start := search.start(ctx)
	late, err := search.amendments(ctx, start, record.Never)
	var confirmed map[string]bool
	if err == nil && q.Unconfirmed {
		confirmed, err = search.confirmedOnResending(ctx, start, late)
	}
	if err != nil {
		return reply, core.CannotRead(err)
	}
	var gathered []historyLine
	var gatheredBytes uint32
	flush := func() error {
		n, err := r.resend(ctx, search, gathered)
		reply.Replayed += n
		gathered, gatheredBytes = gathered[:0], 0
		return err
	}
	err = search.scan(ctx, start, search.last, func(_ uint64, lines []historyLine) error {
		for _, line := range amended(lines, late) {
			switch {
			case line.Outcome != payload.OutcomeDelivered:
			case q.Unconfirmed && (line.Confirmed || line.Unjudged || confirmed[line.ID(r.Tenant)]):
			case q.AtMost != nil && reply.Replayed+len(gathered) == *q.AtMost: // It has finished since the count.
			case q.DryRun:
				reply.Replayed++
			default:
				gathered = append(gathered, line)
				if gatheredBytes += line.Record.Size; gatheredBytes > 4<<20 {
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
		err = core.CannotRead(err)
	}
	if err != nil && reply.Replayed > 0 {
		err = payload.Errorf(payload.CodeOutcomeUnknown, "the replay stopped after %d firings: %v", reply.Replayed, err)
	}
	return reply, err
}

// confirmedOnResending finds the ids of the firings that were confirmed when they went out again.
func (h *historySearch) confirmedOnResending(ctx context.Context, from uint64, late map[record.Location]record.Amendment) (map[string]bool, error) {
	ids := map[string]bool{}
	return ids, h.scan(ctx, from, h.last, func(_ uint64, lines []historyLine) error {
		for _, line := range amended(lines, late) {
			if line.Confirmed && line.OwnID != "" {
				ids[line.OwnID] = true
			}
		}
		return nil
	})
}

func (r *Reader) resend(ctx context.Context, search *historySearch, lines []historyLine) (added int, err error) {
	drafts, wanted := make([]draft.Draft, len(lines)), make([]record.Wanted, len(lines))
	for i, line := range lines {
		wanted[i] = record.Wanted{Tag: i, At: line.Record}
	}
	err = record.ReadJobs(ctx, r.Journal, wanted, search.meanCommit, func(w record.Wanted, job *record.Job) error {
		drafts[w.Tag] = draft.Replay(&lines[w.Tag].Finished, job, r.Tenant)
		return nil
	})
	if err != nil {
		return 0, err
	}
	for chunk := range slices.Chunk(drafts, 1024) {
		request := &core.Resend{Drafts: chunk}
		if err := r.Change(ctx, request); err != nil {
			return added, err
		}
		if added += request.Added; request.Refusal != nil {
			return added, request.Refusal
		}
	}
	return added, nil
}
