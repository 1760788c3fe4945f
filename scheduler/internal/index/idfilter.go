package index

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/natsched/natsched/scheduler/internal/record"
)

// IDFilter picks entries by the id of their job. The zero value picks all.
type IDFilter struct{ whole, part string }

// NewIDFilter picks the id that is whole, if that is given, and that holds part in any letter case.
func NewIDFilter(whole, part string) IDFilter { return IDFilter{whole, strings.ToLower(part)} }

// Narrows reports whether it may leave any out.
func (f IDFilter) Narrows() bool { return f != IDFilter{} }

// TakesEntry judges an entry in memory.
func (f IDFilter) TakesEntry(x *Index, h Handle) bool {
	if !f.Narrows() {
		return true
	} else if x.At(h).Is(record.FlagAlone) {
		return f.takes([]byte(x.JobID(h)))
	}
	return f.takes(x.Key(h))
}

// TakesRow judges a row from disk.
func (f IDFilter) TakesRow(row *record.Row) bool { return !f.Narrows() || f.takes([]byte(row.JobID())) }

// takes allocates nothing, since a search may ask it of millions.
func (f IDFilter) takes(id []byte) bool {
	lower := make([]byte, 0, 512)
	for _, r := range string(id) {
		lower = utf8.AppendRune(lower, unicode.ToLower(r))
	}
	return (f.whole == "" || f.whole == string(id)) && bytes.Contains(lower, []byte(f.part))
}
