package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/datefile"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// dateFiles are the flags of set-calendar that name files, and say how to read them.
type dateFiles struct {
	paths, columns, conditions []string
	order                      string
}

func (d *dateFiles) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&d.paths, "file", nil, "text, CSV or iCalendar `file` of dates off, or - for standard input (repeatable)")
	flags.StringVar(&d.order, "date-order", "", "`order` in a file's dates: day-first, month-first or year-first (default: the one that fits them all)")
	flags.StringSliceVar(&d.columns, "date-column", nil, "`heading` or number of a file's column of dates, or two for ranges")
	flags.StringArrayVar(&d.conditions, "where", nil, "take only the rows or events that have this `name=value` (repeatable)")
}

func (d *dateFiles) options() (datefile.Options, error) {
	options := datefile.Options{Now: time.Now(), Order: payload.DateOrder(strings.ToLower(d.order)), Columns: d.columns}
	switch {
	case len(d.paths) == 0 && len(d.order)+len(d.columns)+len(d.conditions) > 0:
		return options, errors.New("--date-order, --date-column and --where apply only with --file: leave them out")
	case !slices.Contains([]payload.DateOrder{"", payload.DayFirst, payload.MonthFirst, payload.YearFirst}, options.Order):
		return options, fmt.Errorf("--date-order %s is not known: give day-first, month-first or year-first", payload.Quote(d.order))
	case len(d.columns) > 2:
		return options, errors.New("--date-column takes one column, or two for the first and last days of ranges")
	}
	for _, text := range d.conditions {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return options, fmt.Errorf("--where %s has no value: write it like type=public", payload.Quote(text))
		}
		options.Where = append(options.Where, datefile.Condition{Name: name, Value: value})
	}
	return options, nil
}

// read gives the dates of all the files, and says what it made of each.
func (d *dateFiles) read(ctx context.Context, p *printer, listEntries bool) (all []string, _ error) {
	options, err := d.options()
	if err != nil {
		return nil, usageError(p.cmd, err)
	}
	for _, path := range d.paths {
		file, err := p.readDateFile(ctx, path, options)
		if err != nil {
			return nil, err
		}
		if listEntries && !p.json {
			if err := p.dateEntries(file.Entries); err != nil {
				return nil, err
			}
		}
		dates := file.Dates()
		p.remark("%s: took %s, from %s to %s.", path, show.Count(len(dates), "day"), dates[0], dates[len(dates)-1])
		for _, line := range append(file.PassedOver(), file.Notes...) {
			p.remark("  %s", line)
		}
		all = append(all, dates...)
	}
	return all, nil
}

func (p *printer) readDateFile(ctx context.Context, path string, options datefile.Options) (*datefile.File, error) {
	input, err := p.open(ctx, []string{path})
	if err != nil {
		return nil, err
	}
	defer input.Close()
	file, err := datefile.Read(input, options)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func (p *printer) dateEntries(entries []datefile.Entry) error {
	table := p.table("DAYS", "TAKEN", "NAME")
	for _, e := range entries {
		days, taken := "", "yes"
		if n := len(e.Dates); n == 1 {
			days = e.Dates[0].Format("Mon " + time.DateOnly)
		} else if n > 1 {
			days = fmt.Sprintf("%d from %s to %s", n, e.Dates[0].Format(time.DateOnly), e.Dates[n-1].Format(time.DateOnly))
		}
		if e.PassedOver != "" {
			taken = "no: " + string(e.PassedOver)
		}
		table.Row(days, taken, e.Name)
	}
	return table.Flush()
}
