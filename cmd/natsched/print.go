package main

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// shownPayloadBytes is as much of a payload as fits on a screen or two.
const shownPayloadBytes = 4096

func newLogger(w io.Writer, json bool, level slog.Level) *slog.Logger {
	if json {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// printer writes results to standard output and remarks to standard error.
type printer struct {
	cmd  *cobra.Command
	json bool
}

func (p *printer) bind(cmd *cobra.Command) {
	p.cmd = cmd
	cmd.Flags().BoolVar(&p.json, "json", false, "print JSON, one object a line")
}

// result prints reply for a script, or else a line for a person.
func (p *printer) result(reply any, format string, args ...any) error {
	if p.json {
		return show.JSON(p.cmd.OutOrStdout(), reply)
	}
	_, err := fmt.Fprintln(p.cmd.OutOrStdout(), show.Text(fmt.Sprintf(format, args...)))
	return err
}

// row prints item for a script, or else adds a row to table.
func (p *printer) row(table *show.Table, item any, cells ...string) error {
	if p.json {
		return show.JSON(p.cmd.OutOrStdout(), item)
	}
	table.Row(cells...)
	return nil
}

func (p *printer) table(heading ...string) *show.Table {
	return show.NewTable(p.cmd.OutOrStdout(), heading...)
}

// endTable says so if the table is empty.
func (p *printer) endTable(table *show.Table, ifEmpty string) error {
	if !p.json && table.Rows() == 0 {
		p.remark("%s", ifEmpty)
	}
	return table.Flush()
}

func (p *printer) remark(format string, args ...any) {
	p.cmd.PrintErrln(show.Text(fmt.Sprintf(format, args...)))
}

// job prints all that is known of a job, with times in zone or else in the job's own.
func (p *printer) job(job payload.Job, zone *time.Location) error {
	if p.json {
		return show.JSON(p.cmd.OutOrStdout(), job)
	}
	zone = cmp.Or(zone, zoneOf(job.Spec))
	table := p.table()
	for field, text := range job.Given() {
		table.Field(flagName(field), text)
	}
	table.Field("state", string(job.State))
	table.Field("paused until", show.Day(job.PausedUntil.Time, zone))
	table.Field("next", cmp.Or(show.Day(job.Next.Time, zone), "none: its calendar leaves it no firing"))
	if !job.Due.Equal(job.Next.Time) {
		table.Field("due", show.Day(job.Due.Time, zone))
	}
	table.Field("runs", strconv.FormatInt(job.Runs, 10))
	table.Field("revision", unlessZero(job.Revision))
	table.Field("firing", job.Firing)
	table.Field("failures", unlessZero(job.Failures))
	table.Field("last error", job.LastError)
	table.Field("retry at", show.Time(job.RetryAt.Time, zone))
	table.Field("dead firings", unlessZero(job.DeadFirings))
	for _, name := range slices.Sorted(maps.Keys(job.Headers)) {
		for _, value := range job.Headers[name] {
			table.Field("header", name+": "+value)
		}
	}
	table.Field("payload", describePayload(job))
	return table.Flush()
}

func describePayload(job payload.Job) string {
	switch data := job.Payload; {
	case job.PayloadOmitted:
		return "(not shown: it is over the server's max_payload)"
	case len(data) > shownPayloadBytes:
		return show.Count(len(data), "byte") + "; 'natsched get --raw' prints them"
	case !utf8.Valid(data):
		return "(base64) " + base64.StdEncoding.EncodeToString(data)
	}
	return string(job.Payload)
}

// describeSchedule sums up how a job recurs.
func describeSchedule(spec payload.Spec) string {
	var parts []string
	if spec.Cron != "" {
		parts = append(parts, strings.TrimSpace(spec.Cron+" "+spec.Zone))
	}
	if !spec.Every.IsZero() {
		parts = append(parts, strings.TrimSpace("every "+spec.Every.String()+" "+spec.Zone))
	}
	if spec.Period != 0 {
		parts = append(parts, "every "+payload.FormatDuration(spec.Period))
	}
	if spec.Repeat != nil && *spec.Repeat >= 0 {
		parts = append(parts, show.Count(*spec.Repeat+1, "time"))
	}
	return cmp.Or(strings.Join(parts, ", "), "once")
}

// zoneOf is nil, which shows times in UTC, unless spec names a zone that loads.
func zoneOf(spec payload.Spec) *time.Location {
	if spec.Zone == "" {
		return nil
	}
	zone, _ := spec.Location()
	return zone
}

func unlessZero[T int | int64](n T) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}
