// Package datefile reads the dates of a calendar from a list, a spreadsheet's table or an iCalendar file.
package datefile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/natsched/natsched/payload"
)

const (
	mostBytes = 16 << 20
	// mostDays counts repeats too. Ranges could otherwise fill memory.
	mostDays = 256 * payload.MaxCalendarDates
)

// Options settle what a file leaves open.
type Options struct {
	Now     time.Time         // Repeating events are followed from around it.
	Order   payload.DateOrder // Empty lets the file's dates show it.
	Columns []string          // the heading or number of the column of dates, or of the first and last days; none means any
	Where   []Condition       // A row or an event is taken only if it meets them all.
}

// Condition asks that a column, or a property of an event, has a value.
type Condition struct{ Name, Value string }

func (c Condition) holdsFor(value string) bool {
	return strings.EqualFold(strings.TrimSpace(value), strings.TrimSpace(c.Value))
}

func (c Condition) unmet() Reason { return Reason(fmt.Sprintf("%s is not %s", c.Name, c.Value)) }

// File is what was made of a file.
type File struct {
	Entries []Entry
	Notes   []string // what else a person should know

	days int
}

// Entry is a row or an event.
type Entry struct {
	Line       int // of a row; an event has none
	Name       string
	Dates      []time.Time // midnights in UTC
	PassedOver Reason      // This is empty if its dates are taken.
}

// Reason says why an entry is passed over.
type Reason string

// A [Condition] and a column that says yes or no give others.
const (
	Title      Reason = "a title or heading"
	Observance Reason = "an observance"
	Workday    Reason = "a working day"
	Timed      Reason = "not a whole day"
	Cancelled  Reason = "cancelled"
	TooOld     Reason = "before 1970"
	NoDay      Reason = "no day in the years that are read"
)

// Read refuses a file that gives no day off, or that could be read in two ways.
func Read(r io.Reader, options Options) (*File, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), mostBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > mostBytes || notText.Match(data) {
		return nil, errors.New("it is not a list of dates: save it as CSV, text or iCalendar, in UTF-8 and under 16 MiB")
	}
	text := invisible.ReplaceAllString(lineEnds.Replace(string(data)), "")
	read, lack := readTable, "it holds no date: put one on each line, like 2027-12-24"
	if calendarStart.MatchString(text) {
		read, lack = readEvents, "it holds no all-day event that is a day off"
	}
	f, err := read(text, options)
	if err != nil {
		return nil, err
	}
	dates := f.Dates()
	if len(dates) == 0 {
		return nil, errors.New(strings.Join(append([]string{lack}, f.PassedOver()...), ". "))
	}
	if last := dates[len(dates)-1]; last < options.Now.Format(time.DateOnly) {
		f.Notes = append(f.Notes, "All of its days are in the past.")
	}
	return f, nil
}

var (
	notText   = regexp.MustCompile(`^PK\x03\x04|\x00`)
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	invisible = regexp.MustCompile(`\p{Cf}`) // Text that is copied from Windows often has direction marks.
)

func (f *File) add(e Entry) error {
	if f.days += len(e.Dates); f.days > mostDays {
		return fmt.Errorf("the file covers far more than the %d days that a calendar holds: shorten it", payload.MaxCalendarDates)
	}
	if e.PassedOver == "" {
		kept := slices.DeleteFunc(slices.Clone(e.Dates), func(date time.Time) bool { return date.Year() < payload.FirstCalendarYear })
		if len(kept) == 0 {
			e.PassedOver = TooOld
		} else {
			e.Dates = kept
		}
	}
	f.Entries = append(f.Entries, e)
	return nil
}

// Dates gives the days that are taken, in order and written like 2027-12-24.
func (f *File) Dates() (dates []string) {
	for _, e := range f.Entries {
		for i := 0; i < len(e.Dates) && e.PassedOver == ""; i++ {
			dates = append(dates, e.Dates[i].Format(time.DateOnly))
		}
	}
	slices.Sort(dates)
	return slices.Compact(dates)
}

// PassedOver gives a line for each reason, with the first few entries that have it.
func (f *File) PassedOver() (lines []string) {
	const examples = 3
	var reasons []Reason
	labels := map[Reason][]string{}
	for _, e := range f.Entries {
		if e.PassedOver == "" {
			continue
		}
		if labels[e.PassedOver] == nil {
			reasons = append(reasons, e.PassedOver)
		}
		labels[e.PassedOver] = append(labels[e.PassedOver], e.label())
	}
	for _, reason := range reasons {
		all := labels[reason]
		line := fmt.Sprintf("Passed over %d (%s): %s", len(all), reason, strings.Join(all[:min(len(all), examples)], ", "))
		if len(all) > examples {
			line += ", …"
		}
		lines = append(lines, line)
	}
	return lines
}

func (e Entry) label() string {
	switch {
	case e.Line == 0:
		return payload.Quote(e.Name)
	case e.Name == "":
		return fmt.Sprint("line ", e.Line)
	}
	return fmt.Sprint("line ", e.Line, " ", payload.Quote(e.Name))
}
