package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

func TestSmallCacheSendsEverything(t *testing.T) {
	withRig(t, func(r *rig) {
		for i := range 400 {
			id := fmt.Sprint(i)
			r.add(payload.Spec{ID: id, Target: fmt.Sprint("t", i%7), Delay: time.Duration(1+i*37%100) * sec, Payload: []byte(strings.Repeat(id, 100))})
		}
		r.wait(101 * sec)
		sent := r.take()
		Equal(t, "firings", len(sent), 400)
		for _, a := range sent {
			Equal(t, "payload", a.payload, strings.Repeat(a.JobID, 100))
		}
		r.checkEmpty()
	}, func(c *Config) { c.CacheBytes = 1000 })
}

// passesToFire is how many times over the journal is read, to fire a backlog
// that was added in random order.
func passesToFire(t *testing.T, jobs int) (passes float64) {
	withRig(t, func(r *rig) {
		random := rand.New(rand.NewPCG(1, 1))
		specs := make([]payload.Spec, jobs)
		for i := range specs {
			delay := time.Hour + time.Duration(random.IntN(1000))*ms
			specs[i] = payload.Spec{ID: fmt.Sprint(i), Target: "work", Delay: delay, Payload: make([]byte, 1000)}
		}
		for chunk := range slices.Chunk(specs, 200) {
			Must(r.Batch(r.ctx, chunk, "").Wait(r.ctx))
		}
		r.jump(time.Hour + sec)
		r.wait(sec)
		Equal(t, "firings", len(r.take()), jobs)
		r.journal.with(func() { passes = float64(r.journal.scanned) / float64(jobs*1000) })
	}, func(c *Config) {
		c.CacheBytes, c.jobsPerCache = 1<<20, 4000
		c.compaction = core.CompactionLimits{SlackBytes: 1 << 40, SlackCommits: 1 << 30, SegmentBytes: 1 << 20}
	})
	return passes
}

func TestReadingForEachJobDoesNotGrowWithTheirNumber(t *testing.T) {
	if few, many := passesToFire(t, 4000), passesToFire(t, 32_000); few < 1 || many > 1.5*few {
		t.Errorf("the journal was read %.1f times over for a few jobs, and %.1f times for eight times as many", few, many)
	}
}
