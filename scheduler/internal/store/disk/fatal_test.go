package disk

import (
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// Pebble calls Fatalf when it cannot write its manifest.
func TestAFatalErrorOfPebblesIsDamage(t *testing.T) {
	write := func(d *Disk) error {
		return d.Write(t.Context(), func(yield func(key, value []byte) bool) { yield([]byte("a"), []byte("b")) })
	}
	for name, provoke := range map[string]func(*Disk){
		"in a write":        func(d *Disk) { _ = write(d) },
		"in the background": func(d *Disk) { _ = d.db.Compact(t.Context(), []byte("a"), []byte("z"), false) },
	} {
		t.Run(name, func(t *testing.T) {
			var failing atomic.Bool
			d := New(t.TempDir(), slog.New(slog.DiscardHandler))
			defer func() { Check(d.Close()) }()
			d.fs = errorfs.Wrap(d.fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if failing.Load() && strings.HasPrefix(filepath.Base(op.Path), "MANIFEST") {
					return errorfs.ErrInjected
				}
				return nil
			}))
			Check(errors.Join(write(d), write(d)))
			failing.Store(true)
			provoke(d)
			failing.Store(false)

			var found string
			read := func() error { return d.Get([][]byte{[]byte("a")}, func(_, value []byte) { found = string(value) }) }
			for _, err := range []error{read(), write(d)} {
				if !errors.As(err, new(*store.DamageError)) {
					t.Errorf("got %v, want damage", err)
				}
			}
			Check(errors.Join(d.Clear(), write(d), read()))
			Equal(t, "what was written afresh", found, "b")
		})
	}
}
