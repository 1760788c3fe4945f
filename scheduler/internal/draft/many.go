package draft

import (
	"fmt"
	"time"

	"github.com/natsched/natsched/payload"
)

// Batch makes the drafts of jobs that are added together. A request id makes it safe to send again.
func (m *Maker) Batch(specs []payload.Spec, requestID string, now time.Time) ([]Draft, error) {
	if len(specs) == 0 {
		return nil, payload.Errorf(payload.CodeInvalidRequest, `the batch has no jobs: list them under "jobs"`)
	}
	replyBytes := 0
	drafts, err := distinct(len(specs), func(i int) (Draft, error) {
		if requestID != "" {
			specs[i].RequestID = fmt.Sprintf("%s\x00%d", requestID, i)
		}
		replyBytes += 2*len(specs[i].ID) + 160
		return m.Declare(&specs[i], now)
	})
	if maxMessage, _ := m.Limits(); err == nil && replyBytes > maxMessage {
		err = payload.Errorf(payload.CodeTooLarge, "the reply for %d jobs would not fit in one message: send fewer at a time", len(specs))
	}
	return drafts, err
}

// Import makes the drafts of exported jobs, with their progress.
func (m *Maker) Import(jobs []payload.Exported, now time.Time) ([]Draft, error) {
	return distinct(len(jobs), func(i int) (Draft, error) { return m.restore(&jobs[i], now) })
}

// distinct makes drafts whose keys must differ.
func distinct(n int, draft func(i int) (Draft, error)) ([]Draft, error) {
	drafts, seen := make([]Draft, n), make(map[string]int, n)
	for i := range drafts {
		var err error
		if drafts[i], err = draft(i); err != nil {
			return nil, payload.InJob(i, err)
		}
		key := string(drafts[i].Job.Key)
		if earlier, twice := seen[key]; twice {
			return nil, payload.InJob(i, payload.Invalid(payload.FieldID, "%s is that of jobs[%d] too: give each its own", payload.Quote(drafts[i].ID), earlier))
		}
		seen[key] = i
	}
	return drafts, nil
}
