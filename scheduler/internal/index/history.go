package index

import (
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// mostMarks bounds the marks in memory where there is no disk to take them.
const mostMarks = 1 << 22

// History says which commits concern each job, so that a search need not read the rest.
type History struct {
	From uint64 // Earlier commits have no marks.
	// Marks are those that no checkpoint has saved yet, in order. The slice is only ever appended to.
	Marks []Mark
}

// Mark says that a commit has a command about something.
type Mark struct {
	About  Topic
	Commit uint32 // This is the low half of the number.
}

// Topic is a hash, which is the same in every process. Two things may share one.
type Topic uint32

// SpanTopic is that of all removals by time.
const SpanTopic Topic = 0

// JobTopic is that of all commands about a job.
func JobTopic(id []byte) Topic { return Topic(xxhash.Sum64(id)) }

// TagTopic is that of the lines of history with a tag.
func TagTopic(tag string) Topic { return Topic(TagHash(tag) >> 32) }

// CommitOf gives a mark's whole commit number, from that of a later commit.
func (m Mark) CommitOf(later uint64) uint64 { return later - uint64(uint32(later)-m.Commit) }

// AppendMarks adds those of a command.
func AppendMarks(marks []Mark, op record.Op, content []byte, commit uint64) []Mark {
	jobID, tags := record.Subjects(op, content)
	if jobID != nil {
		marks = append(marks, Mark{JobTopic(jobID), uint32(commit)})
	} else if op == record.OpDropSpan {
		marks = append(marks, Mark{SpanTopic, uint32(commit)})
	}
	for tag := range record.EachTag(tags) {
		marks = append(marks, Mark{TagTopic(tag), uint32(commit)})
	}
	return marks
}

// Note marks a command, and notes that there is something to remember if it ends a job or a firing.
func (x *Index) Note(op record.Op, content []byte, commit uint64) {
	h := &x.History
	if len(h.Marks) >= mostMarks {
		h.From, h.Marks = h.Marks[mostMarks/2].CommitOf(commit)+1, h.Marks[mostMarks/2:]
	}
	if h.Marks = AppendMarks(h.Marks, op, content, commit); op == record.OpFinished || op == record.OpDrop || op == record.OpDropSpan {
		x.Settings.History = commit
	}
}

// MarkedSince reports whether a commit after one may concern a job.
func (x *Index) MarkedSince(id []byte, commit uint64) bool {
	if commit < x.savedCommit {
		return true
	}
	topic := JobTopic(id)
	return slices.ContainsFunc(x.History.Marks[x.History.before(commit+1, x.Applied):], func(m Mark) bool { return m.About == topic })
}

// before counts the marks of the commits before one.
func (h *History) before(commit, applied uint64) int {
	return sort.Search(len(h.Marks), func(i int) bool { return h.Marks[i].CommitOf(applied) >= commit })
}
