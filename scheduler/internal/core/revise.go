package core

import (
	"bytes"
	"context"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// mostRevisedBytes bounds the declarations that waiting updates hold.
const mostRevisedBytes = 8 << 20

// reviser gets updates ready. Each needs its job's declaration, which is in the journal, and a new
// draft, for which NATS may have to be asked. That is done off the loop, for many at a time.
type reviser struct {
	*step
	jobs *index.Index
	log  *committer
}

// revision is a job's declaration at one place, with an update applied.
type revision struct {
	at      record.Location
	update  *payload.Update
	stored  []byte // This is the record, if it has yet to reach the journal.
	reading bool   // This alone is the loop's meanwhile.

	draft.Revision
	err error
}

// ready reports whether the first of some requests can be served. If it is an update that
// must wait, those behind it are made ready too.
func (v *reviser) ready(waiting []Request) bool {
	first, ok := waiting[0].(*Update)
	if !ok {
		return true
	}
	if first.revision != nil && first.revision.reading {
		return false
	}
	// A replacement or compaction may have moved the record since it was read.
	if h := v.jobs.Find([]byte(first.ID)); h == 0 || first.revision != nil && first.revision.at == v.jobs.At(h).Record {
		return true
	}
	read, held, seen := &revisions{now: v.Wall}, 0, map[index.Handle]bool{}
	for _, request := range waiting {
		r, ok := request.(*Update)
		if !ok {
			continue
		}
		h := v.jobs.Find([]byte(r.ID))
		if h == 0 || seen[h] {
			continue
		}
		at := v.jobs.At(h).Record
		if seen[h] = true; r.revision == nil || !r.revision.reading && r.revision.at != at {
			r.revision = &revision{at: at, update: &r.Update, stored: bytes.Clone(v.log.queued(at)), reading: true}
			if read.each = append(read.each, r.revision); len(read.each) == 1 {
				v.out.Reads = append(v.out.Reads, read)
			} else if len(read.each) == v.Limits.RevisionsPerRead {
				read = &revisions{now: v.Wall}
			}
		}
		if held += int(at.Size); held > mostRevisedBytes {
			break
		}
	}
	return false
}

// revisions is a [Read], and its own report.
type revisions struct {
	each []*revision
	now  time.Time
}

func (*revisions) input() {}

func (rs *revisions) Perform(ctx context.Context, from Sources) (_ Input, readErr error) {
	for _, r := range rs.each {
		var old payload.Spec
		// Once the journal has failed to answer, the rest do not wait for it.
		if r.stored == nil && (readErr == nil || record.IsUnreadable(readErr)) {
			r.stored, readErr = from.Records.Record(ctx, r.at)
		}
		if r.err = readErr; r.stored != nil {
			old, r.err = record.DeclarationIn(r.stored, r.at)
		}
		if r.err != nil {
			r.err = CannotRead(r.err)
		} else {
			r.Revision, r.err = from.Drafts.Revise(old, r.update, rs.now)
		}
	}
	return rs, readErr
}

func (rs *revisions) done() {
	for _, r := range rs.each {
		r.reading = false
	}
}
