package query

import (
	"context"
	"fmt"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// exporter gathers one page. An export goes through the journal in order, from the floor to
// where it ended when the export began, since that is the quickest way to read every payload.
type exporter struct {
	*Reader
	end   uint64
	next  record.Location // This is the first place that has not been dealt with.
	jobs  []payload.Exported
	found []record.Location // Each job was found by the record there.
	bytes int
	// stride is how many more commits to ask for. A page may need two large ones, or thousands of small.
	stride uint64
}

// Export returns one page of every job and dead firing. One that is changed meanwhile may come twice.
func (r *Reader) Export(ctx context.Context, q payload.ExportQuery) (payload.ExportPage, error) {
	if err := q.Validate(); err != nil {
		return payload.ExportPage{}, err
	}
	e := exporter{Reader: r, stride: 1}
	if q.Cursor == "" {
		// This also keeps compaction away, from the moment that the floor is read.
		var start core.Export
		if err := r.Read(ctx, &start); err != nil {
			return payload.ExportPage{}, err
		}
		e.end, e.next.Commit = start.End, start.Floor
	} else if _, err := fmt.Sscanf(q.Cursor, "%x.%x.%x", &e.end, &e.next.Commit, &e.next.Offset); err != nil || e.end == 0 {
		return payload.ExportPage{}, badCursor(q.Cursor)
	}
	for deadline := r.Steady().Add(searchTime); e.next.Commit <= e.end && len(e.jobs) <= q.Limit && e.bytes < r.MaxMessage() && r.Steady().Before(deadline); {
		if err := e.gather(ctx, max(q.Limit+1-len(e.jobs), 64)); err != nil {
			return payload.ExportPage{}, err
		}
	}
	return e.finish(ctx, q.Limit)
}

// gather reads so many records, and keeps the jobs that they stand for.
func (e *exporter) gather(ctx context.Context, records int) error {
	asked, bytes := core.Export{End: e.end}, 0
	from := e.next
	through, stopped := min(from.Commit+e.stride, e.end), false
	e.next, e.stride = record.Location{Commit: through + 1}, min(4*e.stride, 1024)
	err := record.Runs{{from.Commit, through}}.EachCommand(ctx, e.Journal, func(op record.Op, content []byte, at record.Location) error {
		if at.Compare(from) < 0 {
			return nil
		}
		if len(asked.Records) == records || bytes >= e.MaxMessage() {
			e.next, stopped = at, true
			return errEnough
		}
		if op.HoldsJob() {
			asked.Records, bytes = append(asked.Records, record.Command{Content: content, At: at, Key: record.KeyOf(record.OpPut, content)}), bytes+len(content)
		}
		return nil
	})
	if err != nil && !stopped {
		return e.explain(ctx, err)
	}
	if err := e.Read(ctx, &asked); err != nil {
		return err
	}
	for _, job := range asked.Jobs {
		var stored record.Job
		if old := &asked.Records[job.Record]; job.At != old.At {
			job.Spec, err = record.ReadDeclaration(ctx, e.Records, job.At)
		} else if err = stored.Decode(old.Content); err == nil {
			job.Spec, err = stored.Declaration()
		}
		if err != nil {
			return core.CannotRead(err)
		}
		e.jobs, e.found, e.bytes = append(e.jobs, job.Exported), append(e.found, asked.Records[job.Record].At), e.bytes+int(job.At.Size)
	}
	return nil
}

func (e *exporter) explain(ctx context.Context, err error) error {
	if commit, gone := record.UnreadableCommit(err); gone {
		if first, last, boundsErr := e.Journal.Bounds(ctx); boundsErr == nil && (commit < first || commit > last) {
			return payload.Invalid(payload.FieldCursor, "is too old, since the journal has been compacted: start the export again")
		}
	}
	return core.CannotRead(err)
}

func (e *exporter) finish(ctx context.Context, limit int) (payload.ExportPage, error) {
	page := payload.ExportPage{Jobs: fitting(e.jobs[:min(len(e.jobs), limit)], e.MaxMessage())}
	n := len(page.Jobs)
	if n < len(e.jobs) {
		e.next = e.found[n]
	}
	if n == 1 && len(e.jobs[0].Payload) > e.MaxMessage()/8 {
		e.jobs[0].Payload, e.jobs[0].PayloadOmitted = nil, true
		page.Jobs = fitting(e.jobs[:1], e.MaxMessage())
	}
	rest := core.Export{End: e.end, Last: e.next.Commit > e.end}
	if err := e.Read(ctx, &rest); err != nil {
		return payload.ExportPage{}, err
	}
	if page.Total = rest.Total; !rest.Last {
		page.Cursor = fmt.Sprintf("%x.%x.%x", e.end, e.next.Commit, e.next.Offset)
	}
	return page, nil
}
