package query

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// searchTime bounds one history request, which has no index to go by.
const searchTime = time.Second

var errEnough = errors.New("enough has been read")

// historySearch reads the journal's finished firings that match a query.
type historySearch struct {
	journal     record.Log
	steady      func() time.Time
	id          string
	outcome     payload.Outcome
	span        record.Span
	first, last uint64 // These commits are there to read.
	oldest      int64  // History ends here, whether or not it has been trimmed yet.
	meanCommit  int64
	amended     []record.Stretch
	runs        record.Runs // Only these commits can hold a match.
}

// historyLine is a finished firing, and where it is written.
type historyLine struct {
	record.Finished
	at      record.Location
	written int64
}

func (r *Reader) newSearch(ctx context.Context, id string, due record.Span) (*historySearch, error) {
	var at core.Position
	err := r.Read(ctx, &at)
	if err != nil {
		return nil, err
	}
	search := &historySearch{
		journal: r.Journal, steady: r.Steady, id: id, span: due, last: at.LastCommit, oldest: at.Now - r.KeepFired.Milliseconds(), meanCommit: at.MeanCommit, amended: at.Amended,
	}
	if search.first, _, err = r.Journal.Bounds(ctx); err != nil {
		return nil, core.CannotRead(err)
	}
	if search.runs = (record.Runs{{search.first, at.LastLine}}); id != "" || due.Tag != "" {
		topic := index.TagTopic(due.Tag)
		if id != "" {
			topic = index.JobTopic([]byte(id))
		}
		marked, err := r.marked(ctx, &at, search.first, topic)
		if err != nil {
			return nil, core.CannotRead(err)
		}
		search.runs = runsOf(marked[topic])
	}
	return search, nil
}

// start is the first commit that can hold a match: no firing ends before it is
// due. Commits are in order of time, but for steps of the clock.
func (h *historySearch) start(ctx context.Context) uint64 {
	low, high := h.first, h.last
	if len(h.runs) == 0 || (h.id != "" || h.span.Tag != "") && h.runs[0][1] < h.runs[0][0]+64 && len(h.runs) < 64 {
		return low // The search would read more than it could save.
	}
	for since := max(h.span.From, h.oldest) - timing.ClockStep; low+64 < high; {
		middle := low + (high-low)/2
		if p, err := record.PreambleAt(ctx, h.journal, middle); err != nil {
			break
		} else if p.Time < since {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// scan gives visit the matches of each commit in turn.
func (h *historySearch) scan(ctx context.Context, from, through uint64, visit func(seq uint64, lines []historyLine) error) error {
	read := func(seq uint64, body []byte) error {
		p, err := record.ReadPreamble(seq, body)
		var lines []historyLine
		if err == nil && p.Time > h.oldest {
			err = record.EachCommand(seq, body, record.PreambleSize, func(op record.Op, content []byte, at record.Location) error {
				if op != record.OpFinished || !bytes.Contains(content, []byte(h.id)) {
					return nil
				}
				line := historyLine{at: at, written: p.Time}
				err := line.Decode(content)
				// A firing whose payload has been trimmed has left history with it.
				if line.Record.Commit >= h.first && (h.id == "" || h.id == line.JobID) && h.span.Covers(line.Due, line.Target, line.Tags) &&
					cmp.Or(h.outcome, line.Outcome) == line.Outcome {
					lines = append(lines, line)
				}
				return err
			})
		}
		if err != nil {
			return err
		}
		return visit(seq, lines)
	}
	for _, run := range h.runs {
		if first, last := max(from, run[0]), min(through, run[1]); first <= last {
			if err := h.journal.Scan(ctx, first, last, read); err != nil {
				return err
			}
		}
	}
	return nil
}

// amendments reads those that may concern the lines written from a commit up to a time, by line.
func (h *historySearch) amendments(ctx context.Context, from uint64, written int64) (map[record.Location]record.Amendment, error) {
	found := map[record.Location]record.Amendment{}
	for _, commits := range h.amended {
		err := h.journal.Scan(ctx, max(uint64(commits.From), from), min(uint64(commits.Through), h.last), func(seq uint64, body []byte) error {
			if p, err := record.ReadPreamble(seq, body); err != nil || p.Time-core.MostReplyDelay > written {
				return cmp.Or(err, errEnough)
			}
			return record.EachCommand(seq, body, record.PreambleSize, func(op record.Op, content []byte, _ record.Location) error {
				if r := record.NewReader(content); op == record.OpAmend {
					a := r.Amendment()
					found[a.Line] = a
				}
				return nil
			})
		})
		if errors.Is(err, errEnough) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// amend applies late replies to lines. A firing that one opened again has not finished there.
func (h *historySearch) amend(ctx context.Context, lines []historyLine) ([]historyLine, error) {
	if len(lines) == 0 {
		return nil, nil
	}
	first, last := &lines[0], &lines[len(lines)-1]
	late, err := h.amendments(ctx, min(first.at.Commit, last.at.Commit), max(first.written, last.written))
	return amended(lines, late), err
}

func amended(lines []historyLine, late map[record.Location]record.Amendment) []historyLine {
	for i := range lines {
		if _, replied := late[lines[i].at]; replied {
			lines[i].Confirmed = true
		}
	}
	return slices.DeleteFunc(lines, func(line historyLine) bool { return late[line.at].Reopened })
}

// History returns one page of finished firings.
func (r *Reader) History(ctx context.Context, q payload.HistoryQuery) (payload.HistoryPage, error) {
	if err := q.Validate(); err != nil {
		return payload.HistoryPage{}, err
	}
	// The cursor is the last place that has been dealt with.
	var cursor record.Location
	if q.NewestFirst {
		cursor = record.Location{Commit: math.MaxUint64}
	}
	if q.Cursor != "" {
		if _, err := fmt.Sscanf(q.Cursor, "%x.%x", &cursor.Commit, &cursor.Offset); err != nil {
			return payload.HistoryPage{}, badCursor(q.Cursor)
		}
	}
	search, err := r.newSearch(ctx, q.ID, record.SpanOf(q.From, q.To, q.Target, q.Tag, ""))
	if err != nil {
		return payload.HistoryPage{}, err
	}
	search.outcome = q.Outcome
	find := search.forwards
	if q.NewestFirst {
		find = search.backwards
	}
	lines, reached, err := find(ctx, cursor, q.Limit, r.Steady().Add(searchTime))
	if err != nil && !errors.Is(err, errEnough) {
		return payload.HistoryPage{}, core.CannotRead(err)
	}
	if len(lines) > q.Limit {
		lines, reached, err = lines[:q.Limit], lines[q.Limit-1].at, errEnough
	}
	lines, amendErr := search.amend(ctx, lines)
	if amendErr != nil {
		return payload.HistoryPage{}, core.CannotRead(amendErr)
	}
	page := payload.HistoryPage{Firings: []payload.Firing{}}
	for _, line := range lines {
		page.Firings = append(page.Firings, payload.Firing{
			ID: line.JobID, Firing: line.ID(r.Tenant), Target: payload.RedactTarget(line.Target), Run: line.Run, Due: payload.UnixMilli(line.Due),
			Sent: record.OptionalTime(line.Sent), Attempts: line.Attempts, Outcome: line.Outcome, Confirmed: line.Confirmed, Error: line.LastError,
		})
	}
	n := len(fitting(page.Firings, r.MaxMessage()))
	if page.Firings = page.Firings[:n]; n < len(lines) {
		reached, err = lines[n-1].at, errEnough
	}
	if err != nil {
		page.Cursor = fmt.Sprintf("%x.%x", reached.Commit, reached.Offset)
	}
	return page, nil
}

// forwards finds matches after a place. It returns errEnough if it stops short, and how far it got.
func (h *historySearch) forwards(ctx context.Context, after record.Location, limit int, deadline time.Time) (found []historyLine, reached record.Location, err error) {
	err = h.scan(ctx, max(after.Commit, h.start(ctx)), h.last, func(seq uint64, lines []historyLine) error {
		found = append(found, slices.DeleteFunc(lines, func(l historyLine) bool { return l.at.Compare(after) <= 0 })...)
		if reached = (record.Location{Commit: seq + 1}); len(found) > limit || h.steady().After(deadline) {
			return errEnough
		}
		return nil
	})
	return found, reached, err
}

// backwards is forwards from the other end. It reads a stretch of commits at a time.
func (h *historySearch) backwards(ctx context.Context, before record.Location, limit int, deadline time.Time) (found []historyLine, reached record.Location, err error) {
	start := h.start(ctx)
	for end, stride := min(before.Commit, h.last), uint64(4); end >= start; stride = min(2*stride, 256) {
		from := end + 1 - min(stride, end+1-start)
		var stretch []historyLine
		err := h.scan(ctx, from, end, func(_ uint64, lines []historyLine) error {
			stretch = append(stretch, slices.DeleteFunc(lines, func(l historyLine) bool { return l.at.Compare(before) >= 0 })...)
			stretch = stretch[max(len(stretch)-limit-1, 0):]
			return nil
		})
		if err != nil {
			return nil, reached, err
		}
		slices.Reverse(stretch)
		if found, end = append(found, stretch...), from-1; end >= start && (len(found) > limit || h.steady().After(deadline)) {
			return found, record.Location{Commit: from}, errEnough
		}
	}
	return found, reached, nil
}
