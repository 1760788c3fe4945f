//go:build !unix

package embedded

// checkOwner has nothing to refuse where new files inherit their directory's permissions.
func checkOwner(string) error { return nil }
