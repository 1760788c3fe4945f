package faultrun

import (
	"os"
	"syscall"
)

var freezeSignal, wakeSignal os.Signal = syscall.SIGSTOP, syscall.SIGCONT

// attributes keep a process from outliving the run, and from a terminal's Ctrl-C.
var attributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
