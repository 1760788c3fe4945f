package client

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

// Set declares jobs, calendars and runners under one name.
type Set = payload.Set

// Apply makes the tenant equal to a set, and tells the difference. It removes only what the set had
// before, and leaves alone what has not changed, so a program may call it at each start.
//
// Nothing changes unless all of the set passes its checks; a refusal of one job is a [*JobError].
// After [ErrOutcomeUnknown] a part may have been applied, and applying the set again finishes it.
func (c *Client) Apply(ctx context.Context, set Set) (payload.Applied, error) {
	set.Jobs, set.Calendars, set.Runners = slices.Clone(set.Jobs), slices.Clone(set.Calendars), slices.Clone(set.Runners)
	if err := set.Validate(); err != nil {
		return payload.Applied{}, placeJob(err, 0)
	}
	parts, err := splitSet(set, int(c.nc.MaxPayload()))
	if err != nil {
		return payload.Applied{}, err
	}
	if len(parts) > 1 && !set.DryRun {
		if _, err := c.applyParts(ctx, parts, true); err != nil {
			return payload.Applied{}, err
		}
	}
	return c.applyParts(ctx, parts, set.DryRun)
}

// setPart is as much of a set as fits in one message.
type setPart struct {
	Set
	places []int // These are the indexes of its jobs in the caller's slice.
}

func splitSet(set Set, maxMessage int) ([]setPart, error) {
	// The id at either end of a part may take six bytes for each of its own.
	const partFields = 2*6*payload.MaxIDBytes + 128
	jobs, order := set.Jobs, make([]int, len(set.Jobs))
	set.Jobs = nil
	shared, err := json.Marshal(set)
	if err != nil {
		return nil, err
	}
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return strings.Compare(jobs[a].ID, jobs[b].ID) })
	parts, used, room := []setPart{{Set: set}}, 0, maxMessage-len(shared)-partFields
	for _, i := range order {
		encoded, err := jobs[i].MarshalJSON()
		if err == nil && len(encoded) >= room {
			err = payload.Errorf(payload.CodeTooLarge, "the job is %d bytes as JSON, over the %d that a message has room for: store the data elsewhere and schedule a reference to it", len(encoded), max(room, 0))
		}
		if err != nil {
			return nil, &JobError{i, err}
		}
		if used += len(encoded) + 1; used > room {
			next := setPart{Set: set}
			next.FromID, parts[len(parts)-1].BeforeID = jobs[i].ID, jobs[i].ID
			parts, used = append(parts, next), len(encoded)+1
		}
		last := &parts[len(parts)-1]
		last.places = append(last.places, i)
	}
	for n := range parts {
		slices.Sort(parts[n].places) // The reply then follows the caller's order.
		for _, i := range parts[n].places {
			parts[n].Jobs = append(parts[n].Jobs, jobs[i])
		}
	}
	return parts, nil
}

func (c *Client) applyParts(ctx context.Context, parts []setPart, dryRun bool) (total payload.Applied, _ error) {
	for n, part := range parts {
		part.DryRun = dryRun
		reply, err := ask[payload.Applied](ctx, c, payload.OpApply, part.Set)
		if err = placeJob(err, 0); err != nil {
			if refused, ok := errors.AsType[*JobError](err); ok && refused.Index < len(part.places) {
				refused.Index = part.places[refused.Index]
			}
			if n > 0 && !dryRun {
				err = because(payload.Errorf(payload.CodeOutcomeUnknown, "set %s is applied in part, so apply it again: %v", payload.Quote(part.Name), err), ctx.Err())
			}
			return payload.Applied{}, err
		}
		if n == 0 {
			total = reply
			continue
		}
		addPart(&total, reply, len(part.Calendars)+len(part.Runners))
	}
	return total, nil
}

// addPart leaves out the calendars and runners that each part declares, since the first has told of them.
func addPart(total *payload.Applied, part payload.Applied, repeated int) {
	for _, d := range part.Differences {
		switch {
		case d.Kind == payload.KindJob || d.Action == payload.ActionRemoved:
			total.Differences = append(total.Differences, d)
		case d.Action == payload.ActionAdded:
			part.Added, repeated = part.Added-1, repeated-1
		default:
			part.Changed, repeated = part.Changed-1, repeated-1
		}
	}
	total.Added += part.Added
	total.Changed += part.Changed
	total.Removed += part.Removed
	total.Unchanged += part.Unchanged - repeated
	total.Ended += part.Ended
	total.Paused += part.Paused
	total.Unlisted += part.Unlisted
}
