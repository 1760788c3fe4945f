package client

import (
	"context"
	"errors"
	"iter"

	json "github.com/go-json-experiment/json/v1"

	"github.com/natsched/natsched/payload"
)

// Export yields every job and dead firing, with payload, progress and
// credentials, as [Client.Import] takes them.
func (c *Client) Export(ctx context.Context) iter.Seq2[payload.Exported, error] {
	return func(yield func(payload.Exported, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		for next := c.askExportPage(ctx, ""); next != nil; {
			page := <-next
			if next = nil; page.err != nil {
				yield(payload.Exported{}, page.err)
				return
			} else if page.Cursor != "" {
				next = c.askExportPage(ctx, page.Cursor)
			}
			for _, encoded := range page.Jobs {
				job, err := c.completeExported(ctx, encoded)
				if errors.Is(err, ErrNotFound) {
					continue // It has fired or been removed since its page was read.
				}
				if !yield(job, err) || err != nil {
					return
				}
			}
		}
	}
}

// exportPage leaves its jobs encoded, so that the scheduler can make the next page while they are read.
type exportPage struct {
	Jobs   []json.RawMessage `json:"jobs"`
	Cursor string            `json:"cursor"`
	err    error
}

func (c *Client) askExportPage(ctx context.Context, cursor string) <-chan exportPage {
	answer := make(chan exportPage, 1)
	go func() {
		page, err := ask[exportPage](ctx, c, payload.OpExport, payload.ExportQuery{Paging: payload.Paging{Limit: payload.MaxPage, Cursor: cursor}})
		page.err = err
		answer <- page
	}()
	return answer
}

func (c *Client) completeExported(ctx context.Context, encoded []byte) (job payload.Exported, err error) {
	if err = job.UnmarshalJSON(encoded); err == nil && job.PayloadOmitted {
		job.PayloadOmitted = false
		job.Payload, err = c.Payload(ctx, payload.Ref{ID: job.ID, Firing: job.Firing})
	}
	return job, err
}
