package child

import (
	"os"
	"syscall"
)

// Forwarded lists the signals that a wrapper passes on to its program.
func Forwarded() []os.Signal { return []os.Signal{syscall.SIGINT, syscall.SIGTERM} }

func attributes(group bool) *syscall.SysProcAttr {
	if group {
		return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	}
	return nil
}

// send kills the program, since Windows has no other signal to send. It ignores
// failure, which means that the program has just ended.
func send(process *os.Process, _ bool, _ os.Signal) { _ = process.Kill() }
