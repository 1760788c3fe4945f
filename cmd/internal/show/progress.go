package show

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// IsTerminal reports whether a standard stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Progress tells how far a long task has come. A short task prints nothing.
type Progress struct {
	out      io.Writer
	terminal bool
	every    time.Duration
	last     time.Time
	width    int // of the line that stands on the terminal
}

// NewProgress keeps one line up to date on a terminal, and elsewhere writes a
// line every few seconds.
func NewProgress(w io.Writer) *Progress {
	p := &Progress{out: w, terminal: IsTerminal(w), every: 3 * time.Second, last: time.Now()}
	if p.terminal {
		p.every = 500 * time.Millisecond
	}
	return p
}

// Report says that so many jobs have been through a step. A total of zero is unknown.
func (p *Progress) Report(step string, done, total int) { p.ReportOf(step, "job", done, total) }

// ReportOf is [Progress.Report] for things other than jobs.
func (p *Progress) ReportOf(step, noun string, done, total int) {
	if time.Since(p.last) < p.every {
		return
	}
	p.last = time.Now()
	line := step + " " + Count(done, noun)
	if total > 0 {
		line += fmt.Sprintf(" (%d%%)", min(100, done*100/total))
	}
	if !p.terminal {
		fmt.Fprintln(p.out, line)
		return
	}
	p.width = max(p.width, len(line))
	fmt.Fprintf(p.out, "\r%-*s", p.width, line)
}

// Done clears the line from a terminal.
func (p *Progress) Done() {
	if p.width > 0 {
		fmt.Fprintf(p.out, "\r%*s\r", p.width, "")
		p.width = 0
	}
}
