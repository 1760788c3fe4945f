package payload

import (
	"cmp"
	"time"
)

const (
	// PullWait is the longest that the scheduler leaves a [Pull] unanswered.
	PullWait = time.Second
	// PullTimeout is how long a worker waits for an answer before it asks again.
	PullTimeout = PullWait + 500*time.Millisecond
	// DefaultGroup is the group in which workers share the firings, unless they name another.
	DefaultGroup = "natsched"
)

// Pull is the one request that a worker sends. It says all that the scheduler needs to know of
// the worker, so any one may be lost, and a newer one takes the place of one that waits.
type Pull struct {
	Worker  string `json:"worker"`          // This is the worker's own name, which no other has or has had.
	Subject string `json:"subject"`         // It wants the firings of this, which may have wildcards.
	Group   string `json:"group,omitempty"` // Each group gets each firing. Empty means DefaultGroup.

	// Number counts the worker's requests, from 1.
	Number uint64 `json:"number"`
	// Received is the highest number whose answer the worker has taken. It takes no answer to an earlier one after that.
	Received uint64 `json:"received,omitempty"`

	// Free is how many more firings it can start promptly.
	Free int `json:"free"`
	// MaxBytes is the max_payload of the worker's own server, which may be lower than the scheduler's. Zero means that it is not.
	MaxBytes int `json:"max_bytes,omitempty"`
	// Running has the tickets of the firings that it has, begun or not.
	Running []string `json:"running,omitempty"`
	// Results has the firings that have ended. Each is sent until a request that carried it is answered.
	Results []Result `json:"results,omitempty"`
	// Leaving says that it is stopping. It gets no more firings, and those that it does not finish use no attempt.
	Leaving bool `json:"leaving,omitempty"`
}

// Result says of a firing what the headers of a reply would. With only a ticket, the firing is done.
type Result struct {
	Ticket     string `json:"ticket"`
	Reply      string `json:"reply,omitempty"`       // This is a value of [HeaderReply].
	Error      string `json:"error,omitempty"`       // This is [HeaderError].
	RetryAfter string `json:"retry_after,omitempty"` // This is [HeaderRetryAfter].
}

// Validate checks what the scheduler relies on, and fills in the group.
func (p *Pull) Validate() error {
	p.Group = cmp.Or(p.Group, DefaultGroup)
	switch {
	case CheckID(p.Worker) != nil:
		return Invalid("worker", "is not a name: give up to %d bytes of plain text", MaxIDBytes)
	case CheckPattern(p.Group) != nil:
		return Invalid("group", "%s is not a name: use letters, digits and hyphens", Quote(p.Group))
	case p.Number <= p.Received:
		return Invalid("number", "%d is not above received, %d: count the worker's requests from 1", p.Number, p.Received)
	case p.Free < 0 || p.Free > MaxMaxInFlight:
		return Invalid("free", "%d is out of range: give 0 to %d", p.Free, MaxMaxInFlight)
	case p.MaxBytes < 0:
		return Invalid("max_bytes", "%d is negative: give the server's max_payload, or leave it out", p.MaxBytes)
	case p.Subject == "":
		return Invalid("subject", "is missing: give the jobs' target, such as orders.timeout")
	}
	return CheckPattern(p.Subject)
}

// Over NATS, a [Pull] is answered by a frame of messages. Each has one of these headers.
const (
	// HeaderTicket marks a firing, which also has HeaderFiredSubject and the headers of any other.
	HeaderTicket = "Sched-Fired-Ticket"
	// HeaderInterrupt has the ticket of a firing whose handler is to be cancelled.
	HeaderInterrupt = "Sched-Interrupt"
	// HeaderSubscribe says that a stream captures some of the worker's subject. Those firings are published, and not pulled.
	HeaderSubscribe = "Sched-Subscribe"
)

// HeaderFiredSubject has the target of a pulled firing.
const HeaderFiredSubject = "Sched-Fired-Subject"

// HeaderFiredCopy stands in place of [HeaderFiredJob] on the copy that subscribers get of a pulled firing.
const HeaderFiredCopy = "Sched-Fired-Copy"
