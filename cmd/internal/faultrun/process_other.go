//go:build !linux

package faultrun

import (
	"os"
	"syscall"
)

// Run refuses to start without these.
var (
	freezeSignal, wakeSignal os.Signal
	attributes               *syscall.SysProcAttr
)
