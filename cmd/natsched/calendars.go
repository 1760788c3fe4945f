package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/datefile"
	"github.com/natsched/natsched/payload"
)

func setCalendarCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set-calendar NAME",
		Aliases: []string{"set_calendar"},
		Short:   "Make or replace a calendar of time off",
		Long: `Make a calendar, or replace all of the one with this name. A job that names it with
--calendar is never due in its time off, which is read in the job's zone. The jobs
that use it follow a change.`,
		Example: `  natsched set-calendar business --weekdays SAT,SUN --holidays DE --dates 2027-12-24
  natsched set-calendar quiet --windows 22:00-07:00
  natsched set-calendar office --file closed.ics`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var wanted payload.Calendar
	flags := cmd.Flags()
	flags.StringSliceVar(&wanted.Weekdays, "weekdays", nil, "`days` off each week, such as SAT,SUN")
	flags.StringSliceVar(&wanted.Dates, "dates", nil, "`dates` off, such as 2027-12-24 or 2027-12-27..2027-12-31")
	flags.StringSliceVar(&wanted.Windows, "windows", nil, "`hours` off each day, such as 22:00-07:00")
	holidays := flags.StringSlice("holidays", nil, "`code` of the country or region whose public holidays are off, such as US or DE-BY")
	files := flags.StringArray("file", nil, "text, CSV or iCalendar `file` of dates off, or - for standard input (repeatable)")

	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		if len(*holidays) > 1 {
			return usageError(cmd, errors.New("a calendar has the holidays of one country or region: give the other's as --dates or in a --file"))
		}
		wanted.Name, wanted.Holidays = args[0], strings.Join(*holidays, "")
		for _, path := range *files {
			dates, err := s.readDates(ctx, path)
			if err != nil {
				return err
			}
			wanted.Dates = append(wanted.Dates, dates...)
		}
		if len(wanted.Weekdays)+len(wanted.Dates)+len(wanted.Windows)+len(wanted.Holidays) == 0 {
			return usageError(cmd, errors.New("no time off is given: add --weekdays, --dates, --windows, --holidays or --file"))
		}
		calendar, err := s.client.SetCalendar(ctx, wanted)
		if err != nil {
			return err
		}
		return s.calendars(calendar)
	})
}

func (s *session) readDates(ctx context.Context, path string) ([]string, error) {
	input, err := s.open(ctx, []string{path})
	if err != nil {
		return nil, err
	}
	defer input.Close()
	dates, err := datefile.Read(input, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return dates, nil
}

func removeCalendarCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "remove-calendar NAME",
		Aliases:           []string{"remove_calendar"},
		Short:             "Remove a calendar that no job uses",
		Example:           "  natsched remove-calendar quiet",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		calendar, err := s.client.RemoveCalendar(ctx, args[0])
		if err != nil {
			return err
		}
		return s.result(calendar, "Removed calendar %s.", calendar.Name)
	})
}

func calendarsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "calendars",
		Short:             "List the calendars of time off",
		Example:           "  natsched calendars",
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return withSession(cmd, func(ctx context.Context, s *session, _ []string) error {
		calendars, err := s.client.Calendars(ctx)
		if err != nil {
			return err
		}
		return s.calendars(calendars...)
	})
}

func (p *printer) calendars(calendars ...payload.Calendar) error {
	table := p.table("NAME", "WEEKDAYS", "WINDOWS", "HOLIDAYS", "DATES", "JOBS")
	for _, c := range calendars {
		dates := strings.Join(c.Dates, ",")
		if n := len(c.Dates); n > 3 {
			dates = fmt.Sprintf("%d from %s to %s", n, c.Dates[0], c.Dates[n-1])
		}
		if err := p.row(table, c, c.Name, strings.Join(c.Weekdays, ","), strings.Join(c.Windows, ","), c.Holidays, dates, strconv.Itoa(c.Jobs)); err != nil {
			return err
		}
	}
	return p.endTable(table, "No calendars.")
}
