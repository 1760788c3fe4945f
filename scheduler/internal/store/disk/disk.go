// Package disk keeps a tenant's index in Pebble.
package disk

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/sleep"
)

const (
	cacheBytes = 48 << 20
	// leastFree leaves Pebble room to merge its files, and to note that it has: it cannot go on if that fails.
	leastFree = 512 << 20
	// A write waits while each look-up has more layers than this to go through.
	mostLayers = 12
)

// Disk is a [store.Engine]. It makes no file until it is first written to. Instances
// on one machine may share its directory, since each locks a part of its own.
type Disk struct {
	dir string
	fs  vfs.FS // Pebble's own files go through this.
	log *slog.Logger

	mu      sync.RWMutex // Opening and closing exclude all else.
	lock    *flock.Flock
	db      *pebble.DB
	options *pebble.Options
	looked  bool
	damage  atomic.Pointer[error] // Once this is set, only Clear makes the Disk usable again.
}

// New returns the Disk in a directory, which need not exist.
func New(dir string, log *slog.Logger) *Disk { return &Disk{dir: dir, fs: vfs.Default, log: log} }

func (d *Disk) path() string { return strings.TrimSuffix(d.lock.Path(), ".lock") }

// claim locks the first part that is free. Without create it may find none.
func (d *Disk) claim(create bool) error {
	if create {
		// The index holds ids and callbacks' URLs.
		if err := os.MkdirAll(d.dir, 0o700); err != nil {
			return err
		}
	}
	for n := 0; d.lock == nil; n++ {
		lock := flock.New(filepath.Join(d.dir, strconv.Itoa(n)+".lock"))
		if _, err := os.Stat(lock.Path()); err != nil && !create {
			return nil
		}
		if locked, err := lock.TryLock(); err != nil {
			return err
		} else if locked {
			d.lock = lock
		}
	}
	return nil
}

func (d *Disk) open(create bool) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != nil || d.looked && !create {
		return nil
	}
	d.looked = true
	if err := d.claim(create); err != nil && create {
		return fmt.Errorf("%w: %w", store.ErrNoDisk, err)
	} else if d.lock == nil {
		return nil
	}
	if _, err := os.Stat(d.path()); err != nil && !create {
		return nil
	}
	d.options = d.newOptions()
	d.db, err = pebble.Open(d.path(), d.options)
	return cmp.Or(d.damaged(), err)
}

// damaged is nil unless Pebble has found that its files cannot be trusted.
func (d *Disk) damaged() error {
	if damage := d.damage.Load(); damage != nil {
		return store.Damage(*damage)
	}
	return nil
}

func (d *Disk) newOptions() *pebble.Options {
	o := &pebble.Options{
		CacheSize: cacheBytes, DisableWAL: true, DisableTableStats: true, FormatMajorVersion: pebble.FormatFlushableIngestExcises, MaxOpenFiles: 4096,
		// Every checkpoint overlaps every other, so merging waits for several of them.
		L0CompactionThreshold: 8, L0StopWritesThreshold: 1000, LBaseMaxBytes: 512 << 20, Logger: logger{d}, FS: d.fs,
		EventListener: &pebble.EventListener{
			DataCorruption:  func(info pebble.DataCorruptionInfo) { d.damage.Store(&info.Details) },
			BackgroundError: func(err error) { d.log.Debug("the index on disk cannot be merged just now", "error", err) },
		},
	}
	o.TargetFileSizes[0], o.Levels[0].FilterPolicy = 8<<20, bloom.FilterPolicy(10)
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	o.EnsureDefaults()
	return o
}

// read runs a function with an iterator, unless there is nothing to read.
func (d *Disk) read(options *pebble.IterOptions, use func(*pebble.Iterator)) error {
	d.mu.RLock()
	if !d.looked {
		d.mu.RUnlock()
		if err := d.open(false); err != nil {
			return err
		}
		d.mu.RLock()
	}
	defer d.mu.RUnlock()
	if err := d.damaged(); err != nil || d.db == nil {
		return err
	}
	it, err := d.db.NewIter(options)
	if err != nil {
		return err
	}
	use(it)
	return cmp.Or(it.Close(), d.damaged())
}

// Get implements [store.Engine].
func (d *Disk) Get(keys [][]byte, visit func(key, value []byte)) error {
	return d.read(nil, func(it *pebble.Iterator) {
		for i := 0; i < len(keys) && it.Error() == nil; i++ {
			if it.SeekPrefixGE(keys[i]) {
				visit(keys[i], it.Value())
			}
		}
	})
}

// Scan implements [store.Engine].
func (d *Disk) Scan(from, before []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, before) >= 0 {
		return nil
	}
	return d.read(&pebble.IterOptions{LowerBound: from, UpperBound: before}, func(it *pebble.Iterator) {
		for more := it.First(); more && visit(it.Key(), it.Value()); {
			more = it.Next()
		}
	})
}

// Write makes sorted files and hands them to Pebble, which spares it a log and a table in memory.
func (d *Disk) Write(ctx context.Context, pairs iter.Seq2[[]byte, []byte]) error {
	if err := d.open(true); err != nil {
		return err
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	for {
		if usage, err := vfs.Default.GetDiskUsage(d.dir); err == nil && usage.AvailBytes < min(leastFree, usage.TotalBytes/4) {
			return fmt.Errorf("the disk under %s has only %d MiB free", d.dir, usage.AvailBytes>>20)
		}
		if err := d.damaged(); err != nil {
			return err
		}
		// Pebble leaves layers alone that hardly overlap, so only a merge that is under way is worth waiting for.
		if m := d.db.Metrics(); m.Levels[0].Sublevels <= mostLayers || m.Compact.NumInProgress == 0 {
			break
		}
		if !sleep.For(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
	}
	staging := filepath.Join(d.path(), "staging")
	defer os.RemoveAll(staging) //nolint:errcheck // The next write replaces what is left.
	files, err := d.writeFiles(ctx, staging, pairs)
	if err != nil {
		return err
	}
	err = d.db.Ingest(ctx, files)
	return cmp.Or(d.damaged(), err)
}

// writeFiles keeps apart the keys that differ in their first byte, so that Pebble can merge each kind alone.
func (d *Disk) writeFiles(ctx context.Context, dir string, pairs iter.Seq2[[]byte, []byte]) (files []string, err error) {
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	var w *sstable.Writer
	finish := func() {
		if w != nil {
			err, w = errors.Join(err, w.Close()), nil
		}
	}
	var space byte
	for key, value := range pairs {
		if w == nil || key[0] != space || w.Raw().EstimatedSize() > 8<<20 {
			if finish(); err != nil {
				break
			}
			space, files = key[0], append(files, filepath.Join(dir, strconv.Itoa(len(files))))
			file, err := vfs.Default.Create(files[len(files)-1], vfs.WriteCategoryUnspecified)
			if err != nil {
				return nil, err
			}
			w = sstable.NewWriter(objstorageprovider.NewFileWritable(file), d.options.MakeWriterOptions(0, d.db.TableFormat()))
		}
		if value == nil {
			err = w.Delete(key)
		} else {
			err = w.Set(key, value)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
	}
	finish()
	return files, err
}

// Clear implements [store.Engine].
func (d *Disk) Clear() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != nil {
		_ = d.db.Close() // Whatever is wrong with it is about to be deleted.
	}
	d.db = nil
	if d.damage.Store(nil); d.lock == nil {
		return nil
	}
	return os.RemoveAll(d.path())
}

// Close lets another instance have the files. A later use opens them again.
func (d *Disk) Close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.db != nil {
		err = d.db.Close()
	}
	if d.lock != nil {
		err = errors.Join(err, d.lock.Close())
	}
	d.db, d.lock, d.looked = nil, nil, false
	return err
}

type logger struct{ *Disk }

func (l logger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }

// Fatalf returns, since a panic on one of Pebble's goroutines would end every tenant. Pebble then fails the
// operation as it would for any error. Nothing more is believed of these files, and the index is built again.
func (l logger) Fatalf(format string, args ...any) { l.damage.Store(new(fmt.Errorf(format, args...))) }
