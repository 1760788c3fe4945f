package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/cmd/internal/spoken"
	"github.com/natsched/natsched/payload"
)

// resolveLocal turns the zone Local into this machine's IANA name, which means the same on any server.
func resolveLocal(name string) (string, error) {
	if !strings.EqualFold(strings.TrimSpace(name), "local") {
		return name, nil
	}
	path, isSet := os.LookupEnv("TZ")
	if !isSet {
		path, _ = os.Readlink("/etc/localtime") // With no link, the name stays unknown.
	}
	if _, rest, found := strings.Cut(path, "zoneinfo/"); found {
		path = rest
	}
	zone, err := payload.LoadZone(strings.TrimPrefix(path, ":"))
	isUnnamed := !isSet && path == ""
	if err != nil || isUnnamed && !keepsUTC(time.Now()) {
		return "", errors.New("this machine's time zone has no IANA name: give --zone one, such as Europe/Berlin")
	}
	return zone.String(), nil
}

// keepsUTC reports whether a time's zone is level with UTC all through the next year. London's is so only in winter.
func keepsUTC(now time.Time) bool {
	for month := range 12 {
		if _, offset := now.AddDate(0, month, 0).Zone(); offset != 0 {
			return false
		}
	}
	return true
}

// typedTime reads the times that only people type. It says which instant it took a spoken one for.
// It returns the zero time for text of any other kind.
func typedTime(cmd *cobra.Command, flag, text string, zone *time.Location, now time.Time) (time.Time, error) {
	t, err := spoken.Clock(text, zone, now, flag != "from" && flag != "to")
	isSpoken := !t.IsZero()
	if err == nil && !isSpoken {
		t, err = spoken.Relative(text, now)
	}
	if err != nil {
		return t, fmt.Errorf("--%s %s %w", flag, payload.Quote(text), err)
	} else if !isSpoken {
		return t, nil
	}
	cmd.PrintErrf("--%s %s is %s\n", flag, payload.Quote(text), show.Day(t, cmp.Or(zone, time.Local)))
	return t, nil
}
