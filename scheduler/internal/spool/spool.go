// Package spool reads single records from the journal. JetStream gives only whole commits, of which one
// record may be a thousandth, so the commits that have been read lately are kept in scratch files.
package spool

import (
	"bytes"
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	// A smaller commit costs little more to read again than one record does.
	leastCommit = 4 << 10
	mostFiles   = 16
	// idleFor is how long the files outlast the latest miss or hit.
	idleFor = time.Minute
)

// Spool is safe for concurrent use. It is only a cache: a file that cannot be written or read costs nothing but time.
type Spool struct {
	Journal record.Scanner
	Dir     string // With none, nothing is kept.

	reads singleflight.Group

	mu      sync.Mutex
	files   []*file // The oldest is first.
	commits map[uint64]extent
	idle    *time.Timer
}

// extent is where a commit lies.
type extent struct {
	file         *file
	offset, size int64
}

// Record gives the bytes at a place in a commit that has been written.
func (s *Spool) Record(ctx context.Context, at record.Location) ([]byte, error) {
	if e, ok := s.find(at.Commit); ok && int64(at.Offset)+int64(at.Size) <= e.size {
		if data, err := e.file.read(e.offset+int64(at.Offset), int(at.Size)); err == nil {
			return data, nil
		}
	}
	body, err, _ := s.reads.Do(strconv.FormatUint(at.Commit, 10), func() (read any, err error) {
		// Others may be waiting for this read, so it outlives its caller's patience. The journal has time-outs of its own.
		err = s.Journal.Scan(context.WithoutCancel(ctx), at.Commit, at.Commit, func(_ uint64, body []byte) error {
			s.keep(at.Commit, body)
			read = body
			return nil
		})
		return read, err
	})
	if err != nil {
		return nil, err
	}
	data, err := at.In(body.([]byte))
	return bytes.Clone(data), err // A part would keep the whole in memory.
}

func (s *Spool) find(commit uint64) (extent, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, ok := s.commits[commit]
	if ok {
		s.idle.Reset(idleFor)
	}
	return e, ok
}

func (s *Spool) keep(commit uint64, body []byte) {
	if s.Dir == "" || len(body) < leastCommit {
		return
	}
	e, ok := s.reserve(int64(len(body)))
	if !ok || e.file.write(e.offset, body) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !e.file.closed {
		s.commits[commit] = e
	}
}

func (s *Spool) reserve(size int64) (extent, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) == 0 || s.files[len(s.files)-1].size >= fileBytes {
		f, err := createFile(s.Dir)
		if err != nil {
			return extent{}, false
		}
		if s.idle == nil {
			s.commits, s.idle = map[uint64]extent{}, time.AfterFunc(idleFor, s.Clear)
		}
		if s.files = append(s.files, f); len(s.files) > mostFiles {
			oldest := s.files[0]
			maps.DeleteFunc(s.commits, func(_ uint64, e extent) bool { return e.file == oldest })
			oldest.close()
			s.files = s.files[1:]
		}
	}
	s.idle.Reset(idleFor)
	f := s.files[len(s.files)-1]
	f.size += size
	return extent{f, f.size - size, size}, true
}

// Clear lets go of the files. The Spool can still be used.
func (s *Spool) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.files {
		f.close()
	}
	if s.idle != nil {
		s.idle.Stop()
	}
	s.files, s.commits, s.idle = nil, nil, nil
}
