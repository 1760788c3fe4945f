package calendar

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// departures are where we differ from the second source on purpose: drop is what only it has, and add what only we have.
var departures = map[string]correction{
	"AR":     {drop: holidays{afterEaster(-3)}},                                         // The employer decides on Maundy Thursday.
	"AU-ACT": {add: holidays{fixed(time.April, 25)}},                                    // Anzac Day is off on a Sunday too.
	"BE":     {drop: holidays{easterSunday, pentecost}},                                 // They are not among the ten legal holidays.
	"CH-FR":  {add: append(holidays{fixed(time.December, 8)}, catholicFeasts...)},       // Ours is the Catholic part.
	"CH-GR":  {add: holidays{goodFriday}},                                               // The canton lists it.
	"CH-LU":  {drop: holidays{fixed(time.January, 2), afterEaster(1), afterEaster(50)}}, // They are off only by custom.
	"CH-NE":  {drop: holidays{afterEaster(60)}},                                         // Corpus Christi is off in few communes.
	"CH-SO":  {add: catholicFeasts},                                                     // Ours leaves out Bucheggberg.
	"ES":     {add: spanishFixedDays},                                                   // It leaves out those on a Sunday.
	"IT":     {drop: holidays{nth(1, time.Sunday, time.November, 0)}},                   // It is a ceremony on an ordinary Sunday.
}

var (
	catholicFeasts   = holidays{afterEaster(60), fixed(time.August, 15), fixed(time.November, 1)}
	spanishFixedDays = holidays{
		fixed(time.January, 1), fixed(time.January, 6), fixed(time.May, 1), fixed(time.August, 15), fixed(time.October, 12),
		fixed(time.November, 1), fixed(time.December, 6), fixed(time.December, 8), fixed(time.December, 25),
	}
)

func TestEveryRegionAgreesWithASecondSource(t *testing.T) {
	t.Parallel()
	compiled, years := map[string]*Calendar{}, map[string]int{}
	for _, region := range Regions() {
		compiled[region] = Must(Declare(payload.Calendar{Name: "c", Holidays: region}))
	}
	for line := range strings.Lines(string(Must(os.ReadFile("testdata/holidays.txt")))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		words := strings.Fields(line)
		region, year, want := words[0], Must(strconv.Atoi(words[1])), words[2:]
		years[region]++
		for _, h := range departures[region].drop {
			want = slices.DeleteFunc(want, func(day string) bool { return day == dateIn(year, h).Format("01-02") })
		}
		for _, h := range departures[region].add {
			want = append(want, dateIn(year, h).Format("01-02"))
		}
		for day := time.Date(year, time.January, 1, 0, 0, 0, 0, time.UTC); day.Year() == year; day = day.AddDate(0, 0, 1) {
			if off := compiled[region].isDayOff(dayOf(day.UnixMilli())); off != slices.Contains(want, day.Format("01-02")) {
				t.Errorf("%s has %s off: %t", region, day.Format("Mon 2006-01-02"), off)
			}
		}
	}
	for _, region := range Regions() {
		Equal(t, region+" is compared for ten years", years[region] >= 10, true)
	}
}

func TestEachCorrectionDropsWhatTheLibraryLists(t *testing.T) {
	for region, c := range corrections {
		for _, h := range c.drop {
			Equal(t, fmt.Sprint(region, " lists ", h.Name), slices.Contains(regions[region], h), true)
		}
	}
}

func TestAWithdrawnRegionIsRefusedButStillOpens(t *testing.T) {
	for region := range withdrawn {
		declared := payload.Calendar{Name: "c", Holidays: strings.ToLower(region)}
		_, err := Declare(declared)
		Equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "--file"), true)

		stored, newYear := Must(New(declared)), time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
		Equal(t, region+" keeps its days", stored.isDayOff(dayOf(newYear.UnixMilli())), true)
		Equal(t, region+" warns", strings.Contains(stored.HolidayWarning(newYear), withdrawn[region]), true)
	}
}

func TestHolidaysWarnPastTheirLastYear(t *testing.T) {
	for region, last := range map[string]int{"NZ": 2052, "JP": 2099, "US": 2199} {
		c, end := Must(New(payload.Calendar{Name: "c", Holidays: region})), time.Date(last, time.December, 31, 0, 0, 0, 0, time.UTC)
		Equal(t, region+" in its last year", c.HolidayWarning(end), "")
		Equal(t, region+" after it", strings.Contains(c.HolidayWarning(end.AddDate(0, 0, 1)), fmt.Sprint("through ", last)), true)
	}
}
