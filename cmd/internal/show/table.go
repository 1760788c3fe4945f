package show

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// alignedRows is how many rows are held back to line up their columns.
const alignedRows = 1000

// Table writes rows in columns, in bounded memory.
type Table struct {
	out     *tabwriter.Writer
	heading []string
	rows    int
}

// NewTable returns a table whose heading, if any, is written with its first row.
func NewTable(w io.Writer, heading ...string) *Table {
	return &Table{out: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), heading: heading}
}

// Row adds a row. An empty cell is shown as a hyphen.
func (t *Table) Row(cells ...string) {
	if t.rows == 0 && len(t.heading) > 0 {
		fmt.Fprintln(t.out, strings.Join(t.heading, "\t"))
	}
	shown := make([]string, len(cells))
	for i, cell := range cells {
		shown[i] = cmp.Or(Text(cell), "-")
	}
	end := "\n"
	if t.rows++; t.rows%alignedRows == 0 {
		end = "\f" // ends the line, and has tabwriter write out what it holds
	}
	fmt.Fprint(t.out, strings.Join(shown, "\t"), end)
}

// Field adds a row of a name and a value, unless the value is empty.
func (t *Table) Field(name, value string) {
	if value != "" {
		t.Row(name, value)
	}
}

// Rows is the number of rows added.
func (t *Table) Rows() int { return t.rows }

// Flush writes the rows that are held back.
func (t *Table) Flush() error { return t.out.Flush() }
