package embedded

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/adrg/xdg"
	"github.com/gofrs/flock"
)

const (
	lockFile = "natsched.lock"
	seedFile = "natsched.id"
)

// ErrStoreLocked means that another process, or another server in this one,
// holds the store.
var ErrStoreLocked = errors.New("store is already in use")

// Store is a data directory that this process alone holds.
type Store struct {
	dir      string
	identity string
	lock     *flock.Flock
}

// DefaultStore returns the directory "natsched" in the user's data directory.
// It does not create it.
func DefaultStore() (string, error) {
	if _, err := os.UserHomeDir(); err != nil && !filepath.IsAbs(os.Getenv("XDG_DATA_HOME")) {
		return "", fmt.Errorf("find the data directory: %w: name one with --store", err)
	}
	xdg.Reload()
	return filepath.Join(xdg.DataHome, "natsched"), nil
}

// LockStore takes dir, creating it for its owner only if it is missing. It
// fails at once with [ErrStoreLocked] if dir is held, and refuses another user's store.
// Keep the Store until [Store.Unlock]; the lock also ends with the process, however that ends.
func LockStore(dir string) (*Store, error) {
	if dir == "" {
		return nil, errors.New("a store directory is required")
	}
	resolved, err := makeDir(dir)
	if err != nil {
		return nil, fmt.Errorf("create store %s: %w", dir, err)
	}
	if err := checkOwner(resolved); err != nil {
		return nil, err
	}
	s := &Store{dir: resolved, lock: flock.New(filepath.Join(resolved, lockFile))}
	locked, err := s.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock store %s: %w", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("%w: %s is locked by another natsched; stop that one, or choose another directory with --store", ErrStoreLocked, dir)
	}
	if s.identity, err = identify(resolved); err != nil {
		return nil, errors.Join(fmt.Errorf("identify store %s: %w", dir, err), s.Unlock())
	}
	return s, nil
}

// makeDir returns the same path for every spelling of dir.
func makeDir(dir string) (string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(abs, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// identify mixes the host and path, which tell copies apart, with a random
// seed, which tells apart containers that agree on both.
func identify(dir string) (string, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, seedFile)
	seed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(seed) == 0 {
		seed = []byte(rand.Text() + "\n")
		err = os.WriteFile(path, seed, 0o600)
	}
	if err != nil {
		return "", err
	}
	return identityOf(host, dir, seed), nil
}

var hostLabel = regexp.MustCompile(`[a-z0-9][a-z0-9-]{0,23}`)

func identityOf(host, dir string, seed []byte) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", host, dir, seed))
	label := cmp.Or(hostLabel.FindString(strings.ToLower(host)), "host")
	return fmt.Sprintf("%s-%x", label, sum[:6])
}

// Identity returns a short name for the store, such as "db1-3fa94c07be12", made
// of lower-case letters, digits and hyphens.
//
// It stays the same across restarts, and differs for a copy of the directory
// at another path or on a host of another name. So whoever holds the lock knows
// that any earlier process with this identity is gone.
func (s *Store) Identity() string { return s.identity }

// Unlock releases the store. It may be called more than once.
func (s *Store) Unlock() error {
	if err := s.lock.Unlock(); err != nil {
		return fmt.Errorf("unlock store %s: %w", s.dir, err)
	}
	return nil
}
