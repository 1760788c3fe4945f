package payload

// Why says what a job waits for, and what has happened to it.
type Why struct {
	ID       string      `json:"id"`
	Reason   Reason      `json:"reason"`
	Summary  string      `json:"summary"`            // This says the reason in a sentence.
	Until    Time        `json:"until,omitzero"`     // The wait ends then, if that is known.
	Story    []Happening `json:"story"`              // This has the latest MaxStory, oldest first.
	Longer   bool        `json:"longer,omitempty"`   // Earlier ones are left out.
	Schedule *Preview    `json:"schedule,omitempty"` // This is what is to come of a job that is not gone.
}

// MaxStory is the length of the longest story.
const MaxStory = 100

// Reason is what a job waits for, or why it is gone.
type Reason string

// The last four are for a job that is gone.
const (
	ReasonTime       Reason = "time"
	ReasonPaused     Reason = "paused"
	ReasonStandby    Reason = "standby"
	ReasonSubscriber Reason = "subscriber"
	ReasonKey        Reason = "key"
	ReasonRate       Reason = "rate"
	ReasonWindow     Reason = "window"
	ReasonTurn       Reason = "turn"
	ReasonRetry      Reason = "retry"
	ReasonSnoozed    Reason = "snoozed"
	ReasonQuiet      Reason = "quiet" // Its calendar bars sending, or leaves it no firing.
	ReasonRunning    Reason = "running"
	ReasonDone       Reason = "done"
	ReasonRemoved    Reason = "removed"
	ReasonDead       Reason = "dead"
	ReasonRejected   Reason = "rejected"
)

// Happening is one step of a job's story.
type Happening struct {
	Time      Time          `json:"time"`
	Kind      HappeningKind `json:"kind"`
	Text      string        `json:"text"` // This says it in words.
	Due       Time          `json:"due,omitzero"`
	Firing    string        `json:"firing,omitempty"`
	Attempt   int           `json:"attempt,omitempty"`
	Error     string        `json:"error,omitempty"`
	Confirmed bool          `json:"confirmed,omitempty"`
}

// HappeningKind is one of these, or an [Outcome].
type HappeningKind string

// A job is changed by an update, or by being declared again.
const (
	HappenedAdded    HappeningKind = "added"
	HappenedChanged  HappeningKind = "changed"
	HappenedShifted  HappeningKind = "shifted"
	HappenedPaused   HappeningKind = "paused"
	HappenedResumed  HappeningKind = "resumed"
	HappenedRun      HappeningKind = "run"
	HappenedHeld     HappeningKind = "held"
	HappenedFailed   HappeningKind = "failed"
	HappenedSnoozed  HappeningKind = "snoozed"
	HappenedRetried  HappeningKind = "retried"
	HappenedRemoved  HappeningKind = "removed"
	HappenedRejected HappeningKind = "rejected"
)
