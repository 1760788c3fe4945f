// Package crontab turns a crontab into the YAML of a set. Each job's payload is a script
// that does what cron would, so "natsched work SUBJECT -- sh" runs them.
package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	entry                  string // This is its line, with single spaces between the times.
	command                string
	id, cron, zone, script string
}

type reader struct {
	Options
	line      int
	zone      string
	variables variables
	comments  []string
	jobs      []job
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
	c := &reader{Options: options, zone: options.Zone, variables: variables{{"SHELL", "/bin/sh"}}}
	for _, line := range lineEnd.Split(string(text), -1) {
		c.line++
		if err := c.read(strings.TrimSpace(line)); err != nil {
			return Converted{}, fmt.Errorf("line %d: %w", c.line, err)
		}
	}
	if len(c.jobs) == 0 {
		return Converted{}, errors.New(strings.Join(append([]string{"the crontab has no entry that can be scheduled"}, c.warnings...), "; "))
	}
	assignIDs(c.Set, c.jobs)
	encoded, err := c.encode()
	return Converted{encoded, c.warnings}, err
}

var (
	lineEnd    = regexp.MustCompile(`\r\n?|\n`)
	assignment = regexp.MustCompile(`^([A-Za-z_]\w*)\s*=\s*(.*)$`)
	// A leading hyphen only keeps cronie from logging the entry.
	entry = regexp.MustCompile(`^-?(@\w+|(?:\S+\s+){4}\S+)\s+(\S.*)$`)
)

func (c *reader) read(line string) error {
	if !utf8.ValidString(line) {
		c.warn("the line is not UTF-8: a command gets its bytes as they are, and a comment spells them out")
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
	return c.add(line, strings.Join(strings.Fields(parts[1]), " "), parts[2])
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
		c.warn("CRON_TZ moves the times that follow, as under cronie: Debian's cron does not heed it, so for that take the line out")
		return payload.CheckZone(c.zone)
	case "MAILTO", "MAILFROM":
		if value != "" {
			c.leaveOut(line, "no mail is sent: a command that fails leaves a dead firing, with the end of its output")
		}
		return nil
	case "RANDOM_DELAY":
		c.leaveOut(line, "RANDOM_DELAY is left out: give the jobs a jitter")
		return nil
	case "TZ":
		c.warn("TZ is passed to the commands, and does not move their times: for that, use CRON_TZ or --zone")
	}
	if strings.HasSuffix(value, " ") {
		c.warn("the spaces that end this value are kept, as cron's manual says: Debian's cron drops them")
	}
	c.variables.set(name, value)
	return nil
}

// warn also leaves the warning in the file, above the next job.
func (c *reader) warn(warning string) {
	c.warnings = append(c.warnings, fmt.Sprintf("line %d: %s", c.line, warning))
	c.comments = append(c.comments, "# Note: "+warning)
}

func (c *reader) leaveOut(line, why string) {
	c.comments = append(c.comments, "# Left out: "+line)
	c.warn(why)
}

func (c *reader) add(line, times, rest string) error {
	command, err := c.commandOf(rest)
	if err != nil {
		return err
	}
	spec := payload.Spec{Target: c.Target, Cron: c.translate(times), Zone: c.zone}
	j := job{entry: times + " " + rest, command: command, cron: spec.Cron, zone: c.zone, script: script(c.variables, command)}
	if err := spec.Validate(); err != nil {
		return err
	}
	preview, err := scheduler.Preview(payload.PreviewQuery{Spec: spec, Count: 1}, time.Now())
	if err != nil {
		return err
	}
	if len(preview.Next) == 0 {
		c.leaveOut(line, "no day has this date, so the entry never ran and is left out")
		return nil
	}
	j.comments, c.comments = c.comments, nil
	c.jobs = append(c.jobs, j)
	return nil
}
