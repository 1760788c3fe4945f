package payload

// Pulled is the answer to a [Pull], as JSON gives it. Its lists are empty, and not null, if there is nothing to say.
type Pulled struct {
	Firings   []PulledFiring `json:"firings"`
	Interrupt []string       `json:"interrupt"`           // These are the tickets of firings whose handlers are to be cancelled.
	Subscribe bool           `json:"subscribe,omitempty"` // This is [HeaderSubscribe].
}

// PulledFiring has in plain fields what the headers of a firing say over NATS.
type PulledFiring struct {
	Ticket  string   `json:"ticket"` // This names it in the worker's later pulls.
	Subject string   `json:"subject"`
	ID      string   `json:"id"` // This is the same on every resend of the firing, and on no other.
	Job     string   `json:"job"`
	Due     Time     `json:"due"`
	Run     int64    `json:"run"`
	Attempt int      `json:"attempt"`
	Missed  int64    `json:"missed"`
	Last    bool     `json:"last"`
	Key     string   `json:"key,omitempty"`
	Tags    []string `json:"tags,omitempty"`
	Zone    string   `json:"zone"`
	Ack     Duration `json:"ack"`
	Headers Header   `json:"headers"`
	Payload []byte   `json:"payload"`
}
