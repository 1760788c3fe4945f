package scheduler

import (
	"context"
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

// Batch adds all of the jobs, or none. A requestID makes it safe to send again.
func (s *Scheduler) Batch(ctx context.Context, specs []payload.Spec, requestID string) *Pending[payload.BatchAdded] {
	if len(specs) == 0 {
		return Refused[payload.BatchAdded](payload.Errorf(payload.CodeInvalidRequest, `the batch has no jobs: list them under "jobs"`))
	}
	now, replyBytes := s.Now(), 0
	drafts, err := draftAll(len(specs), func(i int) (Draft, error) {
		if requestID != "" {
			specs[i].RequestID = fmt.Sprintf("%s\x00%d", requestID, i)
		}
		replyBytes += 2*len(specs[i].ID) + 128
		return s.Prepare(&specs[i], now)
	})
	if err == nil && replyBytes > s.maxMessage() {
		err = payload.Errorf(payload.CodeTooLarge, "the reply for %d jobs would not fit in one message: send fewer at a time", len(specs))
	}
	if err != nil {
		return Refused[payload.BatchAdded](err)
	}
	return change(ctx, s, func(l *leader) (reply payload.BatchAdded, err error) {
		results, err := l.addTogether(drafts)
		for _, result := range results {
			reply.Jobs = append(reply.Jobs, result.Added)
		}
		return reply, err
	})
}

// draftAll makes the drafts of a batch or an import, whose keys must differ.
func draftAll(n int, draft func(i int) (Draft, error)) ([]Draft, error) {
	drafts, seen := make([]Draft, n), make(map[string]int, n)
	for i := range drafts {
		var err error
		if drafts[i], err = draft(i); err != nil {
			return nil, payload.InJob(i, err)
		}
		key := string(drafts[i].record.key)
		if earlier, twice := seen[key]; twice {
			return nil, payload.InJob(i, payload.Invalid(payload.FieldID, "%s is that of jobs[%d] too: give each its own", payload.Quote(drafts[i].id), earlier))
		}
		seen[key] = i
	}
	return drafts, nil
}

func (l *leader) addTogether(drafts []Draft) ([]Result, error) {
	results := make([]Result, len(drafts))
	err := l.addAll(drafts, results, nil)
	if i := slices.IndexFunc(results, func(r Result) bool { return r.Err != nil }); i >= 0 {
		err = payload.InJob(i, err)
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}
