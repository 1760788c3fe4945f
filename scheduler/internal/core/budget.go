package core

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

var errStoreFull = payload.Errorf(payload.CodeFull,
	"the NATS store or its disk is nearly full: remove jobs, let some fire, or give JetStream more storage")

// budget says what the tenant's budgets and the store have room for.
type budget struct {
	*step
	jobs         *index.Index
	log          *committer
	checkpointer *checkpointer
}

// free is what the store will have left once the queued commits are written.
func (b *budget) free() int64 { return b.Room.Free - b.log.queuedBytes() }

// check refuses to grow by so many jobs and live bytes, or to write so much.
func (b *budget) check(jobs int, growth, written int64) error {
	// The code is not full, which would tell a caller, and the intake, that waiting helps.
	if growth > b.MaxBytes {
		return payload.Errorf(payload.CodeTooLarge, "%d bytes are more than the tenant's whole budget of %d: send less, or raise --max-bytes", growth, b.MaxBytes)
	}
	if have := b.jobs.Count[index.Jobs] + b.jobs.Count[index.Dead]; jobs > 0 && have+jobs > b.MaxJobs {
		return payload.Errorf(payload.CodeFull, "the tenant holds %d jobs and dead firings, and may hold %d: remove some, or raise --max-jobs", have, b.MaxJobs)
	}
	if have := b.jobs.BudgetBytes(); growth > 0 && have+growth > b.MaxBytes {
		return payload.Errorf(payload.CodeFull, "the tenant's jobs take %d bytes, and %d more would pass its budget of %d: remove some, or raise --max-bytes", have, growth, b.MaxBytes)
	}
	if b.Room.Headroom > 0 && b.free()-written < b.Room.Headroom {
		return errStoreFull
	}
	return b.checkpointer.refusal()
}

// checkForEach refuses to write a command for each job of a selection if that
// could fill the store, which would then take no removal either.
func (b *budget) checkForEach(sel payload.Selection) error {
	if b.Room.Headroom == 0 || sel.ID != "" || sel.Firing != "" || sel.Tag != "" && b.free() > b.Room.Headroom {
		return nil
	}
	const largeCommand = payload.MaxIDBytes + 128
	span := record.SpanOfSelection(sel)
	jobs := b.jobs.Counter(index.KindsFor(span.State)[0], nil).Between(span.From, index.SpanEnd(span).Time)
	if need := int64(jobs) * min(b.meanRecord(), largeCommand); jobs > 0 && need > b.free()-b.Room.Headroom/4 {
		return payload.Errorf(payload.CodeFull,
			"the NATS store has no room to record a change to up to %d jobs: select a shorter range, or remove jobs without naming a state", jobs)
	}
	return nil
}

func (b *budget) meanRecord() int64 { return b.jobs.LiveBytes/int64(max(b.jobs.Len(), 1)) + 64 }

// allowsDead reports whether a job's firing can become a dead record. If not, it goes on being
// retried. Those of recurring jobs leave half of the budgets, or one failing job could shut out all adds.
func (b *budget) allowsDead(h index.Handle) bool {
	e := b.jobs.At(h)
	size := int64(e.Record.Size)
	switch {
	case e.Is(record.FlagAlone):
		return true
	case int(size)+record.StateMargin > b.MaxCommit:
		return false
	case !b.jobs.RulesOf(h).Recurs():
		return true
	}
	size += int64(len(b.jobs.StateOf(h).LastError)) + 256
	return b.jobs.DeadBytes+size <= b.MaxBytes/2 && b.jobs.Count[index.Dead] <= b.MaxJobs/2 && b.check(1, size, size) == nil
}

// allowsKept reports whether there is room for kept firings, and so many bytes more, that nothing else needs.
func (b *budget) allowsKept(more int64) bool {
	return b.jobs.LiveBytes+more <= b.MaxBytes && b.jobs.Len() <= b.MaxJobs && !b.Room.Short()
}
