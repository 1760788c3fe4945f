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
	Written   int64 // This counts the bytes since the last checkpoint.
	lastDue   int64
}

// CommitUse says what needs a commit.
type CommitUse struct {
	Size, scattered uint32
	Records         int32 // The index points to so many.
	saved           bool
	KeepUntil       int64 // The request ids in it last until then, by their log's time.
}

// Of gives nil for a commit that is below the floor or has yet to come.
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
	use := l.Of(seq)
	use.Size, use.saved = use.Size+uint32(bytes), false
	l.Bytes, l.Written = l.Bytes+int64(bytes), l.Written+int64(bytes)
}

func (l *Ledger) countRecord(seq uint64, delta int32) {
	if use := l.Of(seq); use != nil {
		use.Records, use.saved = use.Records+delta, false
	}
}

func (l *Ledger) keepUntil(seq uint64, time int64) {
	use := l.Of(seq)
	use.KeepUntil, use.saved = max(use.KeepUntil, time), false
}

func (l *Ledger) noteDue(at record.Location, due int64) {
	if due < l.lastDue && at.Size < largeRecord {
		l.Of(at.Commit).scattered += at.Size
		l.Scattered += int64(at.Size)
	}
	l.lastDue = due
}

// RaiseFloor forgets the commits before one.
func (l *Ledger) RaiseFloor(floor uint64) {
	for ; l.Floor < floor; l.Floor++ {
		l.Bytes -= int64(l.Commits[0].Size)
		l.Scattered -= int64(l.Commits[0].scattered)
		l.Commits = l.Commits[1:]
	}
}

// MeanCommit is in bytes.
func (l *Ledger) MeanCommit() int64 { return l.Bytes / int64(max(len(l.Commits), 1)) }

// takeChanges gives the lines that have changed since it was last called.
func (l *Ledger) takeChanges() (changes []NumberedUse) {
	for i := range l.Commits {
		if use := &l.Commits[i]; !use.saved {
			use.saved, changes = true, append(changes, NumberedUse{l.Floor + uint64(i), *use})
		}
	}
	l.Written = 0
	return changes
}

func (l *Ledger) restore(line NumberedUse) {
	l.Grow(line.Commit, int(line.Size))
	line.saved, l.Written = true, 0
	*l.Of(line.Commit) = line.CommitUse
}
