package client

import (
	"context"
	"errors"
	"iter"

	"github.com/natsched/natsched/payload"
)

// Export yields every job and dead firing, with payload, progress and
// credentials, as [Client.Import] takes them.
func (c *Client) Export(ctx context.Context) iter.Seq2[payload.Exported, error] {
	return func(yield func(payload.Exported, error) bool) {
		for encoded, err := range c.ExportJSON(ctx) {
			var job payload.Exported
			if err == nil {
				err = job.UnmarshalJSON(encoded)
			}
			if !yield(job, err) || err != nil {
				return
			}
		}
	}
}

// ExportJSON is [Client.Export] with each job as one line of JSON, which is faster for writing a file.
func (c *Client) ExportJSON(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		for next := c.askExportPage(ctx, ""); next != nil; {
			page, err := next()
			if next = nil; err != nil {
				yield(nil, err)
				return
			} else if page.Cursor != "" {
				next = c.askExportPage(ctx, page.Cursor)
			}
			for _, job := range page.Jobs {
				if !yield(job, nil) {
					return
				}
			}
		}
	}
}

// askExportPage does not wait, so that the scheduler makes the next page while the last is read.
func (c *Client) askExportPage(ctx context.Context, cursor string) (wait func() (payload.ExportPage, error)) {
	var page payload.ExportPage
	done := make(chan error, 1)
	go func() {
		var err error
		page, err = ask[payload.ExportPage](ctx, c, payload.OpExport, payload.ExportQuery{Paging: payload.Paging{Limit: payload.MaxPage, Cursor: cursor}})
		if err == nil && len(page.Jobs) == 1 {
			err = c.fetchOmittedPayload(ctx, &page)
		}
		done <- err
	}()
	return func() (payload.ExportPage, error) {
		err := <-done
		return page, err
	}
}

// fetchOmittedPayload completes a job that has a page to itself, as any too large for base64 does.
func (c *Client) fetchOmittedPayload(ctx context.Context, page *payload.ExportPage) error {
	var job payload.Exported
	err := job.UnmarshalJSON(page.Jobs[0])
	if err != nil || !job.PayloadOmitted {
		return err
	}
	job.Payload, err = c.Payload(ctx, payload.Ref{ID: job.ID, Firing: job.Firing})
	if errors.Is(err, ErrNotFound) {
		page.Jobs = nil // It has fired or been removed since its page was read.
		return nil
	} else if err != nil {
		return err
	}
	job.PayloadOmitted = false
	page.Jobs[0], err = job.MarshalJSON()
	return err
}
