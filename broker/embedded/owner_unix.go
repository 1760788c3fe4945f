//go:build unix

package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// storeEntries are the patterns of what natsched keeps in a store, whose directory may hold other things too.
var storeEntries = []string{"jetstream", lockFile, seedFile, "natsched-jobs-*.last", "index"}

// checkOwner refuses a store that has another user's files. The server passes over a stream that it
// cannot read, so one that root has written would look lost to the store's own user.
func checkOwner(dir string) error {
	self, err := ownerOfNewFiles(dir)
	if err != nil {
		return err
	}
	store, used := os.DirFS(dir), false
	for _, pattern := range storeEntries {
		names, _ := fs.Glob(store, pattern) // The patterns are well formed.
		for _, name := range names {
			used = true
			if err := checkTree(dir, name, self); err != nil {
				return err
			}
		}
	}
	// Root can also begin a store in the directory of a user who could then not open it.
	if info, err := os.Stat(dir); err == nil && !used && self == 0 && ownerOf(info) != self {
		return ownerError(dir, dir, ownerOf(info), self)
	}
	return nil
}

func checkTree(dir, name string, self uint32) error {
	return fs.WalkDir(os.DirFS(dir), name, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil // A server may be running here, and the lock will say so.
		case err != nil:
			return fmt.Errorf("read store %s: %w", dir, err)
		case ownerOf(info) != self:
			return ownerError(dir, filepath.Join(dir, path), ownerOf(info), self)
		}
		return nil
	})
}

// ownerOfNewFiles need not be this process's user, since a mount may give all files to one.
func ownerOfNewFiles(dir string) (uint32, error) {
	probe, err := os.CreateTemp(dir, ".owner-")
	if err != nil {
		self := uint32(os.Geteuid())
		if info, statErr := os.Stat(dir); statErr == nil && errors.Is(err, fs.ErrPermission) && ownerOf(info) != self {
			return 0, ownerError(dir, dir, ownerOf(info), self)
		}
		return self, nil // A store on a full disk must open, so that room can be made.
	}
	info, err := probe.Stat()
	if err = errors.Join(err, probe.Close(), os.Remove(probe.Name())); err != nil {
		return 0, fmt.Errorf("write to store %s: %w", dir, err)
	}
	return ownerOf(info), nil
}

func ownerOf(info fs.FileInfo) uint32 { return info.Sys().(*syscall.Stat_t).Uid }

func ownerError(dir, path string, owner, self uint32) error {
	return fmt.Errorf("%s belongs to user %s, and this is user %s: run natsched as the store's own user or, "+
		"if that is %[3]s, give it the whole store with: chown -R %[3]s %[4]s", path, userName(owner), userName(self), dir)
}

func userName(uid uint32) string {
	id := strconv.FormatUint(uint64(uid), 10)
	if known, err := user.LookupId(id); err == nil {
		return known.Username
	}
	return id
}
