package scheduler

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
)

// searchTime bounds one history request, which has no index to go by.
const searchTime = time.Second

var errEnough = errors.New("enough has been read")

// historySearch reads the journal's finished firings that match a query.
type historySearch struct {
	journal     Journal
	id          string
	span        span
	first, last uint64 // the commits there are to read
	oldest      int64  // history ends here, whether or not it has been trimmed yet
	meanCommit  int64
	amended     []stretch
}

// historyLine is a finished firing, and where it is written.
type historyLine struct {
	finished
	at      location
	written int64
}

func (s *Scheduler) newSearch(ctx context.Context, id string, due span) (*historySearch, error) {
	search, err := read(ctx, s, func(l *leader) (*historySearch, error) {
		return &historySearch{
			journal: s.cfg.Journal, id: id, span: due, last: l.applied, oldest: l.now - s.cfg.KeepFired.Milliseconds(), meanCommit: l.ledger.meanCommit(),
			amended: l.settings.Amended,
		}, nil
	})
	if err != nil {
		return nil, err
	}
	if search.first, _, err = s.cfg.Journal.Bounds(ctx); err != nil {
		return nil, cannotRead(err)
	}
	return search, nil
}

// start is the first commit that can hold a match: no firing ends before it is
// due. Commits are in order of time, but for steps of the clock.
func (h *historySearch) start(ctx context.Context) uint64 {
	low, high := h.first, h.last
	for since := max(h.span.from, h.oldest) - clockStep; low+64 < high; {
		middle := low + (high-low)/2
		err := h.journal.Scan(ctx, middle, middle, func(seq uint64, body []byte) error {
			p, err := readPreamble(seq, body)
			if p.time < since {
				low = middle
			} else {
				high = middle
			}
			return err
		})
		if err != nil {
			break
		}
	}
	return low
}

// scan gives visit the matches of each commit in turn.
func (h *historySearch) scan(ctx context.Context, from, through uint64, visit func(seq uint64, lines []historyLine) error) error {
	return h.journal.Scan(ctx, from, through, func(seq uint64, body []byte) error {
		p, err := readPreamble(seq, body)
		var lines []historyLine
		if err == nil && p.time > h.oldest {
			err = eachCommand(seq, body, preambleSize, func(op op, content []byte, at location) error {
				if op != opFinished || !bytes.Contains(content, []byte(h.id)) {
					return nil
				}
				line := historyLine{at: at, written: p.time}
				err := line.decode(content)
				// A firing whose payload has been trimmed has left history with it.
				if line.record.commit >= h.first && (h.id == "" || h.id == line.jobID) && h.span.covers(line.due, line.target) {
					lines = append(lines, line)
				}
				return err
			})
		}
		if err != nil {
			return err
		}
		return visit(seq, lines)
	})
}

// amendments reads those that may concern the lines written from a commit up to a time, by line.
func (h *historySearch) amendments(ctx context.Context, from uint64, written int64) (map[location]amendment, error) {
	found := map[location]amendment{}
	for _, commits := range h.amended {
		err := h.journal.Scan(ctx, max(uint64(commits.From), from), min(uint64(commits.Through), h.last), func(seq uint64, body []byte) error {
			if p, err := readPreamble(seq, body); err != nil || p.time-mostReplyTime-receiptPageTime > written {
				return cmp.Or(err, errEnough)
			}
			return eachCommand(seq, body, preambleSize, func(op op, content []byte, _ location) error {
				if r := (reader{data: content}); op == opAmend {
					a := r.amendment()
					found[a.line] = a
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
	late, err := h.amendments(ctx, min(first.at.commit, last.at.commit), max(first.written, last.written))
	return amended(lines, late), err
}

func amended(lines []historyLine, late map[location]amendment) []historyLine {
	for i := range lines {
		if _, replied := late[lines[i].at]; replied {
			lines[i].confirmed = true
		}
	}
	return slices.DeleteFunc(lines, func(line historyLine) bool { return late[line.at].reopened })
}

// History returns one page of finished firings.
func (s *Scheduler) History(ctx context.Context, q payload.HistoryQuery) (payload.HistoryPage, error) {
	if err := q.Validate(); err != nil {
		return payload.HistoryPage{}, err
	}
	// The cursor is the last place that has been dealt with.
	var cursor location
	if q.NewestFirst {
		cursor = location{commit: math.MaxUint64}
	}
	if q.Cursor != "" {
		if _, err := fmt.Sscanf(q.Cursor, "%x.%x", &cursor.commit, &cursor.offset); err != nil {
			return payload.HistoryPage{}, badCursor(q.Cursor)
		}
	}
	search, err := s.newSearch(ctx, q.ID, spanOf(q.From, q.To, q.Target, ""))
	if err != nil {
		return payload.HistoryPage{}, err
	}
	find := search.forwards
	if q.NewestFirst {
		find = search.backwards
	}
	lines, reached, err := find(ctx, cursor, q.Limit, time.Now().Add(searchTime))
	if err != nil && !errors.Is(err, errEnough) {
		return payload.HistoryPage{}, cannotRead(err)
	}
	if len(lines) > q.Limit {
		lines, reached, err = lines[:q.Limit], lines[q.Limit-1].at, errEnough
	}
	lines, amendErr := search.amend(ctx, lines)
	if amendErr != nil {
		return payload.HistoryPage{}, cannotRead(amendErr)
	}
	page := payload.HistoryPage{Firings: []payload.Firing{}}
	for _, line := range lines {
		page.Firings = append(page.Firings, payload.Firing{
			ID: line.jobID, Firing: line.id(s.cfg.Name), Target: payload.RedactTarget(line.target), Run: line.run, Due: payload.UnixMilli(line.due),
			Sent: optionalTime(line.sent), Attempts: line.attempts, Outcome: line.outcome, Confirmed: line.confirmed, Error: line.lastError,
		})
	}
	n := fitting(page.Firings, s.maxMessage())
	if page.Firings = page.Firings[:n]; n < len(lines) {
		reached, err = lines[n-1].at, errEnough
	}
	if err != nil {
		page.Cursor = fmt.Sprintf("%x.%x", reached.commit, reached.offset)
	}
	return page, nil
}

func compareLocations(a, b location) int {
	return cmp.Or(cmp.Compare(a.commit, b.commit), cmp.Compare(a.offset, b.offset))
}

// forwards finds matches after a place. It returns errEnough if it stops short, and how far it got.
func (h *historySearch) forwards(ctx context.Context, after location, limit int, deadline time.Time) (found []historyLine, reached location, err error) {
	err = h.scan(ctx, max(after.commit, h.start(ctx)), h.last, func(seq uint64, lines []historyLine) error {
		found = append(found, slices.DeleteFunc(lines, func(l historyLine) bool { return compareLocations(l.at, after) <= 0 })...)
		if reached = (location{commit: seq + 1}); len(found) > limit || time.Now().After(deadline) {
			return errEnough
		}
		return nil
	})
	return found, reached, err
}

// backwards is forwards from the other end. It reads a stretch of commits at a time.
func (h *historySearch) backwards(ctx context.Context, before location, limit int, deadline time.Time) (found []historyLine, reached location, err error) {
	start := h.start(ctx)
	for end, stride := min(before.commit, h.last), uint64(4); end >= start; stride = min(2*stride, 256) {
		from := end + 1 - min(stride, end+1-start)
		var stretch []historyLine
		err := h.scan(ctx, from, end, func(_ uint64, lines []historyLine) error {
			stretch = append(stretch, slices.DeleteFunc(lines, func(l historyLine) bool { return compareLocations(l.at, before) >= 0 })...)
			stretch = stretch[max(len(stretch)-limit-1, 0):]
			return nil
		})
		if err != nil {
			return nil, reached, err
		}
		slices.Reverse(stretch)
		if found, end = append(found, stretch...), from-1; end >= start && (len(found) > limit || time.Now().After(deadline)) {
			return found, location{commit: from}, errEnough
		}
	}
	return found, reached, nil
}
