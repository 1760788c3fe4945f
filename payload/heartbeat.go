package payload

import "time"

// The timing of heartbeats.
const (
	// HeartbeatInterval is the longest that a worker may leave between two.
	HeartbeatInterval = time.Second
	// MaxWeight bounds [HeartbeatReply.Weight].
	MaxWeight = 256
	// WorkerTimeout is how long after its last one a worker is taken for dead.
	WorkerTimeout = 4 * time.Second
)

// Heartbeat tells the scheduler that a worker is alive, how much it can take, and what it has in hand.
type Heartbeat struct {
	Worker  string `json:"worker"`          // This is the worker's own name, which no other has.
	Subject string `json:"subject"`         // It is subscribed to this.
	Group   string `json:"group,omitempty"` // This is its queue group. With none it gets every firing.
	// Places is how many firings it can have in hand and start promptly. It is zero while the worker drains.
	Places int `json:"places"`
	// Holds has the ids of firings that it has had for a while. That keeps them alive, and their ends then belong in Ended.
	Holds   []string `json:"holds,omitempty"`
	Ended   []Ended  `json:"ended,omitempty"`
	Leaving bool     `json:"leaving,omitempty"` // This is its last.
	Peers   int      `json:"peers,omitempty"`   // This repeats the latest [HeartbeatReply.Peers].
	// Reconnected says that its connection is not that of the latest heartbeat which was answered.
	Reconnected bool `json:"reconnected,omitempty"`
	// Described answers the latest [HeartbeatReply.Unknown], or as much of it as fits.
	Described []Described `json:"described,omitempty"`
}

// Described says what a firing's message did.
type Described struct {
	Firing  string   `json:"firing"`
	Job     string   `json:"job"`
	Subject string   `json:"subject"`
	Due     Time     `json:"due"`
	Attempt int      `json:"attempt"`
	Key     string   `json:"key,omitempty"`
	Tags    []string `json:"tags,omitempty"`
}

// Ended says of a firing what the headers of a reply would.
type Ended struct {
	Firing     string `json:"firing"`
	Reply      string `json:"reply,omitempty"`       // This is a value of [HeaderReply].
	Error      string `json:"error,omitempty"`       // This is [HeaderError].
	RetryAfter string `json:"retry_after,omitempty"` // This is [HeaderRetryAfter].
}

// Validate checks what the scheduler relies on.
func (h *Heartbeat) Validate() error {
	switch {
	case CheckID(h.Worker) != nil:
		return Invalid("worker", "is not a name: give up to %d bytes of plain text", MaxIDBytes)
	case h.Places < 0 || h.Places > MaxMaxInFlight:
		return Invalid("places", "%d is out of range: give 0 to %d", h.Places, MaxMaxInFlight)
	}
	return CheckPattern(h.Subject)
}

// HeartbeatReply answers a [Heartbeat].
type HeartbeatReply struct {
	// Interrupt has the ids of firings whose jobs have been removed with interrupt. Their handlers are to be cancelled.
	Interrupt []string `json:"interrupt,omitempty"`
	// Shared says that workers outside the group get the same firings. The first reply settles each, so none may be returned for want of a place.
	Shared bool `json:"shared,omitempty"`
	// Weight asks the worker to subscribe so many times over in its group. A member that has died may still be
	// subscribed, as a frozen or cut-off one is for minutes, and NATS picks a subscription at random.
	Weight int `json:"weight,omitempty"`
	// Peers counts the workers that may be subscribed to the subject. From its echo a new leader learns of one that has died meanwhile.
	Peers int `json:"peers,omitempty"`
	// Unknown has the ids of firings that an earlier leader sent. The worker is to describe them at once, and to give their results again.
	Unknown []string `json:"unknown,omitempty"`
}
