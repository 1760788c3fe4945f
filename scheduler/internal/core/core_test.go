package core

import (
	"errors"
	"math"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/replica"
	"github.com/natsched/natsched/scheduler/internal/sim/memjournal"
	"github.com/natsched/natsched/scheduler/internal/spool"
)

// rig steps a Core by hand. Its clock moves only when a test moves it.
type rig struct {
	t       *testing.T
	core    *Core
	env     Env
	journal memjournal.Journal
	sources Sources

	holdsWrites bool
	held        *Commit
	sent        []string
}

func (*rig) RouteOf(string) delivery.Route { return delivery.Route{} }
func (*rig) Captures(string) bool          { return false }
func (*rig) HasStream(string) bool         { return false }

func newRig(t *testing.T, limits CompactionLimits) *rig {
	r, start := &rig{t: t}, time.Unix(1e9, 0)
	r.env = Env{Wall: start, Steady: start, Leased: true, Room: Room{Free: math.MaxInt64}, MaxCommit: 1 << 20, MaxMessage: 1 << 20, Routes: r}
	r.sources = Sources{Journal: &r.journal, Records: &spool.Spool{Journal: &r.journal}, Drafts: &draft.Maker{
		Limits: func() (int, int) { return 1 << 20, 1 << 20 }, Admit: func(*payload.Spec) (bool, error) { return false, nil },
	}}
	follower := replica.New(replica.Config{Journal: &r.journal, Now: func() time.Time { return start }})
	Check(follower.CatchUp(t.Context(), true))
	first := TakeOver(follower.Index(), 1, &r.env)
	Check(r.journal.Append(t.Context(), first.Seq, first.Body))
	cfg := Config{Tenant: "test", MaxBytes: 1 << 20, MaxJobs: 100, CacheBytes: 1 << 20, JobsPerCache: 1 << 20, Compaction: limits, Lookahead: DefaultLookahead}
	r.core = Must(New(cfg, follower.Index(), first))
	return r
}

func (r *rig) adding(specs ...payload.Spec) *AddEach {
	return &AddEach{Drafts: Each(specs, func(spec payload.Spec) draft.Draft {
		spec.Target = "work"
		return Must(r.sources.Drafts.Declare(&spec, r.env.Wall))
	})}
}

// run lets time pass, and then carries out effects until there are none. Firings never end.
func (r *rig) run(d time.Duration, inputs ...Input) {
	r.env.Wall, r.env.Steady = r.env.Wall.Add(d), r.env.Steady.Add(d)
	for busy := true; busy; {
		e := r.core.Step(r.env, inputs)
		Check(e.Err)
		if inputs = nil; e.Write != nil && r.holdsWrites {
			r.held = e.Write
		} else if e.Write != nil {
			Check(r.journal.Append(r.t.Context(), e.Write.Seq, e.Write.Body))
			inputs = append(inputs, Written{})
		}
		for _, commit := range e.Announce {
			inputs = append(inputs, Announced{commit})
		}
		for _, read := range e.Reads {
			inputs = append(inputs, Must(read.Perform(r.t.Context(), r.sources)))
		}
		r.sent = append(r.sent, Each(e.Send.Publish, func(p delivery.Publication) string { return p.Firing.JobID })...)
		busy = len(inputs) > 0 || e.Sleep == 0
	}
}

func TestJobKeepsItsTurnWhileItsCopyIsBeingWritten(t *testing.T) {
	r := newRig(t, CompactionLimits{SlackBytes: 1 << 20, SlackCommits: 1000, SegmentBytes: 1})
	r.run(0, r.adding(payload.Spec{ID: "first", Delay: time.Second}))
	r.run(0, r.adding(payload.Spec{ID: "second", Delay: time.Second}))

	// A segment is one commit, so the first job is copied and the second is not.
	r.holdsWrites = true
	r.core.compactor.passEnd = 2
	for i := 0; r.held == nil || !holdsCopy(r.held); i++ {
		if i == 5 {
			t.Fatal("compaction copied nothing")
		}
		var written []Input
		if r.held != nil {
			Check(r.journal.Append(t.Context(), r.held.Seq, r.held.Body))
			r.held, written = nil, []Input{Written{}}
		}
		r.run(lazyCommit, written...)
	}
	r.run(time.Second)
	Equal(t, "sent", r.sent, []string{"first", "second"})
}

func holdsCopy(commit *Commit) (found bool) {
	Check(record.EachCommand(commit.Seq, commit.Body, record.PreambleSize, func(op record.Op, _ []byte, _ record.Location) error {
		found = found || op == record.OpCopy
		return nil
	}))
	return found
}

func TestCommandThatTheIndexRefusesEndsTheTerm(t *testing.T) {
	r := newRig(t, DefaultCompaction)
	add := r.adding(payload.Spec{ID: "sound", Immediate: true}, payload.Spec{ID: "unsound", Immediate: true})
	add.Drafts[1].Job.State.Flags |= record.FlagDead
	for _, inputs := range [][]Input{{add}, nil} {
		e := r.core.Step(r.env, inputs)
		Equal(t, "the term ends", e.Err != nil, true)
		Equal(t, "the journal is taken for damaged", record.IsUnreadable(e.Err), false)
		Equal(t, "the write", e.Write, nil)
	}
	unanswered, indexIsDurable := r.core.Close()
	Equal(t, "unanswered", unanswered, []Request{add})
	Equal(t, "the outcome is unknown", errors.Is(add.Err, payload.ErrOutcomeUnknown), true)
	Equal(t, "the index is fit to follow", indexIsDurable, false)
}
