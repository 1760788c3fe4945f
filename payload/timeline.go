package payload

import (
	"cmp"
	"strings"
)

// TimelineQuery asks how many jobs come due in each of Count spans of Step, or in the spans between some Edges.
type TimelineQuery struct {
	From  Time     `json:"from,omitzero"`   // zero means now
	Step  Duration `json:"step,omitempty"`  // zero means a minute
	Count int      `json:"count,omitempty"` // zero means 60; at most MaxPage
	Edges []Time   `json:"edges,omitempty"` // in place of those three, for spans of unequal length such as calendar days

	// These narrow it as they do a list.
	Target string `json:"target,omitempty"`
	State  State  `json:"state,omitempty"`
	Tag    string `json:"tag,omitempty"`
	Search string `json:"search,omitempty"`

	Forecast bool `json:"forecast,omitempty"` // also count the ticks that follow each recurring job's next
}

// Validate checks and tidies the query.
func (q *TimelineQuery) Validate() error {
	switch {
	case q.Count < 0 || q.Count > MaxPage:
		return Invalid(FieldCount, "%d is out of range: give 1 to %d", q.Count, MaxPage)
	case len(q.Edges) == 0:
	case !q.From.IsZero() || q.Step != 0 || q.Count != 0:
		return Invalid("edges", "take the place of from, step and count: leave those out")
	case len(q.Edges) < 2 || len(q.Edges) > MaxPage+1:
		return Invalid("edges", "are %d: give 2 to %d", len(q.Edges), MaxPage+1)
	}
	for i, edge := range q.Edges {
		if edge.IsZero() || i > 0 && !edge.After(q.Edges[i-1].Time) {
			return Invalid("edges", "are not times in rising order: sort them, and give each once")
		}
	}
	q.Search = strings.TrimSpace(q.Search)
	return cmp.Or(q.State.tidy(), tidyTag(&q.Tag), checkFilter(Time{}, Time{}, &q.Target))
}

// Timeline counts jobs by their next due time. Span n starts at From + n × Step, or at edge n.
type Timeline struct {
	From   Time     `json:"from"`
	Step   Duration `json:"step"` // zero with edges
	Counts []int    `json:"counts"`
	Before int      `json:"before"` // due before the first span; not counted under a filter
	After  int      `json:"after"`  // due after the last; likewise
	// Later is the forecast: the ticks in each span that follow a job's next, if every firing is on time.
	Later []int `json:"later,omitempty"`

	// A filter or a forecast has to look at each job, and gives up after a while.
	// Counts, or Later, may then be too low from this time on.
	CountedUntil  Time `json:"counted_until,omitzero"`
	ForecastUntil Time `json:"forecast_until,omitzero"`
}
