package timing

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/cron"
)

// Settle readies a valid spec that is being declared, so that its cron entry has one meaning once stored.
// It refuses an entry that the dialects read differently, unless the spec or else the tenant names one.
// Stored jobs never pass through here, and so keep their meaning.
func Settle(spec *payload.Spec, tenant payload.Dialect, now time.Time) error {
	if spec.Cron == "" {
		return nil
	}
	zone, err := spec.Location()
	if err != nil {
		return err
	}
	if spec.Dialect == "" {
		if ways := cron.Readings(spec.Cron, zone); len(ways) > 1 {
			if _, err := cron.Parse(spec.Cron, cron.Dialect(tenant), zone); tenant == "" || err != nil {
				return ambiguous(spec.Cron, ways, zone, now)
			}
			spec.Dialect = tenant
		}
	}
	// NewRules reports an entry that is wrong.
	if entry, err := cron.Parse(spec.Cron, cron.Dialect(spec.Dialect), zone); err == nil && zone.String() != "UTC" {
		if respelt, changed := entry.InRealTime(); changed {
			spec.Cron = respelt
		}
	}
	return nil
}

func ambiguous(expr string, ways [][]*cron.Entry, zone *time.Location, now time.Time) error {
	var readings []string
	for _, way := range ways {
		var dialects []string
		for _, entry := range way {
			dialects = append(dialects, string(entry.Dialect()))
		}
		next := "never"
		if tick, ok := way[0].Next(now); ok {
			next = tick.In(zone).Format("Mon " + time.RFC3339)
		}
		readings = append(readings, fmt.Sprintf("as %s it is %s (next: %s)", english.WordSeries(dialects, "or"), way[0].Describe(), next))
	}
	return payload.Invalid(payload.FieldDialect, "is needed for %s: %s; name one with Sched-Dialect or --dialect, or for the tenant with serve --dialect",
		payload.Quote(expr), strings.Join(readings, "; "))
}

// needsNoDialect reports whether an entry is read in the same way, by the same name, with its dialect left out.
func needsNoDialect(expr string, entry *cron.Entry, zone *time.Location) bool {
	told, err := cron.Parse(expr, "", zone)
	return err == nil && told.Dialect() == entry.Dialect() && len(cron.Readings(expr, zone)) == 1
}
