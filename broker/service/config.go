package service

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/natsched/natsched/payload"
)

// Config sets up a Service. Its zero value serves the default tenant.
type Config struct {
	Tenants  []Tenant // none means the default tenant
	Replicas int      // of new buckets; zero means 3 on a cluster, else 1
	JSDomain string   // the JetStream domain that keeps the jobs; empty means that of the server

	// These apply to each tenant that does not set its own.
	MaxBytes       int64    // budget for live jobs; zero means 10 GiB
	MaxJobs        int      // zero means 200 million
	CallbackHosts  []string // HOST or HOST:PORT; with none, callbacks are refused
	CallbackSecret string   // signs callbacks, in the Standard Webhooks way
	// Dialect is that of cron entries which the dialects read differently. Empty means that each job must say.
	Dialect payload.Dialect

	KeepFired time.Duration // how long history lasts; zero means 24 h, negative none
	// ExactBackoff keeps retries from being spread out by up to a tenth. It is for tests.
	ExactBackoff bool
	Standby      bool // open in standby: see [Service.Start]

	Instance string // this instance's name; empty means a fresh one
	// Reclaim takes back at once the leases held under Instance. Set it only with
	// proof, such as a file lock, that no other process has that name.
	Reclaim bool
	Synced  bool   // the server is known to fsync every write; only the log uses this
	Version string // shown by the NATS services API
	// Disk measures the disk under the NATS store, as embedded.Server.Disk does, so
	// that adds are refused before it fills. Nil means that it cannot be seen.
	Disk func() (free, size int64, err error)
	// WitnessDir is a directory that lasts as long as the NATS store, such as an embedded server's
	// own. It keeps the number of each journal's last commit, so that a loss is noticed. Empty
	// means that the bucket of leases does, at the cost of more writes.
	WitnessDir string
	// IndexDir holds the index of each tenant that has too many jobs for memory. It is only a cache, and
	// instances may share it. Empty means natsched/index in the user's cache directory.
	IndexDir string

	Logger *slog.Logger     // nil means slog.Default()
	Now    func() time.Time // nil means time.Now
	// Steady is the clock that rates run on, which must never go back. It is for tests; nil means time.Now.
	Steady   func() time.Time
	Observer Observer
}

// Tenant is a set of jobs with a bucket, ids, budgets and events of its own.
type Tenant struct {
	Name string
	// Targets are the subjects that its jobs may go to, wildcards allowed. Nil
	// means those under its name or, for the default tenant, all that are not another's.
	Targets  []string
	excluded []string

	// Each of these is the Config's if it is zero or nil.
	MaxBytes       int64
	MaxJobs        int
	CallbackHosts  []string
	CallbackSecret string
	Dialect        payload.Dialect
}

// Observer measures a Service. It is called on the hot path, so it must be quick.
type Observer interface {
	// Events gets every event, and must not keep the slice. A fired event's Time
	// less its Next, or else its Due, is its lateness.
	Events(tenant string, events []payload.Event)
	// Commit is told of each write to a journal.
	Commit(tenant string, took time.Duration, bytes int)
}

type noObserver struct{}

func (noObserver) Events(string, []payload.Event)    {}
func (noObserver) Commit(string, time.Duration, int) {}

func (c Config) withDefaults() (Config, error) {
	if c.Replicas < 0 || c.Replicas > 5 {
		return c, fmt.Errorf("replicas %d is out of range: give 1 to 5", c.Replicas)
	}
	if c.Reclaim && c.Instance == "" {
		return c, errors.New("reclaiming leases needs the instance's name")
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Observer == nil {
		c.Observer = noObserver{}
	}
	if c.Instance == "" {
		host, _ := os.Hostname() // The name is only for people to read.
		c.Instance = cmp.Or(host, "natsched") + "-" + uuid.NewString()[:8]
	}
	given := c.Tenants
	if len(given) == 0 {
		given = []Tenant{{Name: payload.DefaultTenant}}
	}
	c.Tenants = make([]Tenant, len(given))
	seen := map[string]bool{}
	for i, t := range given {
		var err error
		if c.Tenants[i], err = t.withDefaults(&c); err != nil {
			return c, err
		}
		// Some file systems would keep both buckets in one directory.
		if seen[strings.ToLower(t.Name)] {
			return c, fmt.Errorf("tenant %q is named twice, letter case aside: keep one", t.Name)
		}
		seen[strings.ToLower(t.Name)] = true
	}
	if i := slices.IndexFunc(given, func(t Tenant) bool { return t.Name == payload.DefaultTenant && t.Targets == nil }); i >= 0 {
		for _, other := range c.Tenants {
			if other.Name != payload.DefaultTenant {
				// A tenant that may go anywhere has no subjects of its own but those under its name.
				theirs := slices.DeleteFunc(slices.Clone(other.Targets), func(pattern string) bool { return pattern == ">" })
				c.Tenants[i].excluded = append(append(c.Tenants[i].excluded, theirs...), other.Name+".>", "_INBOX_"+other.Name+".>")
			}
		}
	}
	return c, nil
}

func (t Tenant) withDefaults(c *Config) (Tenant, error) {
	if err := payload.CheckTenant(t.Name); err != nil {
		return t, err
	}
	if t.Targets == nil {
		t.Targets = []string{t.Name + ".>"}
		if t.Name == payload.DefaultTenant {
			t.Targets = []string{">"}
		}
	}
	for _, pattern := range t.Targets {
		if err := payload.CheckPattern(pattern); err != nil {
			return t, fmt.Errorf("tenant %s: %w", t.Name, err)
		}
	}
	if t.CallbackHosts == nil {
		t.CallbackHosts = c.CallbackHosts
	}
	t.MaxBytes, t.MaxJobs, t.CallbackSecret = cmp.Or(t.MaxBytes, c.MaxBytes), cmp.Or(t.MaxJobs, c.MaxJobs), cmp.Or(t.CallbackSecret, c.CallbackSecret)
	if t.MaxBytes < 0 || t.MaxJobs < 0 {
		return t, fmt.Errorf("tenant %s has a negative budget (%d bytes, %d jobs): give zero for the default, or more", t.Name, t.MaxBytes, t.MaxJobs)
	}
	dialect, err := payload.ParseDialect(string(cmp.Or(t.Dialect, c.Dialect)))
	if err != nil {
		return t, fmt.Errorf("tenant %s: %w", t.Name, err)
	}
	t.Dialect = dialect
	return t, nil
}
