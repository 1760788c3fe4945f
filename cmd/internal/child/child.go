// Package child runs the user's program for work and lock, without a shell.
package child

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Command is a program to run.
type Command struct {
	Args           []string // the program and its arguments
	Env            []string // added to this process's environment
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// OwnGroup starts a process group, so that signals reach all that the
	// program starts, and Ctrl-C at the terminal reaches none of it.
	OwnGroup bool
	// Signals are passed on to the program.
	Signals <-chan os.Signal
	// Grace is the time between asking the program to stop and killing it.
	Grace time.Duration
	// Guard, if set, kills the program and its group should this process die while the program runs.
	Guard *Guard
}

// running says of each program's process whether it has a group of its own.
var running sync.Map

// KillAll is for a process that is about to exit. What its programs have started would otherwise go on beside a retry.
func KillAll() {
	for process, group := range running.Range {
		send(process.(*os.Process), group.(bool), syscall.SIGKILL)
	}
}

// Run waits for the program, and stops it if ctx ends first. It returns the exit
// code as a shell would: 128 plus the number of a signal that ended it.
func (c Command) Run(ctx context.Context) (int, error) {
	// On Linux the program dies with the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	cmd.SysProcAttr = attributes(c.OwnGroup)
	cmd.WaitDelay = time.Second // for pipes that a program's own children keep open
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if c.Guard != nil {
		forget := c.Guard.watch(cmd.Process, c.OwnGroup)
		defer forget()
	}
	running.Store(cmd.Process, c.OwnGroup)
	defer running.Delete(cmd.Process)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	stop := ctx.Done()
	var kill <-chan time.Time
	for {
		select {
		case signal := <-c.Signals:
			send(cmd.Process, c.OwnGroup, signal)
		case <-stop:
			send(cmd.Process, c.OwnGroup, syscall.SIGTERM)
			stop, kill = nil, time.After(c.Grace)
		case <-kill:
			send(cmd.Process, c.OwnGroup, syscall.SIGKILL)
		case err := <-exited:
			if kill != nil {
				send(cmd.Process, c.OwnGroup, syscall.SIGKILL) // This ends whatever the program left behind.
			}
			return exitCode(cmd.ProcessState, err)
		}
	}
}

func exitCode(state *os.ProcessState, err error) (int, error) {
	if _, failed := errors.AsType[*exec.ExitError](err); err != nil && !failed && !errors.Is(err, exec.ErrWaitDelay) {
		return 0, err
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return state.ExitCode(), nil
}
