package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/sleep"
)

// cleaningLimits say how much waste the journal may hold from its floor on.
type cleaningLimits struct {
	slackBytes   int64 // beyond twice the live bytes
	slackCommits int   // beyond a share of the live bytes; replay pays for each commit
	segmentBytes int64 // read, sorted and written again at a time
}

var defaultCleaning = cleaningLimits{slackBytes: 4 << 20, slackCommits: 20_000, segmentBytes: 32 << 20}

const (
	// Merging small commits copies every live job, so this is also the most that
	// it writes for each commit that it saves.
	bytesPerSpareCommit = 1 << 10
	// While a backlog is being sent, its jobs are about to go without being copied.
	burstJobs  = 10_000
	burstSlack = 128
	copyTurn   = 128 << 10
)

// cleaner keeps the part of the journal that a restart replays in proportion to
// the live jobs. It copies those out of the oldest commits, in due order, and
// then raises the floor past every commit that nothing needs.
type cleaner struct {
	reading        bool
	survivors      []survivor // of the segment in hand
	segmentEnd     uint64
	carriedThrough uint64 // request ids up to here have been written again
	passEnd        uint64 // a pass over the whole journal goes on to here

	// The commits from the floor up to here are known to be of no use, and this is their size.
	spareEnd struct {
		seq   uint64
		bytes int64
	}

	oversized   handle // This job cannot be copied.
	oversizedAt location

	durableFloor uint64
	trimming     bool
	trimmedFloor uint64
	trimmedAt    time.Time
}

// survivor is a command in an old commit that may still matter.
type survivor struct {
	op      op
	due     int64
	content []byte
	at      location
}

func (l *leader) clean() {
	c := &l.cleaner
	if l.stopping || l.sweep != nil {
		return
	}
	l.trim()
	switch {
	case c.reading:
	case c.segmentEnd != 0:
		l.copySurvivors()
	case !l.raiseFloor(false) && l.needsCleaning():
		l.readSegment()
	}
}

func (l *leader) needsCleaning() bool {
	c, limits := &l.cleaner, l.cfg.cleaning
	if l.ledger.floor > l.durable || l.isStuck() {
		return false
	}
	live := l.neededBytes()
	if l.shortOfRoom() {
		return l.wasteIsWorthCleaning()
	}
	if l.inLanes-l.heldJobs > burstJobs {
		return l.ledger.bytes > 2*live+burstSlack*limits.slackBytes
	}
	tooManyCommits := len(l.ledger.commits) > limits.slackCommits+int(live/bytesPerSpareCommit)
	tooScattered := l.ledger.scattered > max(4*int64(l.cacheBudget()), live/4)
	if c.passEnd < l.ledger.floor && (tooManyCommits || tooScattered) {
		c.passEnd = l.durable
	}
	return c.passEnd >= l.ledger.floor || l.ledger.bytes > 2*live+limits.slackBytes
}

func (l *leader) isStuck() bool {
	c := &l.cleaner
	return c.oversized != 0 && l.at(c.oversized).record == c.oversizedAt && !l.fitsCommit(int(c.oversizedAt.size))
}

func (l *leader) meanRecord() int64 {
	return l.liveBytes/int64(max(l.byDue.Len()+l.dead.Len()+l.kept.Len(), 1)) + 64
}

func (l *leader) readSegment() {
	c := &l.cleaner
	size := l.cfg.cleaning.segmentBytes
	if _, _, headroom := l.cfg.Journal.Room(); headroom > 0 {
		size = min(size, headroom/4)
	}
	var runs [][2]uint64 // of commits that hold something
	end := l.ledger.floor - 1
	for end < l.durable && size > 0 {
		end++
		use := l.ledger.of(end)
		size -= int64(use.size)
		if use.records == 0 && use.keepUntil <= l.requests.now && use.size > 32<<10 {
			continue
		}
		if last := len(runs) - 1; last >= 0 && runs[last][1] == end-1 {
			runs[last][1] = end
		} else {
			runs = append(runs, [2]uint64{end, end})
		}
	}
	c.reading = true
	l.workers.Go(func() {
		survivors, err := l.readSurvivors(runs)
		if err != nil {
			sleep.For(l.ctx, time.Second)
		}
		l.mail.Post(func() {
			c.reading = false
			if l.checkRead(err); err == nil {
				c.survivors, c.segmentEnd = survivors, end
			}
		})
	})
}

func (l *leader) readSurvivors(runs [][2]uint64) (survivors []survivor, err error) {
	collect := func(op op, content []byte, at location) error {
		var rec record
		if op == opPut || op == opCopy {
			if err := rec.decode(content); err != nil {
				return err
			}
		} else if op != opRequest && op != opWithdraw {
			return nil
		}
		survivors = append(survivors, survivor{op, rec.state.due, content, at})
		return nil
	}
	for _, run := range runs {
		err := l.cfg.Journal.Scan(l.ctx, run[0], run[1], func(seq uint64, body []byte) error {
			return eachCommand(seq, body, preambleSize, collect)
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(survivors, func(a, b survivor) int {
		return cmp.Or(cmp.Compare(a.due, b.due), cmp.Compare(a.at.commit, b.at.commit), cmp.Compare(a.at.offset, b.at.offset))
	})
	return survivors, nil
}

// copySurvivors writes each job as it is at this moment, so that no change or
// removal since the reading can be undone. It gives way to other writes.
func (l *leader) copySurvivors() {
	c := &l.cleaner
	if len(l.queue) > 2 || !l.mayRecord() {
		return
	}
	l.busy = true
	for bytes, n := 0, 0; bytes < copyTurn && n < sliceSize && len(c.survivors) > 0; n++ {
		old := c.survivors[0]
		c.survivors = c.survivors[1:]
		var rec record
		switch r := (reader{data: old.content}); {
		case old.op == opRequest:
			id, _, _, _ := r.request()
			if seen, recent := l.requests.find(id); recent {
				l.write(l.commands().request(id, seen))
			}
		case old.op == opWithdraw:
			if w := r.withdrawal(); l.withdrawals.at[w] == old.at && !l.settings.Intake.Covers(w.through) {
				l.write(l.commands().withdrawal(w))
			}
		case rec.decode(old.content) == nil:
			if h := l.find(rec.key); h == 0 || l.at(h).record != old.at {
				continue
			} else if rec.state = l.stateOf(h); l.fitsCommit(len(rec.body) + len(rec.profile)) {
				l.write(l.commands().record(opCopy, &rec))
				bytes += int(old.at.size)
			} else {
				c.oversized, c.oversizedAt = h, old.at
				l.cfg.Logger.Warn("a job is over the server's max_payload, so the journal cannot be cleaned: raise that, or remove the job", "job", payload.Quote(l.jobID(h)))
			}
		}
	}
	if len(c.survivors) == 0 {
		c.survivors, c.carriedThrough, c.segmentEnd = nil, c.segmentEnd, 0
		l.dropPassedWithdrawals(true)
		l.raiseFloor(true)
	}
}

// raiseFloor lets go of the oldest commits if nothing needs them, and it is
// worth a command. The settings go with it, since their last copy may be there.
func (l *leader) raiseFloor(always bool) bool {
	limits := l.cfg.cleaning
	floor, freed := l.ledger.floor, int64(0)
	if floor < l.cleaner.spareEnd.seq {
		floor, freed = l.cleaner.spareEnd.seq, l.cleaner.spareEnd.bytes
	}
	for ; floor <= l.durable; floor++ {
		use := l.ledger.of(floor)
		if use.records > 0 || use.keepUntil > l.requests.now && floor > l.cleaner.carriedThrough {
			break
		}
		freed += int64(use.size)
	}
	l.cleaner.spareEnd.seq, l.cleaner.spareEnd.bytes = floor, freed
	if floor == l.ledger.floor || !always && freed < limits.slackBytes/4 && int(floor-l.ledger.floor) < limits.slackCommits/4 {
		return false
	}
	next := l.settings
	next.Floors = l.floorsWith(floor)
	next.Amended = slices.DeleteFunc(slices.Clone(next.Amended), func(s stretch) bool { return uint64(s.Through) < l.firstKept.Load() })
	if !l.fitsCommit(len(l.commands().settings(next))) {
		return false
	}
	for t := range l.learned.all {
		l.write(l.commands().learned(*t))
	}
	l.saveSettings(next)
	// Only now, so that no commit names a floor that is above the settings.
	l.ledger.raiseFloor(floor)
	l.latest.floor = floor
	l.latest.putIn(l.open().body)
	l.hurry()
	return true
}
