// Package bench measures natsched beside nats-server's own message schedules.
// Each runs in a process of its own on loopback, under the same load.
package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
)

// Config says what to measure.
type Config struct {
	Program   string   // the natsched binary
	Scenarios []string // names from [Scenarios]; none means the main ones
	Runs      int      // of each; zero means 3
	Scale     float64  // multiplies every count of jobs; zero means 1
	Dir       string   // where stores are made; empty means the temporary directory
	Progress  io.Writer

	// Server, if set, is loaded in place of processes of our own, with nothing to compare.
	Server *nats.Conn
	Tenant string
	Prefix string // of the subjects that its jobs go to
}

type scenario struct {
	name    string
	main    bool
	remote  bool // it can run against a server that the user names
	measure func(*run) error
}

var scenarios = []scenario{
	{"work", true, true, measureWork},
	{"accept", true, true, measureAccept},
	{"replicas", true, false, measureReplicas},
	{"burst", true, true, measureBurst},
	{"lateness", true, true, measureLateness},
	{"million", true, false, measureMillion},
	{"workers", false, false, measureWorkers},
	{"single", false, true, measureSingle},
	{"stream", false, false, measureStream},
	{"subjects", false, false, measureSubjects},
	{"neighbours", false, false, measureNeighbours},
	{"held", false, false, measureHeld},
	{"breadth", false, false, measureBreadth},
	{"busy", false, false, measureBusy},
	{"backlog", false, false, measureBacklog},
	{"huge", false, false, measureHuge},
	{"payloads", false, false, measurePayloads},
	{"trickle", false, false, measureTrickle},
	{"cycles", false, false, measureCycles},
	{"lock", false, false, measureLock},
	{"failover", false, false, measureFailover},
	{"tenants", false, false, measureTenants},
}

// Scenarios names what can be measured.
func Scenarios() (names []string) {
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	return names
}

func (c Config) chosen() ([]scenario, error) {
	var chosen []scenario
	for _, name := range c.Scenarios {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return strings.EqualFold(s.name, strings.TrimSpace(name)) })
		switch {
		case i < 0:
			return nil, fmt.Errorf("scenario %q is not known: use one of %s", name, strings.Join(Scenarios(), ", "))
		case c.Server != nil && !scenarios[i].remote:
			return nil, fmt.Errorf("scenario %q starts servers of its own: leave out --server", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	if chosen == nil {
		chosen = slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !s.main || c.Server != nil && !s.remote })
	}
	return chosen, nil
}

// run is one go at one scenario.
type run struct {
	Config
	ctx    context.Context
	label  string
	report *Report
}

// Run measures, and fails if a job is lost or early. It returns what it has even then.
func Run(ctx context.Context, cfg Config) (*Report, error) {
	uuid.EnableRandPool() // the load shares its cores with what it measures
	report := new(Report)
	cfg.Runs, cfg.Scale = cmp.Or(cfg.Runs, 3), cmp.Or(cfg.Scale, 1)
	if cfg.Runs < 0 || !(cfg.Scale > 0 && cfg.Scale <= 100) {
		return report, fmt.Errorf("%d runs at a scale of %g: give 1 run or more, and a scale above 0 and up to 100", cfg.Runs, cfg.Scale)
	}
	chosen, err := cfg.chosen()
	if err != nil {
		return report, err
	}
	if cfg.Dir, err = os.MkdirTemp(cfg.Dir, "natsched-bench-"); err != nil {
		return report, err
	}
	defer os.RemoveAll(cfg.Dir) //nolint:errcheck // the measurement stands
	for _, s := range chosen {
		for i := range cfg.Runs {
			r := &run{Config: cfg, ctx: ctx, label: fmt.Sprintf("%s %d/%d", s.name, i+1, cfg.Runs), report: report}
			if err := s.measure(r); err != nil {
				return report, fmt.Errorf("%s: %w", r.label, err)
			}
		}
	}
	return report, nil
}

func (r *run) count(n int) int { return max(int(float64(n)*r.Scale), 10) }

func (r *run) say(format string, args ...any) {
	fmt.Fprintf(r.Progress, "[%s] %s\n", r.label, fmt.Sprintf(format, args...))
}

// record notes one sample of a row, for us or for what we are compared with.
func (r *run) record(row *measure, ours bool, value float64) {
	r.report.add(row, ours, value)
	who := row.against
	if ours {
		who = "natsched"
	}
	r.say("%s, %s: %s", row.title, who, row.unit.format(value))
}

func (r *run) sleepUntil(t time.Time) error {
	select {
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-time.After(time.Until(t)):
		return nil
	}
}

// await polls until there is no error, and gives the last one after two minutes.
func (r *run) await(try func() error) error {
	for deadline := time.Now().Add(2 * time.Minute); ; {
		err := try()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if err := r.sleepUntil(time.Now().Add(5 * time.Millisecond)); err != nil {
			return err
		}
	}
}
