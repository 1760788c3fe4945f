package client

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/natsched/natsched/payload"
)

// Get returns a job with its payload, or an error that matches [ErrNotFound]. If the
// server's max_payload has been lowered under the payload, the job has PayloadOmitted set.
func (c *Client) Get(ctx context.Context, id string) (Job, error) {
	return c.Lookup(ctx, payload.Ref{ID: id})
}

// Lookup is [Client.Get] for a job or for a firing that stands alone, such as a dead one.
func (c *Client) Lookup(ctx context.Context, ref payload.Ref) (Job, error) {
	if err := ref.Validate(); err != nil {
		return Job{}, err
	}
	job, err := ask[Job](ctx, c, payload.OpGet, ref)
	if err != nil || !job.PayloadOmitted {
		return job, err
	}
	if job.Payload, err = c.Payload(ctx, ref); errors.Is(err, ErrTooLarge) {
		return job, nil
	} else if err != nil {
		return Job{}, err
	}
	job.PayloadOmitted = false
	return job, nil
}

// Payload returns only the payload of a job or a firing.
func (c *Client) Payload(ctx context.Context, ref payload.Ref) ([]byte, error) {
	if err := ref.Validate(); err != nil {
		return nil, err
	}
	body, err := json.Marshal(ref)
	if err != nil {
		return nil, err
	}
	return c.Request(ctx, payload.OpPayload, nil, body)
}

// Update changes some fields of a job. Only a change of timing moves its next firing.
// With a Revision that is no longer the job's, the error matches [ErrConflict].
func (c *Client) Update(ctx context.Context, update payload.Update) (Job, error) {
	if err := update.Validate(); err != nil {
		return Job{}, err
	}
	return ask[Job](ctx, c, payload.OpUpdate, update)
}

// Remove removes the selected jobs. No firing of them starts after it returns.
// Selecting nothing is not an error.
func (c *Client) Remove(ctx context.Context, selection Selection) (Removed, error) {
	return c.remove(ctx, payload.Removal{Selection: selection})
}

// Interrupt is [Client.Remove] that also cancels the handlers and callbacks that are running for
// those jobs. It does not wait for them. A handler's context ends with the cause [ErrInterrupted].
func (c *Client) Interrupt(ctx context.Context, selection Selection) (Removed, error) {
	return c.remove(ctx, payload.Removal{Selection: selection, Interrupt: true})
}

// Count says how many jobs [Client.Remove] would remove.
func (c *Client) Count(ctx context.Context, selection Selection) (int, error) {
	reply, err := c.CheckRemove(ctx, selection)
	return reply.Removed, err
}

// CheckRemove is a dry run of [Client.Remove].
func (c *Client) CheckRemove(ctx context.Context, selection Selection) (Removed, error) {
	return c.remove(ctx, payload.Removal{Selection: selection, DryRun: true})
}

func (c *Client) remove(ctx context.Context, removal payload.Removal) (Removed, error) {
	if err := removal.Validate(); err != nil {
		return Removed{}, err
	}
	return ask[Removed](ctx, c, payload.OpRemove, removal)
}

// Pause keeps the selected jobs from firing, and says how many it changed.
func (c *Client) Pause(ctx context.Context, selection Selection) (int, error) {
	return counted(c.PauseDetailed(ctx, selection))
}

// PauseDetailed is [Client.Pause] that also says how many firings of those jobs had been sent already.
func (c *Client) PauseDetailed(ctx context.Context, selection Selection) (payload.Changed, error) {
	return c.change(ctx, payload.OpPause, selection)
}

// Resume lets paused jobs fire again, and says how many it changed.
func (c *Client) Resume(ctx context.Context, selection Selection) (int, error) {
	return counted(c.change(ctx, payload.OpResume, selection))
}

// Retry sends the selected dead firings again, and says how many there were.
func (c *Client) Retry(ctx context.Context, selection Selection) (int, error) {
	return counted(c.change(ctx, payload.OpRetry, selection))
}

func (c *Client) change(ctx context.Context, op payload.Op, selection Selection) (payload.Changed, error) {
	if err := selection.Validate(); err != nil {
		return payload.Changed{}, err
	}
	return ask[payload.Changed](ctx, c, op, selection)
}

func counted(reply payload.Changed, err error) (int, error) { return reply.Changed, err }

// Shift moves the next firing of each selected job, earlier if by is negative, and says how many
// it moved and how many had been sent already. It moves all of them or none. Later firings keep their schedule.
func (c *Client) Shift(ctx context.Context, selection Selection, by time.Duration) (payload.Changed, error) {
	return c.shift(ctx, payload.Shift{Selection: selection, By: payload.Offset(by)})
}

// CheckShift is a dry run of [Client.Shift].
func (c *Client) CheckShift(ctx context.Context, selection Selection, by time.Duration) (payload.Changed, error) {
	return c.shift(ctx, payload.Shift{Selection: selection, By: payload.Offset(by), DryRun: true})
}

func (c *Client) shift(ctx context.Context, shift payload.Shift) (payload.Changed, error) {
	if err := shift.Validate(); err != nil {
		return payload.Changed{}, err
	}
	return ask[payload.Changed](ctx, c, payload.OpShift, shift)
}

// Why says what a job waits for, and tells its story. It also answers for a job
// that is gone, for as long as the tenant keeps history.
func (c *Client) Why(ctx context.Context, id string) (payload.Why, error) {
	ref := payload.Ref{ID: id}
	if err := ref.Validate(); err != nil {
		return payload.Why{}, err
	}
	return ask[payload.Why](ctx, c, payload.OpWhy, ref)
}

// Run fires a job now. A one-shot job is then done; a recurring one keeps its schedule.
func (c *Client) Run(ctx context.Context, id string) (Job, error) {
	ref := payload.Ref{ID: id}
	if err := ref.Validate(); err != nil {
		return Job{}, err
	}
	return ask[Job](ctx, c, payload.OpRun, ref)
}

// Preview says when a schedule would fire, without adding a job.
func (c *Client) Preview(ctx context.Context, query payload.PreviewQuery) (payload.Preview, error) {
	return ask[payload.Preview](ctx, c, payload.OpPreview, query)
}

// Timeline counts the jobs that come due in each of a row of time spans.
func (c *Client) Timeline(ctx context.Context, query payload.TimelineQuery) (payload.Timeline, error) {
	return ask[payload.Timeline](ctx, c, payload.OpTimeline, query)
}

// Replay sends delivered firings again under their first ids, and says how many.
func (c *Client) Replay(ctx context.Context, query payload.ReplayQuery) (int, error) {
	if err := query.Validate(); err != nil {
		return 0, err
	}
	reply, err := ask[payload.Replayed](ctx, c, payload.OpReplay, query)
	return reply.Replayed, err
}
