//go:build unix

package child

import (
	"os"
	"syscall"
)

// Forwarded lists the signals that a wrapper passes on to its program.
func Forwarded() []os.Signal {
	return []os.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1, syscall.SIGUSR2}
}

// send ignores failure, which means that the program has just ended.
func send(process *os.Process, group bool, signal os.Signal) {
	if number, ok := signal.(syscall.Signal); ok && group {
		_ = syscall.Kill(-process.Pid, number)
		return
	}
	_ = process.Signal(signal)
}
