package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

func setCalendarCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set-calendar NAME",
		Aliases: []string{"set_calendar"},
		Short:   "Make or replace a calendar of time off",
		Long: `Make a calendar, or replace all of the one with this name. A job that names it with
--calendar is never due in its time off, which is read in the job's zone. The jobs
that use it follow a change.

Of each --file it says what it took and what it passed over. --dry-run lists every
row or event, and needs no server.`,
		Example: `  natsched set-calendar business --weekdays SAT,SUN --holidays DE --dates 2027-12-24
  natsched set-calendar quiet --windows 22:00-07:00
  natsched set-calendar office --file closed.ics --dry-run`,
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var wanted payload.Calendar
	var files dateFiles
	flags := cmd.Flags()
	flags.StringSliceVar(&wanted.Weekdays, "weekdays", nil, "`days` off each week, such as SAT,SUN")
	flags.StringSliceVar(&wanted.Dates, "dates", nil, "`dates` off, such as 2027-12-24 or 2027-12-27..2027-12-31")
	flags.StringSliceVar(&wanted.Windows, "windows", nil, "`hours` off each day, such as 22:00-07:00")
	holidays := flags.StringSlice("holidays", nil, "`code` of the country or region whose public holidays are off, such as US or DE-BY")
	flags.BoolVar(&wanted.Quiet, "quiet", false, "days off bar all sending too, as windows do: retries and late firings wait")
	dryRun := flags.Bool("dry-run", false, "only check the calendar, and list what its files hold")
	files.bind(cmd)

	gather := func(ctx context.Context, p *printer, name string) error {
		if len(*holidays) > 1 {
			return usageError(cmd, errors.New("a calendar has the holidays of one country or region: give the other's as --dates or in a --file"))
		}
		dates, err := files.read(ctx, p, *dryRun)
		if err != nil {
			return err
		}
		wanted.Name, wanted.Holidays, wanted.Dates = name, strings.Join(*holidays, ""), append(wanted.Dates, dates...)
		if len(wanted.Weekdays)+len(wanted.Dates)+len(wanted.Windows)+len(wanted.Holidays) == 0 {
			return usageError(cmd, errors.New("no time off is given: add --weekdays, --dates, --windows, --holidays or --file"))
		}
		return nil
	}
	withSession(cmd, func(ctx context.Context, s *session, args []string) error {
		if err := gather(ctx, &s.printer, args[0]); err != nil {
			return err
		}
		calendar, err := s.client.SetCalendar(ctx, wanted)
		if err != nil {
			return err
		}
		return s.calendars(calendar)
	})
	connected := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*dryRun {
			return connected(cmd, args)
		}
		p := &printer{cmd: cmd}
		p.json, _ = flags.GetBool("json") // withSession has declared it.
		if err := gather(cmd.Context(), p, args[0]); err != nil {
			return err
		}
		return p.wouldSetCalendar(wanted)
	}
	return cmd
}

func (p *printer) wouldSetCalendar(calendar payload.Calendar) error {
	if _, err := calendar.Parse(); err != nil {
		return err
	}
	if _, err := scheduler.CalendarCheck(calendar); err != nil {
		return err
	}
	return p.result(calendar, "Would set calendar %s, with %s.", calendar.Name, show.Count(len(calendar.Dates), "date"))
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
	table := p.table("NAME", "WEEKDAYS", "WINDOWS", "HOLIDAYS", "DATES", "QUIET", "JOBS")
	for _, c := range calendars {
		dates := strings.Join(c.Dates, ",")
		if n := len(c.Dates); n > 3 {
			dates = fmt.Sprintf("%d from %s to %s", n, c.Dates[0], c.Dates[n-1])
		}
		quiet := ""
		if c.Quiet {
			quiet = "yes"
		}
		if err := p.row(table, c, c.Name, strings.Join(c.Weekdays, ","), strings.Join(c.Windows, ","), c.Holidays, dates, quiet, strconv.Itoa(c.Jobs)); err != nil {
			return err
		}
	}
	err := p.endTable(table, "No calendars.")
	for _, c := range calendars {
		if c.Warning != "" {
			p.remark("Warning: %s.", c.Warning)
		}
	}
	return err
}
