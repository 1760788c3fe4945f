//go:build unix && !linux

package child

import (
	"os"
	"syscall"
)

func attributes(group bool) *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: group} }

func ownProgram() (string, error) { return os.Executable() }
