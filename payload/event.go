package payload

// EventKind is what happened, and the last token of the event's subject.
type EventKind string

// The kinds of event. Failed is one attempt; dead is the end of trying.
const (
	EventScheduled EventKind = "scheduled"
	EventUpdated   EventKind = "updated"
	EventFired     EventKind = "fired"
	EventRemoved   EventKind = "removed"
	EventSkipped   EventKind = "skipped"
	EventFailed    EventKind = "failed"
	EventDead      EventKind = "dead"
	EventRejected  EventKind = "rejected"
)

// EventKinds lists every kind.
func EventKinds() []EventKind {
	return []EventKind{EventScheduled, EventUpdated, EventFired, EventRemoved, EventSkipped, EventFailed, EventDead, EventRejected}
}

// Event tells listeners of a change, once it is in the journal.
type Event struct {
	Kind    EventKind `json:"kind"`
	Time    Time      `json:"time"`
	ID      string    `json:"id,omitempty"`
	Count   int64     `json:"count,omitempty"`  // jobs, in place of an id; or firings skipped
	Target  string    `json:"target,omitempty"` // with credentials hidden
	Due     Time      `json:"due,omitzero"`     // of the firing, or of the job's next
	Next    Time      `json:"next,omitzero"`    // when that was to go out, if jitter or time off made it later; lateness counts from it
	Run     int64     `json:"run,omitempty"`
	Attempt int       `json:"attempt,omitempty"`
	// Confirmed says whether a fired firing had been confirmed by the time it was recorded.
	Confirmed bool   `json:"confirmed,omitempty"`
	Code      Code   `json:"code,omitempty"`  // why a request was rejected
	Error     string `json:"error,omitempty"` // the same in words, or why an attempt failed
}

// Encode writes the event as JSON, reusing buffer.
func (e *Event) Encode(buffer []byte) []byte {
	return jsonObject(buffer[:0]).text("kind", string(e.Kind)).time("time", e.Time).text("id", e.ID).
		number("count", e.Count).text("target", e.Target).time("due", e.Due).time("next", e.Next).number("run", e.Run).
		number("attempt", int64(e.Attempt)).flag("confirmed", e.Confirmed).text("code", string(e.Code)).text("error", e.Error).end()
}
