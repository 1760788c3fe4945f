package calendar

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rickar/cal/v2"

	"github.com/natsched/natsched/payload"
)

// Regions gives the codes that a new calendar may have as its holidays, in order.
func Regions() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(regions)), func(code string) bool { return withdrawn[code] != "" })
}

// Declare is [New] for a calendar that is not stored yet. It also refuses a region whose holidays would be wrong.
func Declare(declared payload.Calendar) (*Calendar, error) {
	c, err := New(declared)
	if err != nil {
		return nil, err
	}
	if region := c.Declared.Holidays; withdrawn[region] != "" {
		return nil, payload.Invalid("holidays", "of %s cannot be worked out, since %s: give the official list as dates (set-calendar --file)", region, withdrawn[region])
	}
	return c, nil
}

// HolidayWarning says why the calendar's public holidays cannot be relied on at a time. It is empty if they can.
func (c *Calendar) HolidayWarning(at time.Time) string {
	region, name := c.Declared.Holidays, c.Declared.Name
	if why := withdrawn[region]; why != "" {
		return fmt.Sprintf("calendar %s has only some holidays of %s right, since %s: give it the official list as dates (set-calendar --file)", name, region, why)
	}
	if last := lastYear(region); region != "" && at.Year() > last {
		return fmt.Sprintf("calendar %s knows the holidays of %s only through %d: give it later ones as dates", name, region, last)
	}
	return ""
}

func lastYear(region string) int {
	if year, ends := lastYears[region]; ends {
		return year
	}
	return payload.LastCalendarYear
}

// holidaysOf gives a region's public holidays, and the days on which they are observed, as midnights in UTC.
func holidaysOf(region string) (dates []time.Time, _ error) {
	listed, known := regions[region]
	if !known && region != "" {
		return nil, payload.Invalid("holidays", "%s is not known: list the dates (set-calendar --file), or use one of %s",
			payload.Quote(region), strings.Join(Regions(), " "))
	}
	for _, holiday := range corrections[region].applyTo(listed) {
		for year := payload.LastCalendarYear; year > 1970; year-- {
			actual, observed := holiday.Calc(year)
			for _, t := range [...]time.Time{actual, observed} {
				if t.Year() >= 1970 {
					dates = append(dates, time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC))
				}
			}
		}
	}
	return dates, nil
}

type holidays = []*cal.Holiday

// correction is how a region's holidays differ from the library's list.
type correction struct{ drop, add holidays }

func (c correction) applyTo(listed holidays) holidays {
	kept := slices.DeleteFunc(slices.Clone(listed), func(h *cal.Holiday) bool { return slices.Contains(c.drop, h) })
	return append(kept, c.add...)
}
