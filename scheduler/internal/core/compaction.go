package core

import (
	"slices"
	"time"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// CompactionLimits say how much waste the journal may hold from its floor on.
type CompactionLimits struct {
	SlackBytes   int64 // This is beyond twice the live bytes.
	SlackCommits int   // This is beyond a share of the live bytes, since replay pays for each commit.
	SegmentBytes int64 // This much is read, sorted and written again at a time.
}

// DefaultCompaction suits any tenant. Tests use smaller limits.
var DefaultCompaction = CompactionLimits{SlackBytes: 4 << 20, SlackCommits: 20_000, SegmentBytes: 32 << 20}

const (
	// Merging small commits copies every live job, so this is also the most that
	// it writes for each commit that it saves.
	bytesPerSpareCommit = 1 << 10
	// While a backlog is being sent, its jobs are about to go without being copied.
	burstSlack = 128
	// An export that has not asked for more in this time has been given up.
	exportPatience = time.Minute
)

// activity is what compaction gives way to.
type activity struct {
	burst        bool // A large backlog is pouring out.
	inFlight     int
	cacheBytes   int
	oldestNeeded uint64 // A late reply could need this commit.
}

// compactor keeps the part of the journal that a restart replays in proportion to
// the live jobs. It copies those out of the oldest commits, in due order, and then
// raises the floor past every commit that nothing needs. Later it trims those away.
type compactor struct {
	*step
	jobs   *index.Index
	log    *committer
	pager  *pager
	budget *budget

	reading        bool
	commands       []record.Command // These are left of the segment in hand.
	segmentEnd     uint64
	carriedThrough uint64 // Request ids up to here have been written again.
	passEnd        uint64 // A pass over the whole journal goes on to here.

	// The commits from the floor up to here are known to be of no use, and this is their size.
	unusedEnd   uint64
	unusedBytes int64

	// This job cannot be copied while its record is there.
	oversized   index.Handle
	oversizedAt record.Location

	exports []export

	trimming     bool
	trimmedFloor uint64
	trimmedAt    time.Time
	trimmedBytes int64  // The journal held this much after the last trim.
	firstKept    uint64 // This is the oldest commit that history can read.
}

func (c *compactor) tend(busy activity) {
	c.exports = slices.DeleteFunc(c.exports, func(e export) bool { return c.Steady.Sub(e.asked) > exportPatience })
	if len(c.exports) > 0 && !c.Room.Short() {
		return
	}
	c.trim(busy)
	switch {
	case c.reading:
	case c.segmentEnd != 0:
		c.copyLive()
	case !c.raiseFloor(false) && c.isDue(busy):
		c.readSegment()
	}
}

// export is one that is under way. It reads the journal in order, so nothing is moved or dropped meanwhile.
type export struct {
	end   uint64
	asked time.Time
}

func (c *compactor) holdFor(r *Export) {
	if c.exports = slices.DeleteFunc(c.exports, func(e export) bool { return e.end == r.End }); !r.Last {
		c.exports = append(c.exports, export{r.End, c.Steady})
	}
}

func (c *compactor) isDue(busy activity) bool {
	ledger, limits, live := &c.jobs.Ledger, c.Compaction, c.jobs.NeededBytes()
	switch {
	case ledger.Floor > c.log.durable || c.isStuck():
		return false
	case c.Room.Short():
		return c.isWorthwhile()
	case busy.burst:
		return ledger.Bytes > 2*live+burstSlack*limits.SlackBytes
	}
	tooManyCommits := len(ledger.Commits) > limits.SlackCommits+int(live/bytesPerSpareCommit)
	// Sorting would cost each job on disk a look-up and a new row, which is more than it saves.
	tooScattered := c.jobs.Version == 0 && ledger.Scattered > max(4*int64(busy.cacheBytes), live/4)
	if c.passEnd < ledger.Floor && (tooManyCommits || tooScattered) {
		c.passEnd = c.log.durable
	}
	return c.passEnd >= ledger.Floor || ledger.Bytes > 2*live+limits.SlackBytes
}

func (c *compactor) isStuck() bool {
	return c.oversized != 0 && c.jobs.At(c.oversized).Record == c.oversizedAt && int(c.oversizedAt.Size)+record.StateMargin > c.MaxCommit
}

func (c *compactor) isWorthwhile() bool {
	return c.jobs.Ledger.Bytes-c.jobs.NeededBytes() > max(c.Room.Headroom/8, 16<<10)
}

// needsTheRoom holds firing back while its records would use up the room that compaction needs to make more.
func (c *compactor) needsTheRoom() bool {
	if c.Room.Headroom == 0 || c.budget.free() > c.Room.Headroom/2 {
		return false
	}
	return c.isWorthwhile() && !c.isStuck() || c.firstKept < c.jobs.Ledger.Floor
}

func (c *compactor) readSegment() {
	size := c.Compaction.SegmentBytes
	if c.Room.Headroom > 0 {
		size = min(size, c.Room.Headroom/4)
	}
	segment := &Segment{end: c.jobs.Ledger.Floor - 1}
	for segment.end < c.log.durable && size > 0 {
		segment.end++
		use := c.jobs.Ledger.Of(segment.end)
		size -= int64(use.Size)
		if use.Records == 0 && use.KeepUntil <= c.jobs.Requests.Now && use.Size > 32<<10 {
			continue // It holds nothing, and is large enough to be worth another request.
		}
		segment.Runs = segment.Runs.With(segment.end)
	}
	c.reading, c.out.Reads = true, append(c.out.Reads, segment)
}

func (c *compactor) segmentRead(in *SegmentRead) {
	if c.reading = false; in.Err == nil {
		c.commands, c.segmentEnd = in.Commands, in.Segment.end
	}
}

// copyLive gives way to other writes.
func (c *compactor) copyLive() {
	if len(c.log.queue) > 2 || !c.log.mayRecord() {
		return
	}
	for bytes, n := 0, 0; bytes < c.Limits.CopyTurn && n < c.Limits.Slice && len(c.commands) > 0; n++ {
		if key := c.commands[0].Key; key != nil && !c.jobs.Knows(key) {
			c.lookAhead()
			return
		}
		bytes += c.copyIfLive(&c.commands[0])
		c.commands = c.commands[1:]
	}
	if c.busy = true; len(c.commands) == 0 {
		c.commands, c.carriedThrough, c.segmentEnd = nil, c.segmentEnd, 0
		c.jobs.DropPassedWithdrawals(true)
		c.raiseFloor(true)
	}
}

// lookAhead has the next jobs brought from disk.
func (c *compactor) lookAhead() {
	if c.pager.asked[string(c.commands[0].Key)] {
		return
	}
	for _, command := range c.commands[:min(len(c.commands), 2*c.Limits.KeysPerLookup)] {
		if command.Key != nil {
			c.pager.has(command.Key)
		}
	}
}

// copyIfLive looks at the index again, and writes a job as it is at this moment,
// so that no change or removal since the reading can be undone.
func (c *compactor) copyIfLive(old *record.Command) (bytes int) {
	var job record.Job
	switch r := record.NewReader(old.Content); {
	case old.Op == record.OpRequest:
		id, _, _, _ := r.Request()
		if seen, recent := c.jobs.Requests.Find(id); recent {
			c.log.write(c.log.commands().Request(id, seen))
		}
	case old.Op == record.OpWithdraw:
		if w := r.Withdrawal(); c.jobs.Withdrawals.At[w] == old.At && !c.jobs.Settings.Intake.Covers(w.Through) {
			c.log.write(c.log.commands().Withdrawal(w))
		}
	case job.Decode(old.Content) == nil:
		h := c.jobs.Find(job.Key)
		if h == 0 || c.jobs.At(h).Record != old.At {
			return 0
		}
		if job.State = c.jobs.StateOf(h); c.fits(&job) {
			c.log.write(c.log.commands().Job(record.OpCopy, &job))
			return int(old.At.Size)
		}
		c.oversized, c.oversizedAt = h, old.At
		c.warn("a job is over the server's max_payload, so the journal cannot be compacted: raise that, or remove the job", c.jobs.JobID(h))
	}
	return 0
}

// raiseFloor lets go of the oldest commits if nothing needs them, and it is
// worth a command. The settings go with it, since their last copy may be there.
func (c *compactor) raiseFloor(always bool) bool {
	ledger, limits := &c.jobs.Ledger, c.Compaction
	if c.unusedEnd <= ledger.Floor {
		c.unusedEnd, c.unusedBytes = ledger.Floor, 0
	}
	for ; c.unusedEnd <= c.log.durable; c.unusedEnd++ {
		use := ledger.Of(c.unusedEnd)
		if use.Records > 0 || use.KeepUntil > c.jobs.Requests.Now && c.unusedEnd > c.carriedThrough {
			break
		}
		c.unusedBytes += int64(use.Size)
	}
	floor := c.unusedEnd
	if floor == ledger.Floor || !always && c.unusedBytes < limits.SlackBytes/4 && int(floor-ledger.Floor) < limits.SlackCommits/4 {
		return false
	}
	settings := c.jobs.Settings
	settings.Floors = c.floorsWith(floor)
	settings.Amended = slices.DeleteFunc(slices.Clone(settings.Amended), func(s record.Stretch) bool { return uint64(s.Through) < c.firstKept })
	if max(len(c.log.commands().Settings(settings)), len(c.jobs.AppendCalendars(nil)))+record.StateMargin > c.MaxCommit {
		return false
	}
	if len(c.jobs.Calendars) > 0 {
		c.log.write(c.jobs.AppendCalendars(c.log.commands()))
	}
	for t := range c.jobs.Learned.All {
		c.log.write(c.log.commands().Learned(t.Subject, t.Stream))
	}
	// The settings come first, so that no commit names a floor that is above them.
	c.log.write(c.log.commands().Settings(settings))
	c.log.raiseFloor(floor)
	return true
}
