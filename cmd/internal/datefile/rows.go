package datefile

import (
	"regexp"
	"strings"
)

// row is a line of a table, or several if a cell in quotes holds line breaks.
type row struct {
	line int
	text string
}

// anySeparator has those that spreadsheets use. The earlier of two is the likelier to part columns.
const anySeparator = "\t;|,"

var (
	rowShape = regexp.MustCompile(`(?:"(?:[^"]|"")*")?(?:[,;\t]"(?:[^"]|"")*"|[^\n])*\n?`)
	comment  = regexp.MustCompile(`\s#(\s[^"]*|[^",;|\t]*)$|^\s*#.*`)
	// A heading may begin with the sign for a number, and is then no comment.
	numberedHeading = regexp.MustCompile(`^#[,;\t]`)
	// A piece is text in quotes, a date with a comma before its year, or a separator.
	pieceShape = regexp.MustCompile(`"(?:[^"]|"")*"|[A-Za-z]\.? \d\d?(?:st|nd|rd|th)?, \d{4}\b|[,;|\t]`)
)

// rowsOf leaves out comments, and rows that have only separators or a ruled line.
func rowsOf(text string) (rows []row) {
	number := 1
	for _, whole := range rowShape.FindAllString(text, -1) {
		content := strings.TrimSuffix(whole, "\n")
		if !numberedHeading.MatchString(content) {
			content = comment.ReplaceAllString(content, "")
		}
		if strings.Trim(content, anySeparator+" \u00a0\"\x1a-:=`") != "" {
			rows = append(rows, row{number, content})
		}
		number += strings.Count(whole, "\n")
	}
	return rows
}

// cells splits a row at any of some separators.
func (r row) cells(separators string) (cells []string) {
	start := 0
	end := func(at int) { cells = append(cells, strings.Trim(r.text[start:at], " \t\u00a0\"'=")) }
	for _, piece := range pieceShape.FindAllStringIndex(r.text, -1) {
		if piece[1] == piece[0]+1 && strings.IndexByte(separators, r.text[piece[0]]) >= 0 {
			end(piece[0])
			start = piece[1]
		}
	}
	end(len(r.text))
	return cells
}

// separator is the one that a heading uses. A heading of one column says nothing.
func (r row) separator() string {
	for _, candidate := range strings.Split(anySeparator, "") {
		if len(r.cells(candidate)) > 1 {
			return candidate
		}
	}
	return anySeparator
}

// cellAt is empty past the end of a row.
func cellAt(cells []string, column int) string {
	if column < 0 || column >= len(cells) {
		return ""
	}
	return cells[column]
}
