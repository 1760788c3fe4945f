package bench

import (
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/payload"
)

// These rows have natsched alone, under strain or beside itself at ease.
var (
	rowWhileListing    = &measure{"p99 lateness while listing 1 million", milliseconds, "", 50}
	rowWhileScraping   = &measure{"p99 lateness while scraping", milliseconds, "", 50}
	rowWhileRemoving   = &measure{"p99 lateness while removing half by range", milliseconds, "", 50}
	rowWhileCompacting = &measure{"p99 lateness during compaction", milliseconds, "", 50}
	rowWhileAdding     = &measure{"p99 lateness under saturating adds", milliseconds, "", 50}

	rowPayloads   = &measure{"Memory, 100,000 payloads of 64 KiB", megabytes, "256 bytes", 0}
	rowTrickle    = &measure{"kill -9 to ready, 1 million added one at a time", seconds, "added in bulk", 0}
	rowCycles     = &measure{"kill -9 to ready after 5 million cycles", seconds, "1 million pending", 1}
	rowCyclesDisk = &measure{"Disk after 5 million cycles", megabytes, "before them", 0}
	rowBareCycles = &measure{"The same restart with --keep-fired 0", seconds, "", 0}
	rowBareDisk   = &measure{"The same disk with --keep-fired 0", megabytes, "before them", 0}
)

func (c *contender) awaitStored(stream jetstream.Stream, want int) error {
	return c.await(func() error {
		info, err := stream.Info(c.ctx)
		if err == nil && info.State.Msgs != uint64(want) {
			err = fmt.Errorf("the stream holds %d firings, and should hold %d", info.State.Msgs, want)
		}
		return err
	})
}

func measureBusy(r *run) error {
	return r.with(func(c *contender) error {
		start := time.Now().Add(24 * time.Hour)
		if _, err := c.add(load{jobs: r.count(1_000_000), target: "later", due: scattered(start, time.Hour)}); err != nil {
			return err
		}
		removeFirst := func(span time.Duration) error {
			_, err := c.remove(payload.DueBetween(start.Add(-time.Second), start.Add(span)))
			return err
		}
		for _, strain := range []struct {
			row     *measure
			disturb func(until time.Time) error
		}{
			{rowWhileListing, c.list},
			{rowWhileScraping, c.scrape},
			{rowWhileRemoving, func(time.Time) error { return removeFirst(30 * time.Minute) }},
			{rowWhileCompacting, func(until time.Time) error {
				// Now most of each commit is waste, and the rest must be copied.
				if err := removeFirst(42 * time.Minute); err != nil {
					return err
				}
				return c.awaitCompaction(until)
			}},
			{rowWhileAdding, func(until time.Time) error {
				_, err := c.add(load{jobs: math.MaxInt32, target: "later", due: farOff(), until: until})
				return err
			}},
		} {
			p99, err := c.lateness(time.Duration(r.count(3000))*time.Millisecond, strain.disturb)
			if err != nil {
				return err
			}
			c.record(strain.row, true, p99)
		}
		return nil
	}, natsched)
}

// list takes turns at a filter, which looks at every job, and a further page.
func (c *contender) list(until time.Time) error {
	var page payload.JobPage
	for time.Now().Before(until) {
		_, err := ask[payload.JobPage](c, payload.OpList, payload.ListQuery{Search: "no such id"})
		if err == nil {
			page, err = ask[payload.JobPage](c, payload.OpList, payload.ListQuery{Paging: payload.Paging{Limit: payload.MaxPage, Cursor: page.Cursor}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *contender) scrape(until time.Time) error {
	for time.Now().Before(until) {
		response, err := http.Get("http://" + c.http + "/metrics")
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close() // it has been read
		if err != nil || response.StatusCode != http.StatusOK {
			return fmt.Errorf("scrape: %s: %w", response.Status, err)
		}
	}
	return nil
}

// awaitCompaction returns once the journal has stopped growing by copies.
func (c *contender) awaitCompaction(until time.Time) error {
	for before := int64(0); time.Now().Before(until); {
		stats, err := c.stats()
		if err != nil || stats.JournalBytes-before < 1<<20 {
			return err
		}
		before = stats.JournalBytes
		if err := c.sleepUntil(time.Now().Add(400 * time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

func measurePayloads(r *run) error {
	for _, size := range []int{payloadBytes, 64 << 10} {
		err := r.with(func(c *contender) error {
			if _, err := c.add(load{jobs: r.count(100_000), size: size, target: "later", due: farOff()}); err != nil {
				return err
			}
			return c.recordMemory(rowPayloads, size > payloadBytes)
		}, natsched)
		if err != nil {
			return err
		}
	}
	return nil
}

func measureTrickle(r *run) error {
	for _, window := range []int{inFlight, 1} {
		err := r.with(func(c *contender) error {
			jobs := r.count(1_000_000)
			c.say("adding %d jobs, %d at a time", jobs, window)
			if _, err := c.add(load{jobs: jobs, inFlight: window, target: "later", due: farOff()}); err != nil {
				return err
			}
			return c.recordRestart(rowTrickle, window == 1, jobs)
		}, natsched)
		if err != nil {
			return err
		}
	}
	return nil
}

func measureCycles(r *run) error {
	err := r.with(func(c *contender) error {
		jobs := c.count(1_000_000)
		if _, err := c.add(load{jobs: jobs, target: "later", due: overAMonth()}); err != nil {
			return err
		}
		return c.recordRestart(rowCycles, false, jobs)
	}, natsched)
	if err != nil {
		return err
	}
	if err := r.with(cycling(rowCycles, rowCyclesDisk), natsched); err != nil {
		return err
	}
	return r.with(cycling(rowBareCycles, rowBareDisk), setup{ours: true, flags: []string{"--keep-fired", "0"}})
}

func cycling(restartRow, diskRow *measure) func(*contender) error {
	return func(c *contender) error {
		pending, cycles := c.count(10_000), c.count(5_000_000)
		sample := func(after bool) error {
			size, err := diskMB(c.dir)
			c.record(diskRow, after, size)
			return err
		}
		if _, err := c.add(load{jobs: pending, target: "later", due: farOff()}); err != nil {
			return err
		}
		if err := sample(false); err != nil {
			return err
		}
		arrivals, err := c.receive("cycled", cycles, listening)
		if err != nil {
			return err
		}
		if _, err := c.add(load{jobs: cycles, target: "cycled", due: func(int) time.Time { return time.Now() }}); err != nil {
			return err
		}
		if _, err := arrivals.wait(time.Now(), true); err != nil {
			return err
		}
		if err := c.awaitPending(pending); err != nil {
			return err
		}
		if err := c.awaitCompaction(time.Now().Add(time.Minute)); err != nil {
			return err
		}
		if err := c.recordRestart(restartRow, true, pending); err != nil {
			return err
		}
		return sample(true)
	}
}

func diskMB(dir string) (size float64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// Compaction may delete a file during the walk.
		if info, err := entry.Info(); err == nil {
			size += float64(info.Size()) / 1e6
		}
		return nil
	})
	return size, err
}
