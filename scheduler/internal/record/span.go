package record

import (
	"math"
	"strings"

	"github.com/natsched/natsched/payload"
)

// Span selects entries by [State.Next], both ends included, and by target and state.
type Span struct {
	From   int64         `json:"from"`
	To     int64         `json:"to"`
	Target string        `json:"target,omitempty"`
	Tag    string        `json:"tag,omitempty"`
	State  payload.State `json:"state,omitempty"`
	Stored bool          `json:"-"` // It is a command, whose meaning must never change.
}

// SpanOf rounds both ends up, as due times are. A zero time leaves its end open.
func SpanOf(from, to payload.Time, target, tag string, state payload.State) Span {
	s := Span{From: math.MinInt64, To: Never - 1, Target: target, Tag: tag, State: state}
	if !from.IsZero() {
		s.From = CeilUnixMilli(from.Time)
	}
	if !to.IsZero() {
		s.To = CeilUnixMilli(to.Time)
	}
	return s
}

// Covers ignores the span's state.
func (s Span) Covers(next int64, target, tags string) bool {
	return s.From <= next && next <= s.To && s.matches(target) && (s.Tag == "" || HasTag(tags, s.Tag))
}

// Selects reports whether a span takes in a job that is not held.
func (s Span) Selects(row *Row) bool {
	name := row.State.Name()
	return (s.State == name || s.State == "" && name != payload.StateDead) && s.From <= row.State.Next() && row.State.Next() <= s.To &&
		(s.Target == "" || s.matches(row.Target())) && (s.Tag == "" || HasTag(LabelsIn(row.Profile).Tags, s.Tag))
}

func (s Span) matches(target string) bool {
	if s.Stored && payload.IsURL(s.Target) {
		return s.Target == target || payload.IsURL(target) && s.Target == shownInFormat1(target)
	}
	return s.Target == "" || payload.MatchTarget(s.Target, target)
}

// shownInFormat1 is a URL as stored removals name it: with only the long tokens of its path hidden.
func shownInFormat1(target string) string {
	return payload.RedactURL(target, func(segment string) bool {
		mixedCase := strings.ToLower(segment) != segment && strings.ToUpper(segment) != segment
		return len(segment) >= 20 && (mixedCase || strings.ContainsAny(segment, "0123456789"))
	})
}

// Journalled reports whether the journal alone tells what the span selects. It does not say
// which jobs are held, nor so which are pending or retrying, nor how a URL is shown. A stored span has no tag.
func (s Span) Journalled() bool { return s.HasStoredState() && !payload.IsURL(s.Target) && s.Tag == "" }

// HasStoredState reports whether the span's state is one that the journal knows.
func (s Span) HasStoredState() bool {
	return s.State == "" || s.State == payload.StatePaused || s.State == payload.StateDead
}

// Everything is the span of all times.
var Everything = SpanOf(payload.Time{}, payload.Time{}, "", "", "")

// SpanOfSelection ignores the selection's ids.
func SpanOfSelection(sel payload.Selection) Span {
	if !sel.At.IsZero() {
		sel.From, sel.To = sel.At, sel.At
	}
	return SpanOf(sel.From, sel.To, sel.Target, sel.Tag, sel.State)
}

// DropSpan appends an [OpDropSpan].
func (w Writer) DropSpan(s Span) Writer {
	w, start := w.Begin(OpDropSpan)
	return w.span(s).Finish(start)
}

func (w Writer) span(s Span) Writer {
	return w.Int(s.From).Int(s.To).Text(s.Target).Text(string(s.State))
}

// Span reads the content of an [OpDropSpan].
func (r *Reader) Span() Span {
	return Span{From: r.Int(), To: r.Int(), Target: r.Text(), State: payload.State(r.Text())}
}
