package timing

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/natsched/natsched/payload"
)

// describe says in a plain sentence when a job that a spec declares fires.
func (r *Rules) describe(spec *payload.Spec) string {
	moment := func(t time.Time) string { return t.In(r.zone).Format("15:04:05 on Monday 2 January 2006") }
	text, start := r.describeTicks(spec), ""
	switch {
	case !spec.At.IsZero():
		start = "at " + moment(spec.At)
	case spec.Delay > 0:
		start = "after " + payload.FormatDuration(spec.Delay)
	case spec.Immediate:
		start = "now"
	}
	switch {
	case r.Cron != nil && spec.Delay > 0:
		text += ", put off by " + payload.FormatDuration(spec.Delay)
	case !r.Recurs() && start != "":
		text = "once, " + start
	case start != "":
		text += ", starting " + start
	}
	if spec.Limit > 0 {
		text += ", at most " + english.Plural(spec.Limit, "time", "")
	}
	if !spec.Until.IsZero() {
		text += ", until " + moment(spec.Until)
	}
	if r.HasTicks() || spec.Calendar != "" || !spec.At.IsZero() || !spec.Until.IsZero() {
		text += ", " + r.zone.String()
	}
	switch {
	case spec.Calendar == "":
		return text
	case r.offDay == payload.OffDaySkip:
		return fmt.Sprintf("%s, except in the time off of calendar %s", text, spec.Calendar)
	}
	return fmt.Sprintf("%s, moved to the %s open time of calendar %s", text, r.offDay, spec.Calendar)
}

func (r *Rules) describeTicks(spec *payload.Spec) string {
	pace := "every " + payload.FormatDuration(spec.Period)
	if spec.Period == 0 {
		pace = "back to back"
	} else if r.fromEnd {
		pace = payload.FormatDuration(spec.Period) + " after each delivery ends"
	}
	if r.Repeat >= 0 {
		pace = english.Plural(int(r.Repeat)+1, "time", "") + ", " + pace
	}
	switch day := spec.At.In(r.zone).Day(); {
	case r.Cron != nil && r.Repeat > 0:
		return r.Cron.Describe() + ", in a burst of " + pace
	case r.Cron != nil:
		return r.Cron.Describe()
	case spec.Every.Months > 0 && day > 28:
		return fmt.Sprintf("every %s on the %s, or the last day of a shorter month", spec.Every, humanize.Ordinal(day))
	case r.HasTicks():
		return "every " + spec.Every.String()
	}
	return pace
}
