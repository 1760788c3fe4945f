package child

import "syscall"

// attributes has the program die with this process, whose lock or firing it relies on.
func attributes(group bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: group, Pdeathsig: syscall.SIGKILL}
}
