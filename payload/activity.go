package payload

// MaxActivity is how many targets an [Activity] has at most. Those with trouble are the last to be left out.
const MaxActivity = 200

// Activity says how attempts have ended since the tenant's leader took over. It is not stored.
type Activity struct {
	Since   Time             `json:"since"`
	Targets []TargetActivity `json:"targets"`
	Partial bool             `json:"partial,omitempty"` // Some targets are left out.
}

// TargetActivity is for a runner, or for a subject or a callback's host that has none.
type TargetActivity struct {
	Target      string  `json:"target"`
	Delivered   int64   `json:"delivered"`
	Unconfirmed int64   `json:"unconfirmed"` // So many of those went out to silence.
	Failed      int64   `json:"failed"`      // This counts attempts.
	PerSecond   float64 `json:"per_second"`  // This is of deliveries, over the last minute or less.
	LastFailed  Time    `json:"last_failed,omitzero"`
	LastError   string  `json:"last_error,omitempty"`
}
