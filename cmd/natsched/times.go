package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/payload"
)

// zoneFlag is the zone in which times are shown, and read if they have no offset.
type zoneFlag struct{ location *time.Location }

func (z *zoneFlag) bind(cmd *cobra.Command) {
	cmd.Flags().Var(z, "zone", "IANA time zone of the times shown (default UTC), and of any given without an offset")
}

func (z *zoneFlag) Set(name string) (err error) {
	if name, err = resolveLocal(name); err == nil && strings.TrimSpace(name) != "" {
		z.location, err = payload.LoadZone(name)
	}
	return cmp.Or(err, payload.CheckZone(name))
}

func (z *zoneFlag) String() string {
	if z.location == nil {
		return ""
	}
	return z.location.String()
}

func (*zoneFlag) Type() string { return "name" }

// readTime returns the zero time for a flag that was not given.
func readTime(cmd *cobra.Command, flag, text string, zone *time.Location, now time.Time) (payload.Time, error) {
	if text == "" {
		return payload.Time{}, nil
	}
	t, err := typedTime(cmd, flag, text, zone, now)
	if err != nil || !t.IsZero() {
		return payload.TimeOf(t), err
	}
	if t, err = payload.ParseTime(text, zone); err != nil {
		return payload.Time{}, fmt.Errorf("--%s %s %w", flag, payload.Quote(text), err)
	}
	return payload.TimeOf(t), nil
}

// readEnd reads the --until of a pause or a standby. An unset variable must not stop jobs for good.
func readEnd(cmd *cobra.Command, text string, zone *time.Location) (time.Time, error) {
	if cmd.Flags().Changed("until") && strings.TrimSpace(text) == "" {
		return time.Time{}, errors.New("--until is empty: give a time, or leave it out")
	}
	until, err := readTime(cmd, "until", text, zone, time.Now())
	return until.Time, err
}

// filterFlags narrow jobs or firings by time, target and tag.
type filterFlags struct {
	cmd              *cobra.Command
	from, to, target string
	tag              tagFlag
	zone             zoneFlag
}

func (f *filterFlags) bind(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringVar(&f.from, "from", "", "earliest due `time`: 2027-01-31T09:30:00Z, now, +1h or -2h")
	cmd.Flags().StringVar(&f.to, "to", "", "latest due `time`, itself included")
	cmd.Flags().StringVar(&f.target, "target", "", "only this `subject`, wildcards allowed, or this URL")
	cmd.Flags().Var(&f.tag, "tag", "only the jobs with this `tag`")
	f.zone.bind(cmd)
}

func (f *filterFlags) span() (from, to payload.Time, err error) {
	now := time.Now()
	if from, err = readTime(f.cmd, "from", f.from, f.zone.location, now); err != nil {
		return from, to, err
	}
	to, err = readTime(f.cmd, "to", f.to, f.zone.location, now)
	return from, to, err
}
