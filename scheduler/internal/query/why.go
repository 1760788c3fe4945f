package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// storyCommits is how many of a job's commits are read. A firing takes one or two.
const storyCommits = 3 * payload.MaxStory

// Why says what a job waits for or why it is gone, and tells its story.
func (r *Reader) Why(ctx context.Context, ref payload.Ref) (payload.Why, error) {
	if err := ref.Validate(); err != nil {
		return payload.Why{}, err
	}
	if ref.Firing != "" {
		found := &core.Find{Ref: ref}
		if err := r.Read(ctx, found); err != nil {
			return payload.Why{}, err
		}
		ref.ID = found.Reply.ID
	}
	now := &core.Explain{ID: ref.ID}
	if err := r.Read(ctx, now); err != nil {
		return payload.Why{}, err
	}
	stories, at, err := r.stories(ctx, []string{ref.ID}, true)
	if err != nil {
		return payload.Why{}, err
	}
	why, s := now.Reply, stories[0]
	why.ID, why.Story = ref.ID, s.told[max(len(s.told)-payload.MaxStory, 0):]
	why.Story, why.Longer = append([]payload.Happening{}, why.Story...), s.cut || len(why.Story) < len(s.told)
	if why.Reason != "" {
		return why, nil
	}
	last, ok := s.end(at.Now - r.KeepFired.Milliseconds())
	if !ok {
		return payload.Why{}, payload.Errorf(payload.CodeNotFound, "no job has the id %s, and history has none that had it: check the id and the tenant", payload.Quote(ref.ID))
	}
	why.Reason, why.Summary = payload.ReasonDone, fmt.Sprintf("It has ended. At %s: %s", last.Time, last.Text)
	if last.Kind == payload.HappenedRemoved {
		why.Reason, why.Summary = payload.ReasonRemoved, fmt.Sprintf("It was removed at %s.", last.Time)
	}
	return why, nil
}

// CheckOnce looks in history for the ids of the drafts that are to be added only once.
func (r *Reader) CheckOnce(ctx context.Context, drafts []draft.Draft) error {
	var ids []string
	var asked []*draft.Draft
	for i := range drafts {
		if d := &drafts[i]; d.IfExists == payload.IfExistsOnce {
			ids, asked = append(ids, d.ID), append(asked, d)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	stories, at, err := r.stories(ctx, ids, false)
	for i, s := range stories {
		// One that is pending now is a duplicate even if it ends before the add is judged. A rejected submission was never a job.
		last, ended := s.end(at.Now - r.KeepFired.Milliseconds())
		asked[i].Seen, asked[i].Checked = s.alive || ended && last.Kind != payload.HappenedRejected, at.LastCommit
	}
	return err
}

// StartsOfEnded gives the declared start of each job that history shows to have ended and not been removed, and otherwise zero.
func (r *Reader) StartsOfEnded(ctx context.Context, ids []string) ([]record.Start, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	stories, _, err := r.stories(ctx, ids, false)
	starts := make([]record.Start, len(stories))
	for i, s := range stories {
		if last, told := s.end(0); told && !s.alive && last.Kind != payload.HappenedRemoved {
			starts[i] = s.start
		}
	}
	return starts, err
}

// stories reads the commits that concern some jobs, each once.
func (r *Reader) stories(ctx context.Context, ids []string, amended bool) (all []*story, at *core.Position, err error) {
	at = new(core.Position)
	if err := r.Read(ctx, at); err != nil {
		return nil, at, err
	}
	first, _, err := r.Journal.Bounds(ctx)
	if err != nil {
		return nil, at, core.CannotRead(err)
	}
	topics, byID := []index.Topic{index.SpanTopic}, map[string]*story{}
	for _, id := range ids {
		if byID[id] == nil {
			byID[id] = &story{tenant: r.Tenant, alone: map[string]record.State{}}
		}
		topics, all = append(topics, index.JobTopic([]byte(id))), append(all, byID[id])
	}
	marked, err := r.marked(ctx, at, first, topics...)
	var commits []uint64
	for i, s := range all {
		own := marked[topics[i+1]]
		s.cut, commits = len(own) > storyCommits, append(commits, own[max(len(own)-storyCommits, 0):]...)
	}
	if len(commits) > 0 {
		since, _ := slices.BinarySearch(marked[index.SpanTopic], slices.Min(commits))
		commits = append(commits, marked[index.SpanTopic][since:]...)
		slices.Sort(commits)
	}
	for _, run := range runsOf(commits) {
		err = cmp.Or(err, r.Journal.Scan(ctx, run[0], run[1], func(seq uint64, body []byte) error { return tell(byID, seq, body) }))
	}
	if err == nil && amended && len(commits) > 0 {
		search := &historySearch{journal: r.Journal, last: at.LastCommit, amended: at.Amended}
		err = all[0].amend(ctx, search)
	}
	if err != nil {
		return nil, at, core.CannotRead(err)
	}
	return all, at, nil
}

func tell(stories map[string]*story, seq uint64, body []byte) error {
	p, err := record.ReadPreamble(seq, body)
	if err != nil {
		return err
	}
	return record.EachCommand(seq, body, record.PreambleSize, func(op record.Op, content []byte, at record.Location) error {
		if reader := record.NewReader(content); op == record.OpDropSpan {
			span := reader.Span()
			span.Stored = true
			for _, s := range stories {
				s.dropSpan(span, p.Time)
			}
		} else if id, _ := record.Subjects(op, content); stories[string(id)] != nil {
			return stories[string(id)].take(op, content, at, p.Time)
		}
		return nil
	})
}
