package scheduler

// ledger accounts for the commits that a restart would replay: those from the floor on.
type ledger struct {
	floor   uint64
	commits []commitUse
	bytes   int64

	// scattered is the size of the records that were written out of due order. Reading
	// ahead costs a whole commit for each, which is no loss for a large one.
	scattered int64
	lastDue   int64
}

type commitUse struct {
	size, scattered uint32
	records         int32 // that the index points to
	keepUntil       int64 // for the request ids in it, by their log's time
}

func (l *ledger) of(seq uint64) *commitUse {
	if seq < l.floor || seq-l.floor >= uint64(len(l.commits)) {
		return nil
	}
	return &l.commits[seq-l.floor]
}

// grow notes more bytes in the last commit, or in a later one.
func (l *ledger) grow(seq uint64, bytes int) {
	for l.floor+uint64(len(l.commits)) <= seq {
		l.commits = append(l.commits, commitUse{})
	}
	l.of(seq).size += uint32(bytes)
	l.bytes += int64(bytes)
}

func (l *ledger) countRecord(seq uint64, delta int32) {
	if use := l.of(seq); use != nil {
		use.records += delta
	}
}

func (l *ledger) keepUntil(seq uint64, time int64) {
	use := l.of(seq)
	use.keepUntil = max(use.keepUntil, time)
}

func (l *ledger) noteDue(at location, due int64) {
	if due < l.lastDue && at.size < commitTarget/4 {
		l.of(at.commit).scattered += at.size
		l.scattered += int64(at.size)
	}
	l.lastDue = due
}

func (l *ledger) raiseFloor(floor uint64) {
	for ; l.floor < floor; l.floor++ {
		l.bytes -= int64(l.commits[0].size)
		l.scattered -= int64(l.commits[0].scattered)
		l.commits = l.commits[1:]
	}
}

func (l *ledger) meanCommit() int64 { return l.bytes / int64(max(len(l.commits), 1)) }
