package child

import "os"

// Guard does nothing on Windows, where a program outlives a wrapper that is killed.
type Guard struct{}

// StartGuard gives a guard, which any number of commands may share.
func StartGuard() (*Guard, error) { return &Guard{}, nil }

// Close is for when no program is running.
func (*Guard) Close() {}

func (*Guard) watch(*os.Process, bool) (forget func()) { return func() {} }
