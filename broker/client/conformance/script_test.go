//go:build unix

package conformance

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

var scriptFiles = []string{"worker.js", "main.js"}

var copyScript = sync.OnceFunc(func() {
	Check(os.Mkdir(scriptCopy, 0o700))
	for _, name := range append([]string{"package.json"}, scriptFiles...) {
		Check(os.WriteFile(filepath.Join(scriptCopy, name), Must(os.ReadFile(filepath.Join(scriptDir, name))), 0o600))
	}
	Check(os.Symlink(Must(filepath.Abs(filepath.Join(packageDir, "node_modules"))), filepath.Join(scriptCopy, "node_modules")))
})

func needScript(t *testing.T) {
	needPackage(t)
	copyScript()
}

func TestWorkerProtocolPageListsTheScript(t *testing.T) {
	page := string(Must(os.ReadFile(filepath.Join(moduleRoot, "docs/worker-protocol.md"))))
	for _, name := range scriptFiles {
		path := filepath.Join(scriptDir, name)
		if !strings.Contains(page, "```js\n"+string(Must(os.ReadFile(path)))+"```\n") {
			t.Errorf("docs/worker-protocol.md does not list %s as it is: copy the file into the page", path)
		}
	}
}

func TestScriptRunsAsAProgram(t *testing.T) {
	t.Parallel()
	needScript(t)
	r := newRig(t, language{})
	var output Buffer
	cmd := exec.Command("node", filepath.Join(scriptCopy, "main.js"))
	cmd.Env, cmd.Stdout = append(os.Environ(), "NATS_URL="+r.url), &output
	program := r.start(cmd)
	r.add("order-7", "timed out")
	Equal(t, "history", outcomes(r.finished()), []string{"order-7 delivered 1"})
	program.signal(os.Interrupt)
	Equal(t, "exit", cmd.Wait(), nil)
	Equal(t, "output", output.String(), "order-7: timed out\n")
	Equal(t, "workers", r.runner().Workers, 0)
}
