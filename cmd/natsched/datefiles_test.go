package main

import (
	"strings"
	"testing"
)

const closedDays = "Date,Name,Type\n01/02/2090,Stocktaking,Closed\n14/02/2090,Valentine,Observance\n24/12/2090,Eve,Closed\n"

func TestSetCalendarSaysWhatItMadeOfAFile(t *testing.T) {
	t.Parallel()
	s := serve(t)
	set := s.pipe(closedDays, "set-calendar", "office", "--file", "-", "--quiet")
	set.prints("office - - - 2090-02-01,2090-12-24 yes 0")
	wantIn(t, set.stderr.String(), "took 2 days", `Passed over 1 (an observance): line 3 "Valentine"`, "read day-first")

	s.pipe("set: a\ncalendars: [{name: office, dates: [2090-02-01, 2090-12-24], quiet: false}]", "apply").prints("quiet true -> (none)")
	s.pipe("set: a\ncalendars: [{name: office, dates: [2090-02-01, 2090-12-24], quiet: true}]", "apply").prints("quiet (none) -> true")
	s.do("set-calendar", "bangkok", "--holidays", "th").fails("follow the moon", "--file")
	s.pipe("set: b\ncalendars: [{name: bangkok, holidays: TH}]", "apply").fails("line 2", "follow the moon")
}

func TestDryRunOfACalendarNeedsNoServer(t *testing.T) {
	t.Parallel()
	try := func(text string, flags ...string) *call {
		return start(t, strings.NewReader(text), append([]string{"set-calendar", "office", "--file", "-", "--dry-run"}, flags...)...)
	}
	try(closedDays).prints("Wed 2090-02-01 yes Stocktaking", "Tue 2090-02-14 no: an observance Valentine", "Would set calendar office, with 2 dates.")
	try(closedDays, "--where", "type=observance", "--json").prints(`"dates":["2090-02-14"]`)
	try("01/02/2090").fails("--date-order")
	try("01/02/2090", "--date-order", "month-first").prints("Mon 2090-01-02")
	try("2090-01-01,2090-01-03", "--date-column", "1,2").prints("3 from 2090-01-01 to 2090-01-03")
	try(closedDays, "--holidays", "Atlantis").fails("is not known")
}
