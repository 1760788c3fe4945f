package payload

// Mode says whether a tenant fires its jobs.
type Mode string

// In standby a tenant accepts jobs and fires none.
const (
	ModeStarted Mode = "started"
	ModeStandby Mode = "standby"
)

// Stats describes a tenant.
type Stats struct {
	State        Mode        `json:"state"`
	Jobs         int         `json:"jobs"` // This includes held, retrying and paused jobs, but not dead firings.
	Held         int         `json:"held"`
	Retrying     int         `json:"retrying"`
	Paused       int         `json:"paused"`
	Dead         int         `json:"dead"`
	InFlight     int         `json:"in_flight"`
	Confirmed    int64       `json:"confirmed"`              // This counts the delivered firings that a receiver confirmed.
	Unconfirmed  int64       `json:"unconfirmed"`            // This counts the delivered firings that nobody confirmed.
	Next         Time        `json:"next,omitzero"`          // earliest next time of a job that is not paused
	Bytes        int64       `json:"bytes"`                  // of live jobs, counted against the budget
	JournalBytes int64       `json:"journal_bytes"`          // history included
	HeldTargets  []string    `json:"held_targets,omitempty"` // These are in standby on their own.
	StandbyUntil Time        `json:"standby_until,omitzero"` // The tenant's standby ends by itself then.
	HeldUntil    []HeldUntil `json:"held_until,omitempty"`   // These of the held targets are started by themselves.
	Full         bool        `json:"full,omitempty"`
	Fault        string      `json:"fault,omitempty"` // why the journal cannot be read or written just now
	LatenessP50  Millis      `json:"lateness_p50_ms"` // over the latest 1,024 firings
	LatenessP99  Millis      `json:"lateness_p99_ms"`
	Tenant       string      `json:"tenant"`
	Leader       string      `json:"leader"` // the instance that serves it
}

// HeldUntil says when a target's standby ends.
type HeldUntil struct {
	Target string `json:"target"`
	Until  Time   `json:"until"`
}

// Millis is a measured time in milliseconds.
type Millis float64
