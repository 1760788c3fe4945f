package child

import "strings"

// Tail is a writer that keeps the end of a program's output, for an error message.
type Tail struct {
	Bytes int // It keeps this many.
	kept  []byte
	cut   bool
}

func (t *Tail) Write(data []byte) (int, error) {
	t.cut = t.cut || len(t.kept)+len(data) > t.Bytes
	t.kept = append(t.kept, data[max(len(data)-t.Bytes, 0):]...)
	t.kept = t.kept[max(len(t.kept)-t.Bytes, 0):]
	return len(data), nil
}

// String gives the text with no space around it, after an ellipsis if its start was dropped.
func (t *Tail) String() string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(t.kept), ""))
	if t.cut {
		return "…" + text
	}
	return text
}

// LastLine is the last line that is not blank.
func (t *Tail) LastLine() string {
	text := t.String()
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}
