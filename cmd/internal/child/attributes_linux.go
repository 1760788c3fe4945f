package child

import "syscall"

// attributes has the program die with this process, whose lock or firing it relies on.
func attributes(group bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: group, Pdeathsig: syscall.SIGKILL}
}

// ownProgram does not give the program's name to the process, so that killall natsched spares a guard.
func ownProgram() (string, error) { return "/proc/self/exe", nil }
