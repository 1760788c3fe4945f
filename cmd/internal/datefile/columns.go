package datefile

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/natsched/natsched/payload"
)

// none stands for a column that a table does not have.
const none = -1

// columns says which cells of a row mean what.
type columns struct {
	headings    []string
	first, last int // With no first, the date may be in any column.
	endTime     int
	filters     []filter
}

// filter passes over the rows whose cell in a column it does not keep.
type filter struct {
	column int
	keeps  func(cell string) bool
	reason Reason
}

// These match a heading in its plain form.
var (
	dateHeading    = regexp.MustCompile(`^(?:(?:start|holiday)?date|datum|fecha|data|day)$`)
	startHeading   = regexp.MustCompile(`^(?:date|dt|holiday)?(?:start|starts|begin|from|first|von|beginn)(?:date|day)?$`)
	endHeading     = regexp.MustCompile(`^(?:date|dt|holiday)?(?:end|ends|to|until|through|last|bis|ende)(?:date|day)?$`)
	endTimeHeading = regexp.MustCompile(`^endtime$`)
	offHeading     = regexp.MustCompile(`^(?:is)?(?:(?:public|bank)?holiday|closed|off|dayoff|offday|nonworking(?:day)?|allday(?:event)?)(?:flag)?$`)
	openHeading    = regexp.MustCompile(`^(?:is)?(?:open|(?:work|working|business|trading)(?:day)?)(?:flag)?$`)

	notInHeading = regexp.MustCompile(`[^\pL\pN]+`)
)

func plain(heading string) string { return notInHeading.ReplaceAllString(strings.ToLower(heading), "") }

func (t *table) findColumns(options Options) (err error) {
	t.first, t.last, t.endTime = t.headed(startHeading), t.headed(endHeading), t.headed(endTimeHeading)
	if t.first == none && t.last != none {
		t.first = t.headed(dateHeading)
	}
	if !t.hasDates(t.first) || !t.hasDates(t.last) {
		t.first, t.last = none, none
	}
	if named := options.Columns; len(named) > 0 {
		if t.first, err = t.named(named[0]); err != nil {
			return err
		}
		if t.last, err = t.named(named[len(named)-1]); err != nil {
			return err
		}
	}
	for _, condition := range options.Where {
		column, err := t.named(condition.Name)
		if err != nil {
			return err
		}
		t.filters = append(t.filters, filter{column, condition.holdsFor, condition.unmet()})
	}
	for column, heading := range t.headings {
		off, open := offHeading.MatchString(plain(heading)), openHeading.MatchString(plain(heading))
		if yes, no := t.answersIn(column); (off || open) && yes+no > 0 && !t.isFiltered(column) {
			keeps := func(cell string) bool { yes, _ := answerOf(cell); return yes == off }
			t.filters = append(t.filters, filter{column, keeps, Reason("by the column " + heading)})
		}
	}
	return nil
}

func (c *columns) headed(shape *regexp.Regexp) int {
	return slices.IndexFunc(c.headings, func(heading string) bool { return shape.MatchString(plain(heading)) })
}

// named takes a heading, or a number from 1.
func (c *columns) named(name string) (int, error) {
	if column := slices.IndexFunc(c.headings, func(heading string) bool { return heading != "" && plain(heading) == plain(name) }); column != none {
		return column, nil
	}
	if number, err := strconv.Atoi(name); err == nil && number > 0 {
		return number - 1, nil
	}
	return none, fmt.Errorf("no column has the heading %s: give its number, or one of %s", payload.Quote(name), payload.Quote(strings.Join(c.headings, ", ")))
}

// nameOf is what a flag would call a column.
func (c *columns) nameOf(column int) string {
	if heading := cellAt(c.headings, column); heading != "" {
		return heading
	}
	return strconv.Itoa(column + 1)
}

func (c *columns) isFiltered(column int) bool {
	return slices.ContainsFunc(c.filters, func(f filter) bool { return f.column == column })
}

// hasDates tells a column "To" of dates from one of hours or of people.
func (t *table) hasDates(column int) bool {
	return slices.ContainsFunc(t.records, func(r record) bool { return meansDate(cellAt(r.cells, column)) })
}

// answersIn counts a column's cells that say yes and no. Both are zero if it holds anything else.
func (t *table) answersIn(column int) (yes, no int) {
	for _, r := range t.records {
		cell := cellAt(r.cells, column)
		switch answer, isAnswer := answerOf(cell); {
		case cell == "":
		case !isAnswer:
			return 0, 0
		case answer:
			yes++
		default:
			no++
		}
	}
	return yes, no
}
