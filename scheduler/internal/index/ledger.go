package index

import "github.com/natsched/natsched/scheduler/internal/record"

// largeRecord is the size from which a record fills a good part of its commit.
const largeRecord = 64 << 10

// Ledger accounts for the commits that a restart would replay: those from the floor on.
type Ledger struct {
	Floor   uint64
	Commits []CommitUse
	Bytes   int64

	// Scattered is the size of the records that were written out of due order. Reading
	// ahead costs a whole commit for each, which is no loss for a large one.
	Scattered int64
	lastDue   int64
}

type CommitUse struct {
	Size, scattered uint32
	Records         int32 // that the index points to
	KeepUntil       int64 // for the request ids in it, by their log's time
}

func (l *Ledger) Of(seq uint64) *CommitUse {
	if seq < l.Floor || seq-l.Floor >= uint64(len(l.Commits)) {
		return nil
	}
	return &l.Commits[seq-l.Floor]
}

// Grow notes more bytes in the last commit, or in a later one.
func (l *Ledger) Grow(seq uint64, bytes int) {
	for l.Floor+uint64(len(l.Commits)) <= seq {
		l.Commits = append(l.Commits, CommitUse{})
	}
	l.Of(seq).Size += uint32(bytes)
	l.Bytes += int64(bytes)
}

func (l *Ledger) countRecord(seq uint64, delta int32) {
	if use := l.Of(seq); use != nil {
		use.Records += delta
	}
}

func (l *Ledger) keepUntil(seq uint64, time int64) {
	use := l.Of(seq)
	use.KeepUntil = max(use.KeepUntil, time)
}

func (l *Ledger) noteDue(at record.Location, due int64) {
	if due < l.lastDue && at.Size < largeRecord {
		l.Of(at.Commit).scattered += at.Size
		l.Scattered += int64(at.Size)
	}
	l.lastDue = due
}

func (l *Ledger) RaiseFloor(floor uint64) {
	for ; l.Floor < floor; l.Floor++ {
		l.Bytes -= int64(l.Commits[0].Size)
		l.Scattered -= int64(l.Commits[0].scattered)
		l.Commits = l.Commits[1:]
	}
}

func (l *Ledger) MeanCommit() int64 { return l.Bytes / int64(max(len(l.Commits), 1)) }
