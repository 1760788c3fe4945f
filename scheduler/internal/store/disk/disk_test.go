package disk_test

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/scheduler/internal/store"
	"github.com/natsched/natsched/scheduler/internal/store/disk"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

func open(t *testing.T, dir string) *disk.Disk {
	d := disk.New(dir, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { Check(d.Close()) })
	return d
}

// write takes keys and values in turn. The value "-" deletes.
func write(e store.Engine, texts ...string) error {
	return e.Write(context.Background(), func(yield func(key, value []byte) bool) {
		for pair := range slices.Chunk(texts, 2) {
			value := []byte(pair[1])
			if pair[1] == "-" {
				value = nil
			}
			if !yield([]byte(pair[0]), value) {
				return
			}
		}
	})
}

func scan(e store.Engine, from, before string) (pairs []string, err error) {
	err = e.Scan([]byte(from), []byte(before), func(key, value []byte) bool {
		pairs = append(pairs, string(key)+"="+string(value))
		return true
	})
	return pairs, err
}

// The simulation's engine must behave as the real one does.
func TestEngines(t *testing.T) {
	for name, e := range map[string]store.Engine{"disk": open(t, t.TempDir()), "memory": new(memory.Engine)} {
		t.Run(name, func(t *testing.T) {
			Equal(t, "at first", Must(scan(e, "a", "z")), nil)
			Check(write(e, "a1", "x", "a2", "y", "b1", "z", "c", "w"))
			Check(write(e, "a1", "-", "a3", "-", "b1", "new"))
			Equal(t, "a range", Must(scan(e, "a", "c")), []string{"a2=y", "b1=new"})
			Equal(t, "a range that ends before it begins", Must(scan(e, "c", "a")), nil)
			var found []string
			Check(e.Get([][]byte{[]byte("a"), []byte("a1"), []byte("b1"), []byte("b1"), []byte("c")}, func(_, value []byte) { found = append(found, string(value)) }))
			Equal(t, "values", found, []string{"new", "new", "w"})
			Check(e.Clear())
			Check(write(e, "d", "v"))
			Equal(t, "after clearing", Must(scan(e, "a", "z")), []string{"d=v"})
		})
	}
}

func TestNoFileIsMadeUntilTheFirstWrite(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "index")
	Must(scan(open(t, dir), "a", "z"))
	_, err := os.Stat(dir)
	Equal(t, "whether it is absent", errors.Is(err, fs.ErrNotExist), true)
}

func TestInstancesShareADirectory(t *testing.T) {
	dir := t.TempDir()
	first, second := open(t, dir), open(t, dir)
	Check(write(first, "k", "first"))
	Check(write(second, "k", "second"))
	Check(second.Close())
	Equal(t, "the first", Must(scan(first, "a", "z")), []string{"k=first"})
	Equal(t, "a successor to the second", Must(scan(open(t, dir), "a", "z")), []string{"k=second"})
}

func TestDirectoryThatCannotBeMade(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	Check(os.WriteFile(file, nil, 0o600))
	d := open(t, filepath.Join(file, "index"))
	Equal(t, "a read", Must(scan(d, "a", "z")), nil)
	Equal(t, "whether a write says so", errors.Is(write(d, "k", "v"), store.ErrNoDisk), true)
}

func TestDamageIsAnErrorThatClearingMends(t *testing.T) {
	for _, pattern := range []string{"*.sst", "MANIFEST*"} {
		t.Run(pattern, func(t *testing.T) {
			dir := t.TempDir()
			d := open(t, dir)
			Check(write(d, "k", strings.Repeat("v", 4000)))
			Check(write(d, "l", "v"))
			Check(d.Close())
			for _, file := range Must(filepath.Glob(filepath.Join(dir, "0", pattern))) {
				content := Must(os.ReadFile(file))
				content[len(content)/3] ^= 1
				Check(os.WriteFile(file, content, 0o600))
			}
			// Pebble may take a damaged manifest for one that was cut short, which is an earlier checkpoint.
			if pairs, err := scan(d, "a", "z"); err == nil && len(pairs) > 0 {
				t.Errorf("%d pairs were read", len(pairs))
			}
			Check(d.Clear())
			Check(write(d, "k", "new"))
			Equal(t, "afterwards", Must(scan(d, "a", "z")), []string{"k=new"})
		})
	}
}

// Each write overlaps only the one before, as when jobs fire about as fast as they come. Pebble sees no need to merge those.
func TestWritesGoOnWhenLayersPileUpThatPebbleLeavesAlone(t *testing.T) {
	d := disk.New(t.TempDir(), slog.New(slog.DiscardHandler))
	defer d.Close() //nolint:errcheck // The directory is about to go.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for i := range byte(60) {
		err := d.Write(ctx, func(yield func(key, value []byte) bool) {
			_ = yield([]byte{'k', i}, []byte{1}) && yield([]byte{'k', i + 1}, []byte{1})
		})
		if err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
	}
}
