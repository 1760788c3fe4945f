package payload

import (
	"cmp"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"
)

// Page sizes. A larger limit gives a page of MaxPage, and a page is shorter
// where more would not fit in one NATS message.
const (
	DefaultPage = 100
	MaxPage     = 1000
)

// Paging is the part of a query that asks for one page.
type Paging struct {
	Limit  int    `json:"limit,omitempty"`  // zero means DefaultPage
	Cursor string `json:"cursor,omitempty"` // from the page before
}

// Validate checks the limit and fills it in.
func (p *Paging) Validate() error {
	if p.Limit < 0 {
		return Invalid(FieldLimit, "%d is negative: give a number from 1", p.Limit)
	}
	p.Limit = min(cmp.Or(p.Limit, DefaultPage), MaxPage)
	return nil
}

// ListQuery asks for jobs by due time. Either end of the range may be left open.
type ListQuery struct {
	From   Time   `json:"from,omitzero"`
	To     Time   `json:"to,omitzero"`
	Target string `json:"target,omitempty"` // wildcards allowed
	State  State  `json:"state,omitempty"`  // empty means all but dead firings
	Tag    string `json:"tag,omitempty"`
	Search string `json:"search,omitempty"` // text that the id must hold, in any letter case
	ID     string `json:"id,omitempty"`     // the whole id, as for a job's dead firings
	Quick  bool   `json:"quick,omitempty"`  // A filter gives up after a moment, and the page may be partial.
	Paging
}

// Validate checks and tidies the query.
func (q *ListQuery) Validate() error {
	q.Search, q.ID = strings.TrimSpace(q.Search), strings.TrimSpace(q.ID)
	return cmp.Or(q.State.tidy(), tidyTag(&q.Tag), checkFilter(q.From, q.To, &q.Target), q.Paging.Validate())
}

// JobPage answers a list.
type JobPage struct {
	Jobs   []Job  `json:"jobs"`
	Total  int    `json:"total"`            // on all pages together
	Cursor string `json:"cursor,omitempty"` // absent on the last page
	// Partial says that a quick list gave up counting. Total is then a lower bound, and a page may be short or empty.
	Partial bool `json:"partial,omitempty"`
}

// PreviewQuery asks when a schedule would fire. It needs no target.
type PreviewQuery struct {
	Spec
	After Time // exclusive, and what a delay counts from; zero means now
	Count int  // zero means 5; at most MaxPage
}

type previewRest struct {
	After Time `json:"after,omitzero"`
	Count int  `json:"count,omitempty"`
}

// MarshalJSON writes one flat object.
func (q PreviewQuery) MarshalJSON() ([]byte, error) {
	return encodeWithSpec(&q.Spec, previewRest{q.After, q.Count})
}

// UnmarshalJSON refuses unknown fields, and reads "after" in the query's zone.
func (q *PreviewQuery) UnmarshalJSON(data []byte) error {
	var rest struct {
		After json.RawMessage `json:"after"`
		Count int             `json:"count"`
	}
	if err := decodeWithSpec(data, &q.Spec, &rest, Decode); err != nil {
		return err
	}
	q.Count = rest.Count
	after := scalarText(rest.After)
	if after == "" {
		return nil
	}
	zone, err := q.namedZone()
	if err != nil {
		return err
	}
	if q.After.Time, err = ParseTime(after, zone); err != nil {
		return Invalid("after", "%s %v", Quote(after), err)
	}
	return nil
}

// OutlookTicks is how many due times a [Why], and the dry run of an [Update], give at most.
const OutlookTicks = 6

// Preview answers a preview: fewer times than asked for where the schedule ends.
type Preview struct {
	Next        []Time  `json:"next"`
	Dialect     Dialect `json:"dialect,omitempty"`
	Description string  `json:"description"`       // the schedule in a plain sentence
	Warning     string  `json:"warning,omitempty"` // that the calendar does not know the holidays of these times
}

// HistoryQuery asks for finished firings, in the order in which they finished.
type HistoryQuery struct {
	ID          string  `json:"id,omitempty"`
	From        Time    `json:"from,omitzero"` // on due time
	To          Time    `json:"to,omitzero"`
	Target      string  `json:"target,omitempty"`
	Tag         string  `json:"tag,omitempty"`
	Outcome     Outcome `json:"outcome,omitempty"`
	NewestFirst bool    `json:"newest_first,omitempty"`
	Paging
}

// Validate checks and tidies the query.
func (q *HistoryQuery) Validate() error {
	q.ID = strings.TrimSpace(q.ID)
	q.Outcome = Outcome(strings.ToLower(strings.TrimSpace(string(q.Outcome))))
	if known := []Outcome{OutcomeDelivered, OutcomeReplayed, OutcomeSkipped, OutcomeDead}; q.Outcome != "" && !slices.Contains(known, q.Outcome) {
		return Invalid("outcome", "%s is not known: use one of %q", Quote(string(q.Outcome)), known)
	}
	return cmp.Or(tidyTag(&q.Tag), checkFilter(q.From, q.To, &q.Target), q.Paging.Validate())
}

// Outcome is how a firing ended.
type Outcome string

// A replayed firing is one delivered again on request.
const (
	OutcomeDelivered Outcome = "delivered"
	OutcomeReplayed  Outcome = "replayed"
	OutcomeSkipped   Outcome = "skipped"
	OutcomeDead      Outcome = "dead"
)

// Firing is one line of history.
type Firing struct {
	ID       string  `json:"id"`     // the job's
	Firing   string  `json:"firing"` // its Nats-Msg-Id
	Target   string  `json:"target"`
	Run      int64   `json:"run"`
	Due      Time    `json:"due"`
	Sent     Time    `json:"sent,omitzero"` // of the last attempt
	Attempts int     `json:"attempts"`
	Outcome  Outcome `json:"outcome"`
	// Confirmed is false for a delivered firing that went out to silence, which a plain subscriber may have dropped.
	Confirmed bool   `json:"confirmed"`
	Error     string `json:"error,omitempty"`
}

// HistoryPage answers a history query. A search that takes long returns a
// short or empty page with a cursor to go on from.
type HistoryPage struct {
	Firings []Firing `json:"firings"`
	Cursor  string   `json:"cursor,omitempty"`
}

// ReplayQuery asks to send again the delivered firings that were due in a range.
type ReplayQuery struct {
	From        Time   `json:"from,omitzero"`
	To          Time   `json:"to,omitzero"`
	ID          string `json:"id,omitempty"`
	Target      string `json:"target,omitempty"`
	Tag         string `json:"tag,omitempty"`
	AtMost      *int   `json:"at_most,omitempty"`     // as in a Selection
	Unconfirmed bool   `json:"unconfirmed,omitempty"` // only those that nobody has confirmed
	DryRun      bool   `json:"dry_run,omitempty"`
}

// Validate checks and tidies the query.
func (q *ReplayQuery) Validate() error {
	if q.From.IsZero() || q.To.IsZero() {
		return errHalfRange
	}
	q.ID = strings.TrimSpace(q.ID)
	return cmp.Or(tidyTag(&q.Tag), checkAtMost(q.AtMost), checkFilter(q.From, q.To, &q.Target))
}

// Replayed answers a replay, once the firings are journalled to be sent.
type Replayed struct {
	Replayed int `json:"replayed"`
}
