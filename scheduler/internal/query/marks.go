package query

import (
	"context"
	"slices"
	"sync"

	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// olderMarks are those of the commits that an index has not replayed. They are read when first needed.
type olderMarks struct {
	mu     sync.Mutex
	before uint64
	marks  []index.Mark
}

func (o *olderMarks) get(ctx context.Context, journal record.Log, first, before uint64) ([]index.Mark, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if first >= before || o.before > before {
		o.before, o.marks = 0, nil
	}
	if from := max(first, o.before); from < before {
		marks := slices.Clip(o.marks)
		err := record.Runs{{from, before - 1}}.EachCommand(ctx, journal, func(op record.Op, content []byte, at record.Location) error {
			marks = index.AppendMarks(marks, op, content, at.Commit)
			return nil
		})
		if err != nil {
			return nil, err
		}
		o.before, o.marks = before, marks
	}
	return o.marks, nil
}

// marked gives, for each topic, the commits from one on that may concern it, in order.
func (r *Reader) marked(ctx context.Context, at *core.Position, first uint64, topics ...index.Topic) (map[index.Topic][]uint64, error) {
	wanted, commits := map[index.Topic]bool{}, map[index.Topic][]uint64{}
	// Most marks are told from those that are wanted without a look at the map.
	var mayBeWanted [1 << 12]bool
	for _, topic := range topics {
		wanted[topic], mayBeWanted[topic%(1<<12)] = true, true
	}
	note := func(topic index.Topic, commit uint64) {
		if first <= commit && commit <= at.LastCommit {
			commits[topic] = append(commits[topic], commit)
		}
	}
	older, err := r.older.get(ctx, r.Journal, first, at.History.From)
	if err == nil && at.Checkpointed {
		err = r.Store.ReadMarks(wanted, first, note)
	}
	for _, marks := range [][]index.Mark{older, at.History.Marks} {
		for _, m := range marks {
			if mayBeWanted[m.About%(1<<12)] && wanted[m.About] {
				note(m.About, m.CommitOf(at.LastCommit))
			}
		}
	}
	for topic, found := range commits {
		slices.Sort(found)
		commits[topic] = slices.Compact(found)
	}
	return commits, err
}

func runsOf(commits []uint64) (runs record.Runs) {
	for _, commit := range commits {
		runs = runs.With(commit)
	}
	return runs
}
