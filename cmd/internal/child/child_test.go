//go:build unix

package child

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestExitCodesAreAShells(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit $CODE": 7, "kill -9 $$": 137} {
		// The program need not read its input.
		c := Command{Args: []string{"sh", "-c", script}, Env: []string{"CODE=7"}, Stdin: strings.NewReader(strings.Repeat("x", 1<<20))}
		if code, err := c.Run(t.Context()); code != want || err != nil {
			t.Errorf("%s: got %d, %v, want %d", script, code, err, want)
		}
	}
}

// start returns once the script has printed a line, and calls act. It returns the
// exit code once every process that holds the script's output is gone.
func start(ctx context.Context, t *testing.T, c Command, script string, act func()) int {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	c.Args, c.Stdout, c.OwnGroup = []string{"sh", "-c", script}, writer, true
	go func() {
		_, _ = bufio.NewReader(reader).ReadString('\n')
		act()
	}()
	code, err := c.Run(ctx)
	if err != nil {
		t.Fatal(err)
	}
	_ = writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("a process outlived the program: %v", err)
	}
	return code
}

func TestKillAllEndsAllThatTheProgramsStarted(t *testing.T) {
	if code := start(t.Context(), t, Command{}, `(sleep 0.1; echo; sleep 60); true`, KillAll); code != 137 {
		t.Errorf("exit code %d, want 137", code)
	}
}

func TestSignalsArePassedOn(t *testing.T) {
	signals := make(chan os.Signal, 1)
	code := start(t.Context(), t, Command{Signals: signals}, `trap 'exit 9' USR1; echo; while :; do sleep 0.05; done`, func() { signals <- syscall.SIGUSR1 })
	if code != 9 {
		t.Errorf("exit code %d, want 9 from the trap", code)
	}
}

func TestStoppingEndsAllThatTheProgramStarted(t *testing.T) {
	for script, c := range map[string]struct {
		grace time.Duration
		code  int
	}{
		`trap '' TERM; sleep 60 & echo; wait`:   {10 * time.Millisecond, 137},
		`(trap '' TERM; echo; sleep 60) & wait`: {time.Minute, 143},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		if code := start(ctx, t, Command{Grace: c.grace}, script, cancel); code != c.code {
			t.Errorf("%s: exit code %d, want %d", script, code, c.code)
		}
	}
}
