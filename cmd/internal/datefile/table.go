package datefile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

const mostLines = 100_000

// table is a list or a spreadsheet. Each record holds one date or range.
type table struct {
	columns
	titles  []row // These include the heading.
	records []record
}

type record struct {
	row
	cells []string
}

func readTable(text string, options Options) (*File, error) {
	if strings.Count(text, "\n") > mostLines {
		return nil, fmt.Errorf("it is over the limit of %d lines: keep only the days off", mostLines)
	}
	t := newTable(rowsOf(text))
	if err := t.findColumns(options); err != nil {
		return nil, err
	}
	f, err := t.read(options.Order)
	if errors.Is(err, payload.ErrDateOrder) {
		f, err = t.readInTheOrderThatFits(err)
	}
	if err != nil {
		return nil, err
	}
	if t.first != t.last {
		f.Notes = append(f.Notes, fmt.Sprintf("Each row is a range, from the column %s through %s.", payload.Quote(t.nameOf(t.first)), payload.Quote(t.nameOf(t.last))))
	}
	return f, t.checkAnswers(f, options)
}

func newTable(rows []row) *table {
	t, separators := new(table), anySeparator
	count := countTitles(rows)
	t.titles = slices.Clone(rows[:count])
	if count > 0 {
		heading := rows[count-1]
		separators = heading.separator()
		t.headings = heading.cells(separators)
	}
	for _, r := range rows[count:] {
		cells := r.cells(separators)
		switch {
		case slices.Equal(cells, t.headings): // Files have been joined.
			t.titles = append(t.titles, r)
		case len(cells) == 1: // What was taken for a heading may have been a title.
			t.records = append(t.records, record{r, r.cells(anySeparator)})
		default:
			t.records = append(t.records, record{r, cells})
		}
	}
	return t
}

// countTitles counts the rows up to a heading such as "Date", or else those before the first date.
func countTitles(rows []row) int {
	const mostTitles = 10
	for i, r := range rows[:min(len(rows), mostTitles)] {
		cells := r.cells(anySeparator)
		if span, _ := readCell(cells[0], ""); !span.isZero() {
			break
		}
		namesDates := slices.ContainsFunc(cells, func(cell string) bool { return dateHeading.MatchString(plain(cell)) })
		if namesDates && !slices.ContainsFunc(cells, meansDate) {
			return i + 1
		}
	}
	first := slices.IndexFunc(rows, func(r row) bool { return meansDate(r.text) || slices.ContainsFunc(r.cells(anySeparator), meansDate) })
	if first < 0 {
		return len(rows)
	}
	return first
}

// read gives what it has read so far along with an error.
func (t *table) read(order payload.DateOrder) (*File, error) {
	f := new(File)
	for _, title := range t.titles {
		f.Entries = append(f.Entries, Entry{Line: title.line, Name: strings.Trim(title.text, anySeparator+" "), PassedOver: Title})
	}
	for _, r := range t.records {
		entry, err := t.readRecord(r, order)
		if err == nil {
			err = f.add(entry)
		}
		if errors.Is(err, payload.ErrNotDate) && order != "" {
			err = fmt.Errorf("read %s, %w", order, err)
		}
		if err != nil {
			return f, fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	return f, nil
}

// readInTheOrderThatFits lets the other dates settle one that could be read in several ways.
func (t *table) readInTheOrderThatFits(doubt error) (*File, error) {
	var fits *File
	var fault error
	furthest := -1
	for _, order := range []payload.DateOrder{payload.DayFirst, payload.MonthFirst, payload.YearFirst} {
		f, err := t.read(order)
		switch {
		case err == nil && fits != nil:
			return nil, fmt.Errorf("%w, and no other date settles it: give --date-order day-first, month-first or year-first", doubt)
		case err == nil:
			fits = f
			fits.Notes = append(fits.Notes, fmt.Sprintf("Its dates are read %s, the only order that fits them all.", order))
		case len(f.Entries) > furthest:
			fault, furthest = err, len(f.Entries)
		}
	}
	if fits == nil {
		return nil, fault
	}
	return fits, nil
}

func (t *table) readRecord(r record, order payload.DateOrder) (Entry, error) {
	entry := Entry{Line: r.line, Name: cellAt(r.cells, slices.IndexFunc(r.cells, isName)), PassedOver: t.reasonToPass(r)}
	s, err := t.spanOf(r, order)
	switch {
	case err != nil:
	case s.isZero():
		err = fmt.Errorf("%s holds no date: write it like 2027-12-24, or put # before a comment", payload.Quote(r.text))
	case s.last.Year() > payload.LastCalendarYear:
		err = fmt.Errorf("%s is after %d: check its year", payload.Quote(r.text), payload.LastCalendarYear)
	default:
		entry.Name = cmp.Or(entry.Name, s.name)
		if entry.Dates, err = payload.DaysFrom(s.first, s.last); err != nil {
			err = fmt.Errorf("%s %w", payload.Quote(r.text), err)
		}
	}
	if entry.PassedOver != "" {
		return entry, nil // Nothing depends on its date.
	}
	return entry, err
}

func (t *table) reasonToPass(r record) Reason {
	for _, f := range t.filters {
		if !f.keeps(cellAt(r.cells, f.column)) {
			return f.reason
		}
	}
	for column, cell := range r.cells {
		if strings.EqualFold(cell, "observance") && !t.isFiltered(column) {
			return Observance
		}
	}
	return ""
}

func (t *table) spanOf(r record, order payload.DateOrder) (span, error) {
	if t.first == none {
		return t.spanInAnyColumn(r, order)
	}
	s, err := readCell(cellAt(r.cells, t.first), order)
	endText := cellAt(r.cells, t.last)
	if err != nil || s.isZero() || endText == "" {
		return s, err
	}
	end, err := readCell(endText, order)
	if err == nil && end.isZero() {
		err = fmt.Errorf("%s %w", payload.Quote(endText), payload.ErrNotDate)
	}
	s.last = end.last
	// Outlook ends a day at the next one's midnight, and gives that in a column of its own.
	if clock, isClock := payload.ParseClock(cellAt(r.cells, t.endTime)); isClock && clock == 0 && t.last != t.first && s.last.After(s.first) {
		s.last = s.last.Add(-day)
	}
	return s, err
}

func (t *table) spanInAnyColumn(r record, order payload.DateOrder) (found span, _ error) {
	// The commas of "Friday, December 24, 2027" part no columns.
	if first, last, err := payload.ParseDateRange(r.text, order); err == nil {
		return span{first: first, last: last}, nil
	}
	var foundIn int
	var nearMiss error
	for column, cell := range r.cells {
		s, err := readCell(cell, order)
		mayBeOtherText := errors.Is(err, errNoYear) || errors.Is(err, payload.ErrNotDate)
		switch {
		case mayBeOtherText && !numericDate.MatchString(cell):
			nearMiss = cmp.Or(nearMiss, err)
		case err != nil:
			return s, err
		case s.isZero():
		case found.isZero():
			found, foundIn = s, column
		case !s.first.Equal(found.first) || !s.last.Equal(found.last):
			return s, fmt.Errorf("%s could be separate dates or a range: give --date-column %q for the first alone, or %q for the range",
				payload.Quote(r.text), t.nameOf(foundIn), t.nameOf(foundIn)+","+t.nameOf(column))
		}
	}
	if found.isZero() {
		return found, nearMiss
	}
	return found, nil
}

// checkAnswers looks for a column of yes and no whose meaning is not known. Where days have
// no names, it may well say which of them are off.
func (t *table) checkAnswers(f *File, options Options) error {
	if len(t.records) == 0 || len(t.filters) > 0 {
		return nil
	}
	for column := range t.records[0].cells {
		if yes, no := t.answersIn(column); yes == 0 || no == 0 {
			continue
		}
		name := t.nameOf(column)
		hasUnnamed := slices.ContainsFunc(f.Entries, func(e Entry) bool { return e.Name == "" })
		if hasUnnamed && len(options.Columns) == 0 {
			return fmt.Errorf("the column %s may say which days are off: give --where '%s=VALUE' to take those, or --date-column to take all", payload.Quote(name), name)
		}
		f.Notes = append(f.Notes, fmt.Sprintf("The column %s says yes or no, and is not heeded: --where would.", payload.Quote(name)))
	}
	return nil
}
