package datefile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
)

// span is the days that a cell holds, and the words after them. It is zero for a cell of other text.
type span struct {
	first, last time.Time
	name        string
}

func (s span) isZero() bool { return s.first.IsZero() }

const monthName = `(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?`

var (
	// This is meant as a date, so its row is not passed over as a title.
	dateLike = regexp.MustCompile(`^\d{5,8}$|\d[-/.–]\d+[-/.–]\d|\b\d\d?(st|nd|rd|th)?\b\D{1,14}\b(19|2[01])\d\d\b`)
	yearless = regexp.MustCompile(`(?i)^(?:[a-z]+,? )?(?:` + monthName + `[ -]\d\d?(?:st|nd|rd|th)?|\d\d?(?:st|nd|rd|th|\.)?[ -]` + monthName + `|\d\d?[-/.]\d\d?\.?)(?:$|[ :])`)
	// This is nothing but a date, so it is no name even where another cell has one.
	numericDate = regexp.MustCompile(`^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{4}))$`)
	// Spreadsheets count days from 1900.
	dayNumber = regexp.MustCompile(`^[2-6]\d{4}$`)

	errNoYear = errors.New("has no year: write it like 2027-12-24")
)

// readCell allows a name after the date, as in "2027-12-24 Christmas Eve".
func readCell(cell string, order payload.DateOrder) (span, error) {
	const mostWords = 9
	if !strings.ContainsAny(cell, "0123456789") {
		return span{}, nil
	}
	words := strings.Fields(cell)
	for n := min(len(words), mostWords); n > 0; n-- {
		first, last, err := payload.ParseDateRange(strings.TrimSuffix(strings.Join(words[:n], " "), ":"), order)
		rest := strings.Join(words[n:], " ")
		switch {
		case errors.Is(err, payload.ErrNotDate):
		case err != nil:
			return span{}, fmt.Errorf("%s %w", payload.Quote(cell), err)
		case dateLike.MatchString(rest):
			return span{}, fmt.Errorf("%s holds more than one date: put each on a line of its own, or write 2027-12-24..2027-12-31", payload.Quote(cell))
		default:
			return span{first, last, strings.TrimLeft(rest, "-–: ")}, nil
		}
	}
	switch {
	case dayNumber.MatchString(cell):
		return span{}, fmt.Errorf("%s %w, and have a spreadsheet show such a number as a date", payload.Quote(cell), payload.ErrNotDate)
	case dateLike.MatchString(cell):
		return span{}, fmt.Errorf("%s %w", payload.Quote(cell), payload.ErrNotDate)
	case yearless.MatchString(cell):
		return span{}, fmt.Errorf("%s %w", payload.Quote(cell), errNoYear)
	}
	return span{}, nil
}

// meansDate reports whether a cell is a date, or an attempt at one.
func meansDate(cell string) bool {
	s, err := readCell(cell, "")
	return err != nil || !s.isZero()
}

var answers = map[string]bool{
	"1": true, "true": true, "yes": true, "y": true, "t": true, "x": true, "ja": true, "wahr": true,
	"0": false, "false": false, "no": false, "n": false, "f": false, "nein": false, "falsch": false,
}

func answerOf(cell string) (yes, isAnswer bool) {
	yes, isAnswer = answers[strings.ToLower(cell)]
	return yes, isAnswer
}

var letter = regexp.MustCompile(`\pL`)

// isName reports whether a cell could say what a day is called.
func isName(cell string) bool {
	_, isAnswer := answerOf(cell)
	_, isWeekday := payload.ParseWeekday(cell)
	return letter.MatchString(cell) && !isAnswer && !isWeekday && !meansDate(cell)
}
