package sim

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

type fault int

const (
	crash fault = iota
	restart
	deposedLeader
	lapsedLease
	lostWrite
	timedOutWriteLands
	lateReply
	lostReply
	failedRead
	failedTrim
	fullStore
	clockForward
	clockBack
	slowWorker
	absentSubscriber
	dyingWorker
	failingWorker
	stalledWorker
	reconnectingWorker
	drainingWorker
	throttlingWorker
	poisonedWorker
	lateFailure
	lostMessage
	lateMessage
	brokenConnection
	refusingStream
	lostIndex
	damagedIndex
	fullDisk
	faultKinds
)

var faultNames = [faultKinds]string{
	crash: "crash", restart: "restart", deposedLeader: "deposed leader", lapsedLease: "lapsed lease",
	lostWrite: "lost write", timedOutWriteLands: "write that times out and lands", lateReply: "late reply", lostReply: "lost reply",
	failedRead: "failed read", failedTrim: "failed trim", fullStore: "full store", clockForward: "clock step forward", clockBack: "clock step back",
	slowWorker: "slow worker", absentSubscriber: "absent subscriber", dyingWorker: "dying worker", failingWorker: "failing worker", lateFailure: "late failure",
	stalledWorker: "stalled worker", lostIndex: "lost index", damagedIndex: "damaged index", fullDisk: "full disk",
	reconnectingWorker: "reconnecting worker", drainingWorker: "draining worker", throttlingWorker: "throttling worker", poisonedWorker: "poisoned worker",
	lostMessage: "lost message", lateMessage: "late message", brokenConnection: "broken connection", refusingStream: "refusing stream",
}

// Faults counts the faults of each kind. One that lasts, such as a worker's absence, counts once.
type Faults [faultKinds]int

// Total counts all kinds together.
func (f Faults) Total() (total int) {
	for _, n := range f {
		total += n
	}
	return total
}

// String has a line for each kind.
func (f Faults) String() string {
	var lines strings.Builder
	for kind, n := range f {
		fmt.Fprintf(&lines, "%9d %s\n", n, faultNames[kind])
	}
	return lines.String()
}

// injector decides when faults strike.
type injector struct {
	*world
	// Each seed makes some kinds rarer or leaves them out, or the gross faults would hide the subtle ones.
	rarity  [faultKinds]int
	stopped bool
	leaps   time.Duration // This is the sum of the wall clock's steps forward.
}

func newInjector(w *world) *injector {
	in := &injector{world: w}
	for kind := range in.rarity {
		in.rarity[kind] = pick(w, 0, 1, 1, 1, 3)
	}
	if w.settings.focus == onWorkers {
		for _, kind := range []fault{failedRead, failedTrim, fullStore, lostIndex, damagedIndex, fullDisk} {
			in.rarity[kind] *= 4
		}
		if w.oneIn(2) {
			// One leader then sees a firing through several losses.
			in.rarity[crash], in.rarity[restart], in.rarity[deposedLeader], in.rarity[lapsedLease] = 0, 0, 0, 0
		}
	}
	w.repeat(200*ms, in.disturb)
	return in
}

// strikes reports whether a fault happens now, which is at most once in so many times, and counts it.
func (in *injector) strikes(kind fault, times int) bool {
	if in.stopped || in.rarity[kind] == 0 || !in.oneIn(times*in.rarity[kind]) {
		return false
	}
	in.report.Faults[kind]++
	in.logf("fault: %s", faultNames[kind])
	return true
}

func (in *injector) crashAndRestart(victim *instance) {
	victim.crash()
	disk := victim.disk
	if in.strikes(lostIndex, 4) {
		disk = new(memory.Engine)
	}
	in.instances[victim.number] = startInstance(in.world, victim.number, disk)
}

// crashLeaderSoon may cut short a task that is too brief for a crash at a random time to meet.
func (in *injector) crashLeaderSoon() {
	in.after(in.transit(), func() {
		if leader := in.lease.holder; leader != nil && leader.term != nil && in.strikes(crash, 8) {
			in.crashAndRestart(leader)
		}
	})
}

// disturb injects the faults that no message brings about.
func (in *injector) disturb() {
	victim, leader := pick(in.world, in.instances...), in.lease.holder
	leads := leader != nil && leader.term != nil
	switch {
	case in.strikes(crash, 25):
		in.crashAndRestart(victim)
	case in.strikes(damagedIndex, 100):
		victim.disk.FailReads(errors.New("bad checksum"))
	case in.strikes(fullDisk, 60):
		victim.disk.FailWrites(0, errors.New("no space left on device"))
		in.after(in.upTo(3*sec), func() { victim.disk.FailWrites(0, nil) })
	case leads && !leader.term.stopping && in.strikes(restart, 100):
		leader.term.stop()
	case leads && in.strikes(deposedLeader, 50):
		// It goes on believing in its lease, as after a pause of its machine.
		leader.cutOffUntil = in.now + in.upTo(3*sec)
		leader.leasedUntil, in.lease = leader.cutOffUntil, lease{}
	case leads && in.strikes(lapsedLease, 80):
		leader.cutOffUntil = in.now + in.upTo(2*leaseTime)
	case in.journal.Limit == 0 && in.strikes(fullStore, 40):
		stored, _, _ := in.journal.Room()
		in.journal.Limit = stored + 1 + in.rand.Int64N(stored/2+1)
		in.after(in.upTo(3*sec), func() { in.journal.Limit = 0 })
	case in.strikes(clockForward, 40):
		step := in.upTo(pick(in.world, sec, 5*sec, 40*sec))
		in.skew, in.leaps = in.skew+step, in.leaps+step
	case in.strikes(clockBack, 40):
		in.skew -= in.upTo(pick(in.world, sec, 5*sec, 40*sec))
	case in.strikes(absentSubscriber, 10):
		subject := pick(in.world, plainSubject, "work.a", "work.b", streamSubject)
		in.receivers.absentUntil[subject] = max(in.receivers.absentUntil[subject], in.now+in.upTo(3*sec))
	}
}
