package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
)

// asProgram, when set, makes the test binary natsched itself.
const asProgram = "TEST_AS_NATSCHED"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "NATS_") || strings.HasPrefix(name, "NATSCHED_") {
			Check(os.Unsetenv(name))
		}
	}
	os.Exit(m.Run())
}

// call is one run of natsched.
type call struct {
	t              *testing.T
	args           []string
	stdout, stderr Buffer
	interrupt      func()
	process        *os.Process // This is nil unless it was spawned.
	done           chan struct{}
	code           int
}

func start(t *testing.T, stdin io.Reader, args ...string) *call {
	ctx, cancel := context.WithCancel(context.Background())
	c := &call{t: t, args: args, interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.code = run(ctx, args, stdin, &c.stdout, &c.stderr)
	}()
	t.Cleanup(func() { cancel(); <-c.done })
	return c
}

func natsched(t *testing.T, args ...string) *call { return start(t, strings.NewReader(""), args...) }

// exits waits for the exit code, and returns standard output.
func (c *call) exits(code int) string {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(Patience):
		c.t.Fatalf("%q did not exit:\n%s", c.args, &c.stderr)
	}
	if c.code != code {
		c.t.Fatalf("%q exited with %d, want %d:\n%s%s", c.args, c.code, code, &c.stdout, &c.stderr)
	}
	return c.stdout.String()
}

// prints requires success, and standard output that has each text.
func (c *call) prints(texts ...string) string {
	c.t.Helper()
	wantIn(c.t, c.exits(0), texts...)
	return c.stdout.String()
}

// fails requires exit code 1, and standard error that has each text.
func (c *call) fails(texts ...string) {
	c.t.Helper()
	c.exits(exitFailure)
	wantIn(c.t, c.stderr.String(), texts...)
}

// await returns once the running command has written text.
func (c *call) await(text string) {
	c.t.Helper()
	Eventually(c.t, text, func() bool {
		select {
		case <-c.done:
			wantIn(c.t, c.stdout.String()+c.stderr.String(), text)
			return true
		default:
			return strings.Contains(c.stdout.String()+c.stderr.String(), text)
		}
	})
}

// wantIn takes any run of spaces as one, so that column widths do not matter.
func wantIn(t *testing.T, got string, texts ...string) {
	t.Helper()
	squeezed := strings.Join(strings.FieldsFunc(got, func(r rune) bool { return r == ' ' }), " ")
	for _, text := range texts {
		if !strings.Contains(squeezed, text) {
			t.Fatalf("want %q in:\n%s", text, got)
		}
	}
}

func decodeLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		values = append(values, value)
	}
	return values
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// served is a running serve.
type served struct {
	*call
	nats, http string
}

// serve starts a scheduler with an embedded server on free ports.
func serve(t *testing.T, args ...string) served {
	t.Helper()
	return awaitReady(natsched(t, append(serveArgs(t.TempDir()), args...)...))
}

func serveArgs(store string) []string {
	return []string{"serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--store", store, "--log-format", "json"}
}

func awaitReady(c *call) served {
	c.t.Helper()
	c.await(`"msg":"ready"`)
	type entry struct{ Msg, NATS, HTTP string }
	log := decodeLines[entry](c.t, c.stderr.String())
	ready := log[slices.IndexFunc(log, func(e entry) bool { return e.Msg == "ready" })]
	return served{c, ready.NATS, ready.HTTP}
}

func (s served) do(verb string, args ...string) *call { return s.pipe("", verb, args...) }

func (s served) pipe(stdin, verb string, args ...string) *call {
	return start(s.t, strings.NewReader(stdin), append([]string{verb, "--server", s.nats}, args...)...)
}
