package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

// plantedBug changes a text that occurs once in a file. In the new text, BUG is true in the run that tries this bug.
type plantedBug struct {
	name, file, old, new string
	caughtAs             string // This matches the complaint.
}

var plantedBugs = []plantedBug{
	{"fence", "memjournal/memjournal.go", "seq != j.Last()+1", "seq != j.Last()+1 && !BUG", "fence|lost|diverged|damaged"},
	{"incarnation", "../core/delivery.go", "!f.IsOf(&s)", "!f.IsOf(&s) && !BUG", "lost"},
	{"recheck", "../core/compaction.go", "c.jobs.At(h).Record != old.At", "c.jobs.At(h).Record != old.At && !BUG", "returned"},
	{"stale copy", "../core/compaction.go", "job.State = c.jobs.StateOf(h);", "func() { if !BUG { job.State = c.jobs.StateOf(h) } }();", "returned"},
	{"recall", "../core/firing.go", "f.phase.CompareAndSwap(phaseQueued, phaseBegun)", "BUG || f.phase.CompareAndSwap(phaseQueued, phaseBegun)", "returned|early|lost"},
	{"stale read", "../index/paging.go", "version < x.evictedAt", "version < x.evictedAt && !BUG", `[\w ]+`},
	{"overlap", "../core/agenda.go", "a.flights.of(h) != nil {", "a.flights.of(h) != nil && !BUG {", "overlap|repeated|returned"},
}

func TestPlantedBugsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the package again")
	}
	binary := buildWithBugs(t)
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			simulate := exec.CommandContext(t.Context(), binary, "-test.run=TestSimulation", "-faults=100000")
			simulate.Env = append(os.Environ(), "SIM_BUG="+bug.name)
			out, err := simulate.CombinedOutput()
			complaint := regexp.MustCompile(`seed \d+, at \S+: (` + bug.caughtAs + `): .{0,200}`).Find(out)
			if err == nil || complaint == nil {
				t.Fatalf("the simulation did not complain of %s:\n%.2000s", bug.caughtAs, out)
			}
			t.Logf("%s", complaint)
		})
	}
}

// buildWithBugs plants them through an overlay, so that the product needs no hook.
func buildWithBugs(t *testing.T) (binary string) {
	dir := t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for i, bug := range plantedBugs {
		path := Must(filepath.Abs(bug.file))
		if overlay.Replace[path] == "" {
			overlay.Replace[path] = filepath.Join(dir, fmt.Sprint(i, ".go"))
			source := regexp.MustCompile(`(?m)^package \w+$`).ReplaceAllString(string(Must(os.ReadFile(path))), `$0; import plantedos "os"`)
			Check(os.WriteFile(overlay.Replace[path], []byte(source), 0o600))
		}
		source, guard := string(Must(os.ReadFile(overlay.Replace[path]))), fmt.Sprint("plantedBug", i)
		if n := strings.Count(source, bug.old); n != 1 {
			t.Fatalf("%s has %q %d times, and not once: say anew where the bug %q goes", bug.file, bug.old, n, bug.name)
		}
		source = strings.Replace(source, bug.old, strings.ReplaceAll(bug.new, "BUG", guard), 1)
		source += fmt.Sprintf("\nvar %s = plantedos.Getenv(\"SIM_BUG\") == %q\n", guard, bug.name)
		Check(os.WriteFile(overlay.Replace[path], []byte(source), 0o600))
	}
	binary, overlayFile := filepath.Join(dir, "sim.test.exe"), filepath.Join(dir, "overlay.json")
	Check(os.WriteFile(overlayFile, Must(json.Marshal(overlay)), 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlayFile, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("cannot build with the bugs: %v\n%s", err, out)
	}
	return binary
}
