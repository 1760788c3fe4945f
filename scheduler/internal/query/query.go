// Package query answers the requests that need both a leader's index and its journal.
// It runs on the caller's goroutine, and asks the core for a slice of the work at a time.
package query

import (
	"context"
	"fmt"
	"strings"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// Reader is safe for concurrent use. Every field is required.
type Reader struct {
	Tenant     string
	KeepFired  time.Duration
	Journal    record.Log
	Records    record.Source
	Store      store.Store
	MaxMessage func() int
	Steady     func() time.Time // This bounds the time that one page takes.
	// Read and Change wait for the core's answer to a request.
	Read, Change func(context.Context, core.Request) error

	older olderMarks
}

// Get returns a job with its headers and payload.
func (r *Reader) Get(ctx context.Context, ref payload.Ref) (payload.Job, error) {
	if err := ref.Validate(); err != nil {
		return payload.Job{}, err
	}
	job, declared, err := r.Declared(ctx, ref)
	return core.Whole(job, declared), err
}

// Declared returns a job's description, and its declaration with nothing hidden.
func (r *Reader) Declared(ctx context.Context, ref payload.Ref) (payload.Job, payload.Spec, error) {
	for tried := (record.Location{}); ; {
		found := &core.Find{Ref: ref}
		if err := r.Read(ctx, found); err != nil {
			return payload.Job{}, payload.Spec{}, err
		}
		spec, err := record.ReadDeclaration(ctx, r.Records, found.At)
		if err == nil {
			return found.Reply, spec, nil
		}
		// Compaction may have moved the job since we looked.
		if found.At == tried {
			return payload.Job{}, payload.Spec{}, core.CannotRead(err)
		}
		tried = found.At
	}
}

// List returns one page of jobs by due time. With a filter, the total is counted
// for the first page and carried in the cursor.
func (r *Reader) List(ctx context.Context, q payload.ListQuery) (payload.JobPage, error) {
	if err := q.Validate(); err != nil {
		return payload.JobPage{}, err
	}
	list := &core.List{Span: record.SpanOf(q.From, q.To, q.Target, q.Tag, q.State), IDs: index.NewIDFilter(q.ID, q.Search), Limit: q.Limit, Jobs: []payload.Job{}}
	list.From, list.Counting = index.SpanStart(list.Span), list.Filters() && q.Cursor == ""
	// A total that is only a lower bound is marked in the cursor.
	cursor, partial := strings.CutSuffix(q.Cursor, "-")
	if q.Cursor != "" {
		if _, err := fmt.Sscanf(cursor, "%x.%x.%x", &list.From.Time, &list.From.Serial, &list.Total); err != nil {
			return payload.JobPage{}, badCursor(q.Cursor)
		}
	}
	for deadline, late := r.Steady().Add(glanceTime), false; !list.Complete && !late; late = q.Quick && r.Steady().After(deadline) {
		if err := r.Read(ctx, list); err != nil {
			return payload.JobPage{}, err
		}
	}
	page := payload.JobPage{Jobs: list.Jobs[:len(fitting(list.Jobs, r.MaxMessage()))], Total: list.Total, Partial: partial || list.Counting && !list.Complete}
	next := list.From
	if n := len(page.Jobs); list.More || n < len(list.Jobs) {
		next = list.Slots[n-1].Successor()
	} else if list.Complete {
		return page, nil
	}
	if page.Cursor = fmt.Sprintf("%x.%x.%x", next.Time, next.Serial, list.Total); page.Partial {
		page.Cursor += "-"
	}
	return page, nil
}

func badCursor(cursor string) error {
	return payload.Invalid(payload.FieldCursor, "%s is not from the page before: start again without one", payload.Quote(cursor))
}

// replyEnvelope allows for a page's cursor and other members.
const replyEnvelope = 512

// fitting encodes the leading items whose JSON fits in one message. It always
// gives the first, so that paging gets on.
func fitting[T any](items []T, maxMessage int) []json.RawMessage {
	fit, room := make([]json.RawMessage, 0, len(items)), maxMessage-replyEnvelope
	for i := range items {
		encoded, _ := json.Marshal(items[i]) // Our own types always encode.
		if room -= len(encoded) + 1; room < 0 && i > 0 {
			break
		}
		fit = append(fit, encoded)
	}
	return fit
}
