package index

import (
	"sort"

	"github.com/cespare/xxhash/v2"
)

// mostMarks bounds the marks in memory where there is no disk to take them.
const mostMarks = 1 << 22

// History says which commits hold each job's lines, so that a search need not read the rest.
type History struct {
	From uint64 // Earlier commits have no marks.
	// Marks are those that no checkpoint has saved yet, in order. The slice is only ever appended to.
	Marks []Mark
}

// Mark is one line of history.
type Mark struct {
	Job    uint32 // This is [JobHash] of its id.
	Commit uint32 // This is the low half of the number.
}

// JobHash is the same in every process.
func JobHash(id []byte) uint32 { return uint32(xxhash.Sum64(id)) }

// CommitOf gives a mark's whole commit number, from that of a later commit.
func (m Mark) CommitOf(later uint64) uint64 { return later - uint64(uint32(later)-m.Commit) }

func (h *History) add(jobID []byte, commit uint64) {
	if len(h.Marks) == mostMarks {
		h.From, h.Marks = h.Marks[mostMarks/2].CommitOf(commit)+1, h.Marks[mostMarks/2:]
	}
	h.Marks = append(h.Marks, Mark{JobHash(jobID), uint32(commit)})
}

// before counts the marks of the commits before one.
func (h *History) before(commit, applied uint64) int {
	return sort.Search(len(h.Marks), func(i int) bool { return h.Marks[i].CommitOf(applied) >= commit })
}
