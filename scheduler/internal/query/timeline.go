package query

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// glanceTime is how long a quick list, a filtered timeline or a forecast goes on looking at jobs.
const glanceTime = 400 * time.Millisecond

// Timeline counts the jobs that come due in each of a row of spans.
func (r *Reader) Timeline(ctx context.Context, q payload.TimelineQuery, now time.Time) (t payload.Timeline, err error) {
	if err := q.Validate(); err != nil {
		return t, err
	}
	edges, step := edgesOf(&q, now)
	survey := core.Survey{
		Span: record.Span{From: edges[0], To: edges[len(edges)-1] - 1, Target: q.Target, Tag: q.Tag, State: q.State}, IDs: index.NewIDFilter("", q.Search),
	}
	if q.Target != "" || q.Tag != "" || q.State != "" || q.Search != "" {
		t, err = r.countEach(ctx, survey, edges)
	} else {
		tallied := &core.Timeline{Edges: edges}
		if err := r.Read(ctx, tallied); err != nil {
			return t, err
		}
		t = tallied.Reply
	}
	t.From, t.Step = payload.UnixMilli(edges[0]), payload.Duration(step)
	if err == nil && q.Forecast {
		t.Later, t.ForecastUntil, err = r.forecast(ctx, survey, edges, now.UnixMilli())
	}
	return t, err
}

func edgesOf(q *payload.TimelineQuery, now time.Time) (edges []int64, step time.Duration) {
	for _, edge := range q.Edges {
		edges = append(edges, record.CeilUnixMilli(edge.Time))
	}
	if edges != nil {
		return edges, 0
	}
	from, millis := record.CeilUnixMilli(cmp.Or(q.From.Time, now)), max(record.CeilMillis(cmp.Or(time.Duration(q.Step), time.Minute)), 1)
	for i := range int64(cmp.Or(q.Count, 60) + 1) {
		edges = append(edges, from+i*millis)
	}
	return edges, time.Duration(millis) * time.Millisecond
}

func (r *Reader) countEach(ctx context.Context, survey core.Survey, edges []int64) (t payload.Timeline, _ error) {
	t.Counts, survey.From = make([]int, len(edges)-1), index.SpanStart(survey.Span)
	for deadline := r.Steady().Add(glanceTime); ; {
		if err := r.Read(ctx, &survey); err != nil {
			return t, err
		}
		for _, due := range survey.Dues {
			end, _ := slices.BinarySearch(edges, due+1)
			t.Counts[end-1]++
		}
		if survey.Complete {
			return t, nil
		} else if r.Steady().After(deadline) {
			t.CountedUntil = payload.UnixMilli(survey.From.Time)
			return t, nil
		}
	}
}

// forecast goes by next due time. A job's later ticks follow that, so wherever it stops, the spans before are right.
func (r *Reader) forecast(ctx context.Context, survey core.Survey, edges []int64, now int64) (later []int, until payload.Time, _ error) {
	calendars := new(core.Calendars)
	if err := r.Read(ctx, calendars); err != nil {
		return nil, until, err
	}
	deadline := r.Steady().Add(glanceTime)
	f := forecast{
		edges: edges, now: now, calendars: calendars.Compiled, rules: map[string]*timing.Rules{}, later: make([]int, len(edges)-1),
		isLate: func() bool { return r.Steady().After(deadline) },
	}
	survey.Schedules, survey.Span.From, survey.From = true, math.MinInt64, index.FirstSlot
	for !survey.Complete {
		reached := payload.UnixMilli(max(survey.From.Time, edges[0]))
		if f.isLate() {
			return f.later, reached, nil
		}
		if err := r.Read(ctx, &survey); err != nil {
			return nil, until, err
		}
		if done, err := f.add(survey.Scheduled); !done {
			return f.later, reached, err
		}
	}
	return f.later, until, nil
}

type forecast struct {
	edges     []int64
	now       int64
	calendars timing.Calendars
	isLate    func() bool

	rules map[string]*timing.Rules
	steps int
	later []int
}

// add reports whether there was time for all of the jobs.
func (f *forecast) add(jobs []core.Scheduled) (done bool, _ error) {
	alike := map[core.Scheduled]int{}
	for _, job := range jobs {
		rules, known := f.rules[job.Options]
		if !known {
			decoded, err := timing.DecodeRules([]byte(job.Options))
			if err != nil {
				return false, err
			}
			rules = decoded.With(f.calendars)
			f.rules[job.Options] = rules
		}
		if rules.Recurs() {
			alike[core.Scheduled{State: rules.Place(&job.State), Options: job.Options}]++
		}
	}
	for job, count := range alike {
		for span, firings := range f.rules[job.Options].LaterTicks(job.State, f.now, f.edges) {
			if span >= 0 {
				f.later[span] += count * int(firings)
			}
			if f.steps++; f.steps%256 == 0 && f.isLate() {
				return false, nil
			}
		}
	}
	return true, nil
}
