//go:build unix

package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// guardName is the name by which this program is started as a guard.
const guardName = "command-guard"

// The words of a guard's input. Each is followed by a process's id, or by a group's with a minus sign.
const (
	wordWatch  = "watch"
	wordForget = "forget"
)

// Being in init, this works in any program that imports the package, its tests included.
func init() {
	if len(os.Args) == 1 && os.Args[0] == guardName {
		signal.Ignore(Forwarded()...) // A service manager signals every process, and the owner may then take long to drain.
		killAtEndOf(os.Stdin)
		os.Exit(0)
	}
}

// Guard is a second process, which kills the running programs and all that they have started if
// this one dies. No code of ours runs after SIGKILL, but the kernel then closes the guard's input.
type Guard struct {
	cmd   *exec.Cmd
	input io.Writer
}

// StartGuard starts a guard, which any number of commands may share.
func StartGuard() (*Guard, error) {
	path, err := ownProgram()
	if err != nil {
		return nil, fmt.Errorf("find this program, to start the command's guard: %w", err)
	}
	// In a session of its own it outlives a signal to this process's group.
	cmd := &exec.Cmd{Path: path, Args: []string{guardName}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the command's guard: %w", err)
	}
	return &Guard{cmd, input}, nil
}

// Close is for when no program is running.
func (g *Guard) Close() {
	_ = g.cmd.Process.Kill() // It fails only if the guard has gone already.
	_ = g.cmd.Wait()
}

// watch ignores failure: a guard that someone has killed is no reason to stop working.
func (g *Guard) watch(process *os.Process, group bool) (forget func()) {
	id := process.Pid
	if group {
		id = -id
	}
	fmt.Fprintln(g.input, wordWatch, id)
	return func() { fmt.Fprintln(g.input, wordForget, id) }
}

func killAtEndOf(input io.Reader) {
	watched := map[int]bool{}
	for lines := bufio.NewReader(input); ; {
		var word string
		var id int
		if _, err := fmt.Fscanln(lines, &word, &id); err != nil {
			break
		}
		if word == wordWatch {
			watched[id] = true
		} else {
			delete(watched, id)
		}
	}
	for id := range watched {
		_ = syscall.Kill(id, syscall.SIGKILL) // It fails only if they have all ended.
	}
}
