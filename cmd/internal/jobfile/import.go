package jobfile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

const (
	// A chunk most likely goes in one message, which needs no dry run of its own.
	chunkJobs  = 1000
	chunkBytes = 224 << 10
	// So many chunks are checked at once. They are stored one at a time, which keeps their order.
	checkedAtOnce = 3
)

// chunk is some jobs of a file, with their lines.
type chunk struct {
	jobs  []payload.Exported
	lines []int
	bytes int
}

// Importer stores the jobs of a file that [Export] wrote, or a person did.
type Importer struct {
	Client   *client.Client
	Progress *show.Progress
	// IfExists applies to the lines that do not say.
	IfExists payload.IfExists
	// Binary allows a base64 payload that is not text on a line that no export wrote.
	Binary bool
}

// Check has the scheduler try every line without storing any, and counts the jobs.
func (m Importer) Check(ctx context.Context, r io.Reader) (int, error) {
	seen := seenIDs{}
	checked, toCome := 0, map[string]setting{}
	note := func(s setting) error {
		keeps, err := m.keeps(ctx, s)
		if s.Calendar != nil && !keeps {
			toCome[s.Calendar.Name] = s
		}
		return err
	}
	checks := inOrder{most: checkedAtOnce}
	err := checks.wait(m.eachChunk(r, note, func(c chunk) error {
		for i, job := range c.jobs {
			if s, isNew := toCome[job.Calendar]; isNew {
				if err := s.checkJob(job.Spec, time.Now()); err != nil && job.Next.IsZero() {
					return onLine(c.lines[i], err)
				}
				c.jobs[i].Calendar, c.jobs[i].OffDay = "", "" // The scheduler does not have it yet.
			}
			if err := seen.add(payload.Ref{ID: job.ID, Firing: job.Firing}, c.lines[i]); err != nil {
				return onLine(c.lines[i], err)
			}
		}
		checked += len(c.jobs)
		m.Progress.Report("Checked", checked, 0)
		return checks.start(func() error { return locate(m.Client.CheckImport(ctx, c.jobs), c.lines) })
	}))
	return checked, err
}

// Import stores nothing until all of r has passed [Importer.Check]. Input that
// cannot be read twice is kept in a temporary file meanwhile. It counts the jobs
// that were stored, and those that were read.
func (m Importer) Import(ctx context.Context, r io.Reader) (stored, total int, err error) {
	again, isFile := r.(*os.File)
	if !isFile || !isRegular(again) {
		spool, discard, err := newSpool()
		if err != nil {
			return 0, 0, fmt.Errorf("keep the input while it is checked: %w", err)
		}
		defer discard()
		r, again = io.TeeReader(r, spool), spool
	}
	total, err = m.Check(ctx, r)
	if err == nil {
		_, err = again.Seek(0, io.SeekStart)
	}
	if err != nil {
		return 0, 0, fmt.Errorf("nothing was imported: %w", err)
	}

	sent := 0
	store := func(s setting) error { return m.store(ctx, s) }
	imports := inOrder{most: 1}
	err = imports.wait(m.eachChunk(again, store, func(c chunk) error {
		return imports.start(func() error {
			count, err := m.Client.Import(ctx, c.jobs)
			if stored += count; err != nil {
				return fmt.Errorf("%w\n%s of %d had been imported; importing the file again replaces those that have an id",
					locate(err, c.lines), show.Count(stored, "job"), total)
			}
			sent += len(c.jobs)
			m.Progress.Report("Imported", sent, total)
			return nil
		})
	}))
	return stored, total, err
}

func (m Importer) eachChunk(r io.Reader, visitSetting func(setting) error, visit func(chunk) error) error {
	var c chunk
	err := eachJob(r, func(number int, text []byte) error {
		if s, err := readSetting(text); err != nil {
			return onLine(number, err)
		} else if s != nil {
			return visitSetting(*s)
		}
		var job payload.Exported
		if err := decodeLine(number, text, &job); err != nil {
			return err
		}
		if !m.Binary && job.Next.IsZero() {
			if err := checkText(text, job.Payload); err != nil {
				return onLine(number, err)
			}
		}
		job.IfExists = cmp.Or(job.IfExists, m.IfExists)
		if err := job.Validate(); err != nil {
			return onLine(number, err)
		}
		if c = (chunk{append(c.jobs, job), append(c.lines, number), c.bytes + len(text)}); len(c.jobs) < chunkJobs && c.bytes < chunkBytes {
			return nil
		}
		full := c
		c = chunk{jobs: make([]payload.Exported, 0, len(full.jobs)+1)}
		return visit(full)
	})
	if err != nil || len(c.jobs) == 0 {
		return err
	}
	return visit(c)
}

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

func newSpool() (spool *os.File, discard func(), err error) {
	if spool, err = os.CreateTemp("", "natsched-import-"); err != nil {
		return nil, nil, err
	}
	// Where an open file can be removed, not even a kill leaves the jobs lying about.
	removed := os.Remove(spool.Name()) == nil
	return spool, func() {
		if _ = spool.Close(); !removed {
			_ = os.Remove(spool.Name())
		}
	}, nil
}
