package core

import (
	"bytes"
	"context"

	"github.com/natsched/natsched/scheduler/internal/dispatch"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// Read is an effect that needs the journal or the disk. The core never performs one, and each touches only its own fields.
type Read interface {
	// Perform returns the input that reports on the read, and the error in that if the journal could not be read.
	Perform(context.Context, Sources) (Input, error)
}

// Sources is what a [Read] is given to work with.
type Sources struct {
	Journal record.Scanner
	Records record.Source
	Store   store.Store
	Drafts  *draft.Maker
	Report  func(Input) // This takes any earlier parts of a long read.
}

// BodyRead asks for the bodies of some jobs.
type BodyRead struct {
	Wanted     []record.Wanted
	MeanCommit int64

	perReport int               // So many bodies are reported at a time. Zero means all at once.
	promised  int               // This much of the cache is set aside for it.
	queues    []*dispatch.Queue // These wait for it. It reads ahead if there are none.
	fetches   bool              // No queue waits for it, and it does not read ahead.
	failures  []Outcome         // It is for these late replies, if there are any.
	bodies    [][]byte
}

// BodiesRead is a part of what a [BodyRead] asked for. Only the last part has an error.
type BodiesRead struct {
	Read   *BodyRead
	Bodies []Body
	Last   bool
	Err    error
}

// Body is one job's.
type Body struct {
	record.Wanted
	Bytes []byte
}

// Segment lists runs of commits, each by its first and last.
type Segment struct {
	Runs record.Runs

	end uint64
}

// SegmentRead is the commands of a [Segment] that may still matter, in due order.
type SegmentRead struct {
	Segment  *Segment
	Commands []record.Command
	Err      error
}

func (BodiesRead) input()  {}
func (SegmentRead) input() {}

// Perform reports a slice of the bodies at a time.
func (r *BodyRead) Perform(ctx context.Context, from Sources) (Input, error) {
	var found []Body
	err := record.ReadJobs(ctx, from.Journal, r.Wanted, r.MeanCommit, func(w record.Wanted, job *record.Job) error {
		if found = append(found, Body{w, bytes.Clone(job.Body)}); len(found) == r.perReport {
			from.Report(BodiesRead{Read: r, Bodies: found})
			found = nil
		}
		return nil
	})
	return BodiesRead{r, found, true, err}, err
}

// Perform sorts what it has read, so that the loop need not.
func (s *Segment) Perform(ctx context.Context, from Sources) (Input, error) {
	commands, err := record.ReadLasting(ctx, from.Journal, s.Runs)
	return SegmentRead{s, commands, err}, err
}
