//go:build unix

package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const (
	// asDriver, when set to a server's address, makes the test binary the Go driver.
	asDriver   = "CONFORMANCE_GO_DRIVER"
	moduleRoot = "../../.."
	packageDir = "../typescript"
	scriptDir  = moduleRoot + "/examples/nodeworker"
	// atOnce is above what t.Parallel allows on a small machine, since the scenarios mostly wait.
	atOnce = 12
)

var (
	// natsched is where the command is built.
	natsched string
	// scriptCopy has the example worker's files, beside the packages that they import.
	scriptCopy string
)

func TestMain(m *testing.M) {
	if url := os.Getenv(asDriver); url != "" {
		runGoDriver(url)
		return
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "NATS_") || strings.HasPrefix(name, "NATSCHED_") {
			Check(os.Unsetenv(name))
		}
	}
	dir := Must(os.MkdirTemp("", "conformance"))
	defer func() { Check(os.RemoveAll(dir)) }()
	natsched = filepath.Join(dir, "natsched")
	scriptCopy = filepath.Join(dir, "nodeworker")
	Check(os.Setenv("NATSCHED_BIN", natsched))
	m.Run()
}

type language struct {
	name      string
	scenarios []scenario
	prepare   func(*testing.T)
	command   func(url string) *exec.Cmd
}

var languages = []language{
	{"Go", slices.Concat(workerScenarios, clientScenarios), needScheduler, func(url string) *exec.Cmd {
		cmd := exec.Command(Must(os.Executable()))
		cmd.Env = append(os.Environ(), asDriver+"="+url)
		return cmd
	}},
	{"TypeScript", slices.Concat(workerScenarios, clientScenarios), needPackage, func(url string) *exec.Cmd {
		return exec.Command("node", filepath.Join(packageDir, "dist/test/driver.js"), url)
	}},
	{"Script", workerScenarios, needScript, func(url string) *exec.Cmd {
		return exec.Command("node", filepath.Join(packageDir, "dist/test/driver.js"), url, filepath.Join(scriptCopy, "worker.js"))
	}},
}

func TestConformance(t *testing.T) {
	t.Parallel()
	places := make(chan struct{}, atOnce)
	var all sync.WaitGroup
	for _, language := range languages {
		for _, scenario := range language.scenarios {
			all.Go(func() {
				t.Run(language.name+"/"+scenario.name, func(t *testing.T) {
					language.prepare(t)
					places <- struct{}{}
					t.Cleanup(func() { <-places })
					scenario.run(t, newRig(t, language))
				})
			})
		}
	}
	all.Wait()
}

// TestTypeScriptPackage runs the tests of what only that package has.
func TestTypeScriptPackage(t *testing.T) {
	t.Parallel()
	needPackage(t)
	if err := run(packageDir, "npm", "test"); err != nil {
		t.Fatal(err)
	}
}

func TestTypeScriptHasEveryOperation(t *testing.T) {
	needPackage(t)
	const script = `
		const { Client } = await import("./dist/src/index.js");
		const missing = process.argv.slice(1).filter((op) => !Client.prototype[op.replace(/_(.)/g, (_, letter) => letter.toUpperCase())]);
		if (missing.length > 0) throw new Error("no method for " + missing);`
	ops := Each(payload.Ops(), func(op payload.Op) string { return string(op) })
	if err := run(packageDir, "node", append([]string{"--input-type=module", "--eval", script}, ops...)...); err != nil {
		t.Fatal(err)
	}
}

var buildScheduler = sync.OnceValue(func() error {
	// go test forgets a cached pass when a folder that the test has read changes, and cannot see what other programs read.
	Check(filepath.WalkDir(moduleRoot, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", "node_modules", "dist"}, entry.Name()) {
			return fs.SkipDir
		}
		return nil
	}))
	return run(moduleRoot, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", natsched, "./cmd/natsched")
})

var buildPackage = sync.OnceValue(func() error {
	// This installs what the lock file says, as npm ci does, and takes a moment when that is there already.
	if err := run(packageDir, "npm", "install", "--no-save", "--prefer-offline"); err != nil {
		return err
	}
	return run(packageDir, "npm", "run", "build")
})

func needScheduler(t *testing.T) {
	if err := buildScheduler(); err != nil {
		t.Fatal(err)
	}
}

func needPackage(t *testing.T) {
	if _, err := exec.LookPath("npm"); err != nil {
		t.Skip("Node and npm are not on the PATH")
	}
	if err := buildPackage(); err != nil {
		t.Fatal(err)
	}
	needScheduler(t)
}

func run(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
