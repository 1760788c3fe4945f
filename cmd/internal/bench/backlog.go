package bench

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/natsched/natsched/payload"
)

// These rows compare a tenant that holds 10 million jobs with one that holds a million, or none.
var (
	rowBacklogMemory  = &measure{"Memory, 10 million pending", megabytes, "1 million", 2}
	rowBacklogRestart = &measure{"kill -9 to ready, 10 million pending", seconds, "1 million", 2}
	rowBacklogAdds    = &measure{"Adds at 10 million", perSecond, "an empty store", 0.6}
	rowBacklogReplace = &measure{"Replacements by id at 10 million", perSecond, "an empty store", 0.6}
	rowBacklogRemove  = &measure{"Removals by id at 10 million", perSecond, "an empty store", 0.6}
	rowBacklogFiring  = &measure{"1 million of the 10 due together", perSecond, "no others pending", 0.8}
	rowBacklogStats   = &measure{"stats at 10 million", milliseconds, "1 million", 2}
	rowBacklogChart   = &measure{"timeline at 10 million", milliseconds, "1 million", 2}
	rowBacklogList    = &measure{"A page of list at 10 million", milliseconds, "1 million", 2}
	rowBacklogHistory = &measure{"One job's history at 10 million", milliseconds, "1 million", 2}
	rowBacklogTag     = &measure{"Listing a tag's 10 jobs at 10 million", milliseconds, "10,000", 2}
	rowCheckpointing  = &measure{"p99 lateness during checkpoints", milliseconds, "", 10}

	rowHugeAdds    = &measure{"Adds up to 30 million of 64 bytes", perSecond, "", 0}
	rowHugeMemory  = &measure{"Memory, 30 million pending", megabytes, "", 0}
	rowHugeRestart = &measure{"kill -9 to ready, 30 million pending", seconds, "", 0}
	rowHugeDisk    = &measure{"Disk, 30 million pending", megabytes, "", 0}
)

const month = 30 * 24 * time.Hour

func overAMonth() func(int) time.Time { return scattered(time.Now().Add(2*time.Hour), month) }

// idOf is as random as a caller's own id, and can be worked out again.
func idOf(i int) string {
	var id uuid.UUID
	random := rand.NewPCG(uint64(i), 1)
	binary.LittleEndian.PutUint64(id[:], random.Uint64())
	binary.LittleEndian.PutUint64(id[8:], random.Uint64())
	return id.String()
}

// together gives times in the past second, in random order. Standby holds such jobs until the measuring starts.
func together() func(int) time.Time { return scattered(time.Now().Add(-time.Second), time.Second) }

func measureBacklog(r *run) error {
	million := r.count(1_000_000)
	for _, measure := range []func(*contender) error{
		func(c *contender) error { return c.measureChanges(false, 0) },
		func(c *contender) error {
			if err := c.addBacklog(million, 1); err != nil {
				return err
			}
			return c.measureFiring(false, million)
		},
		func(c *contender) error {
			if err := c.addBacklog(max(c.count(10_000), 100), 10); err != nil {
				return err
			}
			return c.measureTag(false)
		},
		func(c *contender) error { return c.measureSize(false, million) },
		func(c *contender) error { return c.measureSize(true, 10*million) },
	} {
		if err := r.with(measure, natsched); err != nil {
			return err
		}
	}
	return nil
}

// addBacklog leaves the tenant in standby. One job in so many is due together, and the rest over a month.
func (c *contender) addBacklog(jobs, every int) error {
	if _, err := ask[payload.Stats](c, payload.OpStandby, struct{}{}); err != nil {
		return err
	}
	now, later := together(), overAMonth()
	tagged := func(i int) bool { return i < 100 && i%10 == 9 }
	_, err := c.add(load{jobs: jobs, target: "many", id: idOf, every: every, tagged: tagged, due: func(i int) time.Time {
		if i%every == 0 {
			return now(i)
		}
		return later(i)
	}})
	return err
}

func (c *contender) measureSize(large bool, jobs int) error {
	if err := c.addBacklog(jobs, 10); err != nil {
		return err
	}
	if err := c.recordMemory(rowBacklogMemory, large); err != nil {
		return err
	}
	if err := c.recordRestart(rowBacklogRestart, large, jobs); err != nil {
		return err
	}
	// A start is followed by a scan of the ids, which is not to be measured with what comes next.
	if err := c.sleepUntil(time.Now().Add(time.Duration(jobs) * time.Microsecond)); err != nil {
		return err
	}
	if err := c.measureFiring(large, jobs/10); err != nil {
		return err
	}
	if err := c.measureReads(large); err != nil || !large {
		return err
	}
	if err := c.measureTag(true); err != nil {
		return err
	}
	if err := c.measureChanges(true, jobs); err != nil {
		return err
	}
	p99, err := c.lateness(time.Duration(c.count(15_000))*time.Millisecond, func(until time.Time) error {
		_, err := c.add(load{jobs: jobs, inFlight: 64, target: "later", due: overAMonth(), until: until})
		return err
	})
	c.record(rowCheckpointing, true, p99)
	return err
}

func (c *contender) recordMemory(row *measure, ours bool) error {
	if err := c.sleepUntil(time.Now().Add(time.Second)); err != nil {
		return err
	}
	memory, err := c.children[0].residentMB()
	if err == nil {
		c.record(row, ours, memory)
	}
	return err
}

func (c *contender) recordRestart(row *measure, ours bool, pending int) error {
	took, err := c.restart(pending)
	if err == nil {
		c.record(row, ours, took)
	}
	return err
}

// measureFiring starts a tenant whose jobs are due, and records the rate if they are a million.
func (c *contender) measureFiring(large bool, jobs int) error {
	arrivals, err := c.receive("many", jobs, listening)
	if err != nil {
		return err
	}
	began := time.Now()
	if _, err := ask[payload.Stats](c, payload.OpStart, struct{}{}); err != nil {
		return err
	}
	ended, err := arrivals.wait(began, true)
	if err == nil && jobs == c.count(1_000_000) {
		c.record(rowBacklogFiring, large, float64(jobs)/ended.Sub(began).Seconds())
	}
	return err
}

// measureChanges adds jobs, and then replaces and removes jobs from all over the store.
func (c *contender) measureChanges(large bool, pending int) error {
	n := c.count(500_000)
	// These pass over every tenth job, which has fired.
	spread := func(offset int) func(int) string {
		order := rand.New(rand.NewPCG(uint64(offset), 2)).Perm(max(pending/10, n))
		return func(i int) string { return idOf(10*order[i] + offset) }
	}
	added, replaced, removed := spread(1), spread(1), spread(1)
	if large {
		added, removed = nil, spread(2)
	}
	for _, change := range []struct {
		row  *measure
		load load
	}{
		{rowBacklogAdds, load{id: added}},
		{rowBacklogReplace, load{id: replaced, expect: `"replaced"`}},
		{rowBacklogRemove, load{id: removed, expect: `"removed":1`, op: payload.OpRemove, request: byID}},
	} {
		change.load.jobs, change.load.target, change.load.due = n, "later", overAMonth()
		rate, err := c.add(change.load)
		if err != nil {
			return err
		}
		c.record(change.row, large, rate)
	}
	return nil
}

func (c *contender) measureReads(large bool) error {
	if err := c.sleepUntil(time.Now().Add(time.Duration(c.count(5000)) * time.Millisecond)); err != nil {
		return err
	}
	somewhen := overAMonth()
	for _, read := range []struct {
		row *measure
		ask func(i int) error
	}{
		{rowBacklogStats, func(int) error { return answered(c.stats()) }},
		{rowBacklogChart, func(i int) error {
			q := payload.TimelineQuery{From: payload.TimeOf(somewhen(i)), Step: payload.Duration(24 * time.Minute)}
			return answered(ask[payload.Timeline](c, payload.OpTimeline, q))
		}},
		{rowBacklogList, func(i int) error {
			return answered(ask[payload.JobPage](c, payload.OpList, payload.ListQuery{From: payload.TimeOf(somewhen(i))}))
		}},
		{rowBacklogHistory, func(i int) error {
			page, err := ask[payload.HistoryPage](c, payload.OpHistory, payload.HistoryQuery{ID: idOf(10 * (i % c.count(100_000)))})
			if err == nil && (len(page.Firings) != 1 || page.Cursor != "") {
				err = fmt.Errorf("a job that fired once has %d lines on a page of history with the cursor %q", len(page.Firings), page.Cursor)
			}
			return err
		}},
	} {
		if err := c.recordMedian(read.row, large, read.ask); err != nil {
			return err
		}
	}
	return nil
}

func (c *contender) measureTag(large bool) error {
	return c.recordMedian(rowBacklogTag, large, func(int) error {
		page, err := ask[payload.JobPage](c, payload.OpList, payload.ListQuery{Tag: tag})
		if err == nil && len(page.Jobs) != 10 {
			err = fmt.Errorf("%d jobs have the tag, and 10 should", len(page.Jobs))
		}
		return err
	})
}

func (c *contender) recordMedian(row *measure, ours bool, ask func(i int) error) error {
	took := make([]float64, 101)
	for i := range took {
		began := time.Now()
		if err := ask(i); err != nil {
			return err
		}
		took[i] = time.Since(began).Seconds() * 1000
	}
	c.record(row, ours, median(took))
	return nil
}

func byID(id string) []byte { return fmt.Appendf(nil, `{"id":%q}`, id) }

func answered[Reply any](_ Reply, err error) error { return err }

func measureHuge(r *run) error {
	return r.with(func(c *contender) error {
		jobs := c.count(30_000_000)
		rate, err := c.add(load{jobs: jobs, size: 64, target: "later", due: overAMonth()})
		if err != nil {
			return err
		}
		c.record(rowHugeAdds, true, rate)
		if err := c.recordMemory(rowHugeMemory, true); err != nil {
			return err
		}
		if err := c.recordRestart(rowHugeRestart, true, jobs); err != nil {
			return err
		}
		size, err := diskMB(c.dir)
		c.record(rowHugeDisk, true, size)
		return err
	}, natsched)
}
