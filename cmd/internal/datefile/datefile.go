// Package datefile reads the dates of a calendar from a list, a spreadsheet's table or an iCalendar file.
package datefile

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/natsched/natsched/payload"
)

const mostBytes = 16 << 20

// Read gives the dates in a file, in order and written like 2027-12-24.
// An event that repeats without end is followed for [RepeatYears] from now.
func Read(r io.Reader, now time.Time) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), mostBytes+1))
	if err != nil {
		return nil, err
	}
	text := invisible.ReplaceAllString(lineEnds.Replace(string(data)), "")
	var dates []time.Time
	switch {
	case len(text) > mostBytes || strings.HasPrefix(text, "PK\x03\x04"):
		return nil, errors.New("it is not a list of dates: save it as CSV, text or iCalendar, under 16 MiB")
	case strings.Contains(strings.ToUpper(text), "BEGIN:VCALENDAR"):
		dates, err = readEvents(text, now)
	default:
		dates, err = readTable(text)
	}
	if err == nil && len(dates) == 0 {
		err = errors.New("it holds no date: put one on each line, like 2027-12-24")
	}
	texts := make([]string, len(dates))
	for i, date := range dates {
		texts[i] = date.Format(time.DateOnly)
	}
	slices.Sort(texts)
	return slices.Compact(texts), err
}

var (
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	invisible = regexp.MustCompile(`\p{Cf}`) // Text that is copied from Windows often has direction marks.
	comment   = regexp.MustCompile(`\s#(\s[^"]*|[^",;|\t]*)$|^\s*#.*`)
	// This is meant as a date, so it is not passed over as a title or a name.
	dateLike = regexp.MustCompile(`^\d{5,8}$|\d[-/.–]\d+[-/.–]\d|\b\d\d?(st|nd|rd|th)?\b\D{1,14}\b(19|2[01])\d\d\b`)
)

// readTable takes one date or range from each row. Titles and headings may come before the first.
func readTable(text string) (all []time.Time, _ error) {
	for number, line := range rowsOf(text) {
		if line = comment.ReplaceAllString(line, ""); strings.Trim(line, " \t\u00a0,;|\"\x1a") == "" {
			continue
		}
		dates, err := readRow(line)
		if err == nil && dates == nil && len(all) > 0 {
			err = fmt.Errorf("%s holds no date: write it like 2027-12-24, or put # before a comment", payload.Quote(line))
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		all = append(all, dates...)
	}
	return all, nil
}

func readRow(line string) (found []time.Time, _ error) {
	if dates, err := payload.ParseDates(line); err == nil {
		return dates, nil
	}
	for _, cell := range cellShape.FindAllString(line, -1) {
		dates, err := readCell(strings.Trim(cell, " \u00a0\"'="))
		switch {
		case err != nil:
			return nil, err
		case dates != nil && found != nil && !slices.Equal(dates, found):
			return nil, fmt.Errorf("%s could be separate dates or a range: put each on a line of its own, or write 2027-12-24..2027-12-31", payload.Quote(line))
		case dates != nil:
			found = dates
		}
	}
	return found, nil
}

// readCell allows a name after the date, as in "2027-12-24 Christmas Eve".
func readCell(cell string) ([]time.Time, error) {
	words := strings.Fields(cell)
	for n := min(len(words), 9); n > 0; n-- {
		dates, err := payload.ParseDates(strings.TrimSuffix(strings.Join(words[:n], " "), ":"))
		switch {
		case errors.Is(err, payload.ErrNotDate):
		case err != nil:
			return nil, fmt.Errorf("%s %w", payload.Quote(cell), err)
		case dateLike.MatchString(strings.Join(words[n:], " ")):
			return nil, fmt.Errorf("%s holds more than one date: put each on a line of its own, or write 2027-12-24..2027-12-31", payload.Quote(cell))
		default:
			return dates, nil
		}
	}
	if dateLike.MatchString(cell) {
		return nil, fmt.Errorf("%s %w", payload.Quote(cell), payload.ErrNotDate)
	}
	return nil, nil
}

// cellShape matches text in quotes, or else up to any separator that a spreadsheet may use. A comma before a year is part of a date.
var cellShape = regexp.MustCompile(`"[^"]*"|(?:[A-Za-z] \d\d?, \d{4}\b|[^,;|\t"])+`)

// rowsOf yields each row with the number of its first line. A cell in quotes may hold line breaks.
func rowsOf(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 1
		for _, row := range rowShape.FindAllString(text, -1) {
			if !yield(number, strings.TrimSuffix(row, "\n")) {
				return
			}
			number += strings.Count(row, "\n")
		}
	}
}

var rowShape = regexp.MustCompile(`(?:"(?:[^"]|"")*")?(?:[,;\t]"(?:[^"]|"")*"|[^\n])*\n?`)
