package faultrun

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	BecomeChildIfAsked()
	os.Exit(m.Run())
}

func runOrFail(t *testing.T, cfg Config) (*Report, string) {
	t.Helper()
	cfg.Dir, cfg.Seed, cfg.Rate, cfg.Progress = t.TempDir(), 1, 40, t.Output()
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		logs, _ := filepath.Glob(filepath.Join(cfg.Dir, "*.log"))
		for _, log := range logs {
			text, _ := os.ReadFile(log)
			t.Logf("the end of %s:\n%s", filepath.Base(log), text[max(len(text)-4000, 0):])
		}
	})
	report, err := Run(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	if err := report.Print(&printed); err != nil {
		t.Fatal(err)
	}
	t.Log("\n" + printed.String())
	return report, printed.String()
}

func TestOnRealProcesses(t *testing.T) {
	if freezeSignal == nil || testing.Short() {
		t.Skip("it needs Linux, and most of a minute")
	}
	natsched, err := Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	// The two halves run side by side, which keeps the test short.
	for name, kinds := range map[string][]Kind{
		"leaders and nodes": slices.DeleteFunc(Kinds(), Kind.hitsWorker),
		"workers":           {KillWorker, FreezeWorker},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, printed := runOrFail(t, Config{Natsched: natsched, Kinds: kinds, Faults: len(kinds), Preload: 500})
			if !report.Passed() {
				t.Error("a promise was broken")
			}
			for _, kind := range kinds {
				if len(report.Resumed[kind]) != 1 || !strings.Contains(printed, string(kind)) {
					t.Errorf("%s was measured %d times", kind, len(report.Resumed[kind]))
				}
			}
			if min(report.Added, report.Replaced, report.Removed, report.Stored, report.Handled-report.Called, report.Called, report.MergedTicks) == 0 {
				t.Error("part of the load never ran")
			}
			if slices.Contains(kinds, KillLeader) && report.MergedTicks >= report.Ticks {
				t.Error("the default misfire policy should merge the ticks of a gap as long as a lease")
			}
		})
	}

	// A run above has the same fault. Here the old leader's late write is let in.
	t.Run("without the fence", func(t *testing.T) {
		t.Parallel()
		report, _ := runOrFail(t, Config{Natsched: natsched, Kinds: []Kind{CutLeader}, Faults: 5, tamper: func(chunk []byte) {
			// Renaming the header keeps the length of its message.
			fence := []byte("Nats-Expected-Last-Sequence:")
			for i := bytes.Index(chunk, fence); i >= 0; i = bytes.Index(chunk, fence) {
				chunk[i] = 'X'
			}
		}})
		if report.Passed() || !slices.ContainsFunc(report.Violations, func(v Violation) bool { return v.Breach == Lost }) {
			t.Error("the checker found no lost job")
		}
	})
}
