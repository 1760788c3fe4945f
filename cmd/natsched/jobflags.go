package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/payload"
)

var fieldUsage = map[payload.Field]string{
	payload.FieldID:         "the job's id, any `text` (default: a new UUID)",
	payload.FieldTarget:     "`subject` or http(s) URL that gets the job",
	payload.FieldZone:       "time zone `name`, offset or Local, for the cron entry, interval and calendar (default UTC), and for times without an offset",
	payload.FieldDelay:      "fire after this `duration`, such as 90s or 7d; with --cron, shift every tick",
	payload.FieldAt:         "fire at this `time`, such as 2027-01-31T09:30:00Z, +1h or 'tomorrow 9am'; with --cron or --every, start then",
	payload.FieldPeriod:     "`duration` between firings",
	payload.FieldRepeat:     "`number` of firings after the first, or forever (the default with --period)",
	payload.FieldBackToBack: "allow --repeat without --period",
	payload.FieldCron:       "cron `entry` of five, six or seven fields",
	payload.FieldDialect:    "`name` of the cron dialect: unix, spring or quartz; needed where they read the entry differently",
	payload.FieldEvery:      "`interval` of days, weeks, months or years from --at, at the same local time",
	payload.FieldCalendar:   "`name` of a calendar, in whose time off nothing is due",
	payload.FieldOffDay:     "`action` for a due time in time off: skip (default), next (default for a job that fires once) or previous",
	payload.FieldUntil:      "no firing is due after this `time`",
	payload.FieldLimit:      "highest `number` of firings in all",
	payload.FieldSpacing:    "`mode` of the period: rate, a fixed grid (default), or delay, from the end of each delivery",
	payload.FieldMisfire:    "`policy` for overdue firings: once (default), all or skip",
	payload.FieldGrace:      "`duration` after which --misfire skip drops a firing (default 1m)",
	payload.FieldJitter:     "put each firing off by up to this `duration`",
	payload.FieldAck:        "`duration` in which the receiver must confirm a firing, or it is retried",
	payload.FieldAttempts:   "`number` of tries before a firing is dead (default 20)",
	payload.FieldBackoff:    "`duration` before the first retry; it doubles up to 1h (default 1s). A list such as 1d,3d,7d gives each wait",
	payload.FieldKey:        "under one runner, firings with this `key` go one at a time and in order",
	payload.FieldPriority:   "`number` from -9 to 9; of a runner's due firings the higher goes first (default 0)",
	payload.FieldTags:       "up to 8 `tags`, separated by commas",
	payload.FieldPaused:     "add the job paused",
	payload.FieldMethod:     "HTTP `method` of a callback (default POST, or GET with no payload)",
	payload.FieldIfExists:   "`action` when the id is taken: replace (default), keep, fail, or once, which also adds nothing if such a job has lately ended",
}

var fieldWords = map[payload.Field][]string{
	payload.FieldRepeat:   {"forever"},
	payload.FieldDialect:  {string(payload.DialectUnix), string(payload.DialectSpring), string(payload.DialectQuartz)},
	payload.FieldOffDay:   {string(payload.OffDaySkip), string(payload.OffDayNext), string(payload.OffDayPrevious)},
	payload.FieldSpacing:  {string(payload.SpacingRate), string(payload.SpacingDelay)},
	payload.FieldMisfire:  {string(payload.MisfireOnce), string(payload.MisfireAll), string(payload.MisfireSkip)},
	payload.FieldMethod:   {"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"},
	payload.FieldIfExists: {string(payload.IfExistsReplace), string(payload.IfExistsKeep), string(payload.IfExistsFail), string(payload.IfExistsOnce)},
}

// jobFlags are the flags that stand for fields of a job.
type jobFlags struct {
	cmd    *cobra.Command
	fields []payload.Field
}

func bindJobFlags(cmd *cobra.Command, leaveOut ...payload.Field) jobFlags {
	f := jobFlags{cmd, slices.DeleteFunc(payload.Fields(), func(field payload.Field) bool { return slices.Contains(leaveOut, field) })}
	for _, field := range f.fields {
		switch field {
		case payload.FieldBackToBack, payload.FieldPaused:
			cmd.Flags().Bool(flagName(field), false, fieldUsage[field])
		case payload.FieldTags:
			cmd.Flags().Var(new(commaList), flagName(field), fieldUsage[field])
		default:
			cmd.Flags().String(flagName(field), "", fieldUsage[field])
			completeWords(cmd, flagName(field), fieldWords[field]...)
		}
	}
	return f
}

// read sets in spec the fields whose flags were given.
func (f jobFlags) read(spec *payload.Spec) error {
	now := time.Now()
	for _, field := range f.fields {
		flag := f.cmd.Flag(flagName(field))
		if !flag.Changed {
			continue
		}
		text, err := f.plain(field, flag.Value.String(), spec, now)
		if err != nil {
			return err
		}
		if err := spec.Set(field, text); err != nil {
			return err
		}
	}
	return nil
}

// plain turns what only the command line takes into what a header would hold.
func (f jobFlags) plain(field payload.Field, text string, spec *payload.Spec, now time.Time) (string, error) {
	switch field {
	case payload.FieldZone:
		return resolveLocal(text)
	case payload.FieldDelay:
		// A script that works out a delay may find that it is already late.
		late, isNegative := strings.CutPrefix(strings.TrimSpace(text), "-")
		if _, err := payload.ParseDuration(late); isNegative && err == nil && spec.Cron == "" && !f.cmd.Flags().Changed("cron") {
			return "0", nil
		}
	case payload.FieldAt, payload.FieldUntil:
		if t, err := typedTime(f.cmd, flagName(field), text, zoneOf(*spec), now); err != nil || !t.IsZero() {
			return payload.FormatTime(t), err
		}
	}
	return text, nil
}

func checkTiming(spec payload.Spec) error {
	if !spec.HasDelay() && spec.At.IsZero() && spec.Period == 0 && spec.Cron == "" && spec.Every.IsZero() {
		return errors.New("no timing is given: add --delay, --at, --period or --cron")
	}
	return nil
}

// readHeaders takes "Name: value" and "Name=value". It returns nil for none.
func readHeaders(lines []string) (payload.Header, error) {
	if len(lines) == 0 {
		return nil, nil
	}
	header := payload.Header{}
	for i, line := range lines {
		cut := strings.IndexAny(line, ":=")
		if cut < 1 {
			return nil, fmt.Errorf("--header number %d is not a name and a value: write it like 'Name: value'", i+1)
		}
		name := strings.TrimSpace(line[:cut])
		header[name] = append(header[name], strings.TrimSpace(line[cut+1:]))
	}
	return header, nil
}
