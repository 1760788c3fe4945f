package core

import (
	"cmp"
	"iter"
	"math"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

const (
	// Receipts are kept in pages, and forgotten a page at a time.
	receiptsPerPage  = 1 << 13
	mostReceiptPages = 64
	receiptPageTime  = 30_000
	// A reply counts for as long as history lasts, within these bounds.
	leastReplyTime, mostReplyTime = 30_000, 600_000
)

// MostReplyDelay is how long after a line of history an amendment to it can be written.
const MostReplyDelay = mostReplyTime + receiptPageTime

// receipt is what is needed to judge a reply that comes after its firing was recorded as delivered.
type receipt struct {
	record.Identity
	token              uint64
	jobID              string
	profile            *index.Profile
	missed, next, sent int64
	attempt            int
	job, line          record.Location
	confirmed, replay  bool
	removed            bool // The job has been removed or replaced, so a failure opens nothing.
	timedOut           bool // It is of an attempt that was recorded as failed, so only a confirmation counts.
	failed             bool // A failure has come.
}

// receipts belong to one term, as the subjects that replies come to do.
type receipts struct{ pages []*receiptPage }

type receiptPage struct {
	began, newest int64
	oldestRecord  uint64
	all           []receipt
	// Few receipts are ever looked for, so each index is brought up to date only when it is used.
	byToken            map[uint64]int32
	byJob              map[string][]int32
	inByToken, inByJob int
}

func (rs *receipts) add(r *receipt, now int64) {
	last := len(rs.pages) - 1
	if last < 0 || len(rs.pages[last].all) == receiptsPerPage || now >= rs.pages[last].began+receiptPageTime {
		page := &receiptPage{began: now, oldestRecord: math.MaxUint64, byToken: map[uint64]int32{}, byJob: map[string][]int32{}}
		if last >= 0 {
			page.all = make([]receipt, 0, len(rs.pages[last].all))
		}
		rs.pages = append(rs.pages, page)
		rs.bound()
	}
	p := rs.pages[len(rs.pages)-1]
	p.all, p.newest, p.oldestRecord = append(p.all, *r), now, min(p.oldestRecord, r.job.Commit)
}

func (rs *receipts) bound() {
	held := 0
	for _, p := range rs.pages {
		held += len(p.all)
	}
	if held >= mostReceiptPages*receiptsPerPage {
		rs.dropOldest()
	}
}

func (rs *receipts) dropOldest() {
	rs.pages[0] = nil
	rs.pages = rs.pages[1:]
}

func (rs *receipts) expire(now, keepFired int64) {
	life := min(max(keepFired, leastReplyTime), mostReplyTime)
	for len(rs.pages) > 0 && (now >= rs.pages[0].newest+life || now < rs.pages[0].began-timing.ClockStep) {
		rs.dropOldest()
	}
}

// oldestRecord is the first commit that a late failure could need.
func (rs *receipts) oldestRecord() uint64 {
	oldest := uint64(math.MaxUint64)
	for _, p := range rs.pages {
		oldest = min(oldest, p.oldestRecord)
	}
	return oldest
}

// find gives a pointer that is good until the next receipt is added, or nil.
func (rs *receipts) find(token uint64) *receipt {
	for i := len(rs.pages) - 1; i >= 0; i-- {
		p := rs.pages[i]
		for ; p.inByToken < len(p.all); p.inByToken++ {
			p.byToken[p.all[p.inByToken].token] = int32(p.inByToken)
		}
		if at, ok := p.byToken[token]; ok {
			return &p.all[at]
		}
	}
	return nil
}

// ofJob yields the receipts of a job's firings.
func (rs *receipts) ofJob(id string) iter.Seq[*receipt] {
	return func(yield func(*receipt) bool) {
		for _, p := range rs.pages {
			for ; p.inByJob < len(p.all); p.inByJob++ {
				jobID := p.all[p.inByJob].jobID
				p.byJob[jobID] = append(p.byJob[jobID], int32(p.inByJob))
			}
			for _, at := range p.byJob[id] {
				if !yield(&p.all[at]) {
					return
				}
			}
		}
	}
}

// hasLater reports whether a later declaration of a receipt's job has fired.
func (rs *receipts) hasLater(r *receipt) bool {
	for other := range rs.ofJob(r.jobID) {
		if other.OwnID == "" && !other.timedOut && cmp.Or(cmp.Compare(other.Serial, r.Serial), cmp.Compare(other.Generation, r.Generation)) > 0 {
			return true
		}
	}
	return false
}

// removeJob keeps a late failure from bringing back a job that has been removed.
func (rs *receipts) removeJob(id string, s record.Span) {
	for r := range rs.ofJob(id) {
		r.removeIn(s)
	}
}

func (rs *receipts) removeSpan(s record.Span) {
	for _, p := range rs.pages {
		for i := range p.all {
			p.all[i].removeIn(s)
		}
	}
}

func (r *receipt) removeIn(s record.Span) {
	r.removed = r.removed || s.Covers(r.next, r.profile.Target, r.profile.Tags)
}

func receiptOf(o *Outcome) receipt {
	f := o.Firing
	return receipt{
		Identity: f.Identity, token: o.Token, jobID: f.JobID, profile: f.Profile, missed: f.Missed, next: f.Next, sent: f.Sent, attempt: f.Attempt,
		job: f.Location, confirmed: o.Confirmed, replay: f.Replay,
	}
}
