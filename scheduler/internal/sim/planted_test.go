package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

var planted = flag.Bool("planted", false, "build the package with the planted bugs, and see that each is caught")

// TestPlantedBugsStillFit keeps the table in step with the product, since a run of it is too slow for every change.
func TestPlantedBugsStillFit(t *testing.T) {
	for _, bug := range plantedBugs {
		if n := strings.Count(string(Must(os.ReadFile(bug.file))), bug.old); n != 1 {
			t.Errorf("%s has %q %d times, and not once: say in bugs_test.go where the bug %q goes now", bug.file, bug.old, n, bug.name)
		}
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("it takes minutes: ask for it with -planted")
	}
	binary := buildWithBugs(t)
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			simulate := exec.CommandContext(t.Context(), binary, "-test.run=TestSimulation", fmt.Sprint("-faults=", 10**faults))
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
		if strings.Count(source, bug.old) != 1 {
			t.Fatalf("the bug %q does not fit %s, beside the others there", bug.name, bug.file)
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
