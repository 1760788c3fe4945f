// Package crontab turns a crontab into the YAML of a set. Each job's payload is a script
// that does what cron would, so "natsched work SUBJECT -- sh" runs them.
package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

const maxBytes = 1 << 20

// Options say what a crontab does not.
type Options struct {
	Set    string
	Target string
	Zone   string // This applies until a CRON_TZ line.
	System bool   // Each entry names a user, as in /etc/crontab.
}

// Converted is a set's file, and what could not be carried into it.
type Converted struct {
	YAML     []byte
	Warnings []string
}

// job is one entry, with the comments above it.
type job struct {
	comments               []string
	id, cron, zone, script string
}

type reader struct {
	Options
	line      int
	zone      string
	variables variables
	comments  []string
	jobs      []job
	ids       map[string]int
	warnings  []string
}

// Convert refuses a crontab that has a line which it cannot read.
func Convert(r io.Reader, options Options) (Converted, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return Converted{}, err
	}
	if len(text) > maxBytes {
		return Converted{}, errors.New("the crontab is over the limit of 1 MiB")
	}
	c := &reader{Options: options, zone: options.Zone, ids: map[string]int{}}
	for _, line := range lineEnd.Split(string(text), -1) {
		c.line++
		if err := c.read(strings.TrimSpace(line)); err != nil {
			return Converted{}, fmt.Errorf("line %d: %w", c.line, err)
		}
	}
	if len(c.jobs) == 0 {
		return Converted{}, errors.New("the crontab has no entry that can be scheduled")
	}
	encoded, err := c.encode()
	return Converted{encoded, c.warnings}, err
}

var (
	lineEnd    = regexp.MustCompile(`\r\n?|\n`)
	assignment = regexp.MustCompile(`^([A-Za-z_]\w*)\s*=\s*(.*)$`)
	// A leading hyphen only keeps cronie from logging the entry.
	entry     = regexp.MustCompile(`^-?(@\w+|(?:\S+\s+){4}\S+)\s+(\S.*)$`)
	firstWord = regexp.MustCompile(`^(\S+)\s+(.*)$`)
	// This is how a command begins when the entry has one time field too many.
	timeField = regexp.MustCompile(`^([\d*?/,-]+|(?i:SUN|MON|TUE|WED|THU|FRI|SAT)([,-]\S+)?)\s`)
)

func (c *reader) read(line string) error {
	if !utf8.ValidString(line) {
		return errors.New("the text is not UTF-8: save the crontab as UTF-8")
	}
	if line == "" {
		return nil
	}
	if line[0] == '#' {
		c.comments = append(c.comments, line)
		return nil
	}
	if parts := assignment.FindStringSubmatch(line); parts != nil {
		return c.assign(line, parts[1], unquoted(parts[2]))
	}
	parts := entry.FindStringSubmatch(line)
	if parts == nil {
		return errors.New("neither a variable nor five time fields and a command")
	}
	if strings.EqualFold(parts[1], "@reboot") {
		c.leaveOut(line, "@reboot is not a time, so the entry is left out")
		return nil
	}
	return c.add(strings.Join(strings.Fields(parts[1]), " "), parts[2])
}

func unquoted(value string) string {
	if len(value) >= 2 && value[0] == value[len(value)-1] && strings.ContainsAny(value[:1], `"'`) {
		return value[1 : len(value)-1]
	}
	return value
}

func (c *reader) assign(line, name, value string) error {
	switch name {
	case "CRON_TZ":
		c.zone = cmp.Or(value, c.Zone)
		return payload.CheckZone(c.zone)
	case "MAILTO", "MAILFROM":
		if value != "" {
			c.leaveOut(line, "no mail is sent: a command that fails leaves a dead firing, with the end of its standard error")
		}
		return nil
	case "RANDOM_DELAY":
		c.leaveOut(line, "RANDOM_DELAY is left out: give the jobs a jitter")
		return nil
	case "TZ":
		c.warn("TZ is passed to the commands, and does not move their times: for that, use CRON_TZ or --zone")
	}
	c.variables.set(name, value)
	return nil
}

func (c *reader) warn(warning string) {
	c.warnings = append(c.warnings, fmt.Sprintf("line %d: %s", c.line, warning))
}

func (c *reader) leaveOut(line, why string) {
	c.warn(why)
	c.comments = append(c.comments, "# Left out: "+line)
}

func (c *reader) add(schedule, command string) error {
	switch words := firstWord.FindStringSubmatch(command); {
	case timeField.MatchString(command):
		return errors.New("there are over five time fields, and a crontab has five: write this job in the YAML by hand")
	case c.System && words == nil:
		return errors.New("a user and a command are expected: for a user's own crontab, leave out --system")
	case c.System:
		command = words[2]
		c.comments = append(c.comments, "# Cron ran this as "+words[1]+".")
		c.warn("the command will run as the worker's user, and not as " + words[1])
	case words != nil && slices.Contains([]string{"root", "www-data", "nobody", "daemon"}, words[1]):
		return fmt.Errorf("the command begins with %q, which looks like a user: give --system", words[1])
	}
	spec := payload.Spec{Target: c.Target, Cron: schedule, Zone: c.zone}
	if err := cmp.Or(spec.Validate(), scheduler.CheckSchedule(&spec, time.Now())); err != nil {
		return err
	}
	c.jobs = append(c.jobs, job{c.comments, c.newID(command), schedule, c.zone, script(c.variables, command)})
	c.comments = nil
	return nil
}
