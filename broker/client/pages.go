package client

import (
	"cmp"
	"context"
	"iter"

	"github.com/natsched/natsched/payload"
)

// List yields every job that the query matches, by due time and without
// payloads. The query's Limit is the size of a page, not of the whole. An error
// is the last thing yielded.
func (c *Client) List(ctx context.Context, query payload.ListQuery) iter.Seq2[Job, error] {
	return paged(query.Paging, func(paging payload.Paging) ([]Job, string, error) {
		query := query
		query.Paging = paging
		page, err := c.ListPage(ctx, query)
		return page.Jobs, page.Cursor, err
	})
}

// ListPage returns one page of [Client.List], with the total.
func (c *Client) ListPage(ctx context.Context, query payload.ListQuery) (payload.JobPage, error) {
	if err := query.Validate(); err != nil {
		return payload.JobPage{}, err
	}
	return ask[payload.JobPage](ctx, c, payload.OpList, query)
}

// History yields the finished firings that the query matches, paging as [Client.List] does.
func (c *Client) History(ctx context.Context, query payload.HistoryQuery) iter.Seq2[payload.Firing, error] {
	return paged(query.Paging, func(paging payload.Paging) ([]payload.Firing, string, error) {
		query := query
		query.Paging = paging
		page, err := c.HistoryPage(ctx, query)
		return page.Firings, page.Cursor, err
	})
}

// HistoryPage returns one page of [Client.History]. It may be empty and still have a cursor.
func (c *Client) HistoryPage(ctx context.Context, query payload.HistoryQuery) (payload.HistoryPage, error) {
	if err := query.Validate(); err != nil {
		return payload.HistoryPage{}, err
	}
	return ask[payload.HistoryPage](ctx, c, payload.OpHistory, query)
}

func paged[Item any](first payload.Paging, fetch func(payload.Paging) (items []Item, cursor string, err error)) iter.Seq2[Item, error] {
	first.Limit = cmp.Or(first.Limit, payload.MaxPage)
	return func(yield func(Item, error) bool) {
		for paging := first; ; {
			items, cursor, err := fetch(paging)
			if err != nil {
				yield(*new(Item), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if paging.Cursor = cursor; cursor == "" {
				return
			}
		}
	}
}
