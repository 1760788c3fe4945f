package replica

import (
	"fmt"
	"sync/atomic"
	"time"
)

// reportInterval is how long a replay runs before it is worth telling of.
const reportInterval = 2 * time.Second

// progress is how far a replay has got.
type progress struct {
	from, last uint64
	reportedAt time.Time
	report     atomic.Pointer[string]
}

func (p *progress) begin(from, last uint64, now time.Time) {
	p.from, p.last, p.reportedAt = from, last, now
}
func (p *progress) end() { p.report.Store(nil) }

// advance returns a report now and then.
func (p *progress) advance(seq uint64, now func() time.Time) string {
	if seq%16 != 0 || now().Sub(p.reportedAt) < reportInterval {
		return ""
	}
	done, all := seq-p.from+1, p.last-p.from+1
	report := fmt.Sprintf("building the index from the journal: %d%%, %d of %d commits", 100*done/all, done, all)
	p.reportedAt = now()
	p.report.Store(&report)
	return report
}

// Progress describes a long replay that is under way, or is empty. It is safe from any goroutine.
func (r *Replica) Progress() string {
	if report := r.progress.report.Load(); report != nil {
		return *report
	}
	return ""
}
