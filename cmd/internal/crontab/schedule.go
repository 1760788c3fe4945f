package crontab

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// field is one of an entry's five.
type field struct {
	first, largestStep int
	names              []string // from the first value on
}

var fields = [...]field{
	{0, 60, nil}, {0, 24, nil}, {1, 31, nil},
	{1, 12, strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")},
	{0, 7, strings.Fields("sun mon tue wed thu fri sat")},
}

var (
	// This is all that Debian's cron knows: a value, or else a range or a star with an optional step.
	cronItem = regexp.MustCompile(`(?i)^(?:\d+|[a-z]{3}|(\*|(\d+|[a-z]{3})-(\d+|[a-z]{3}))(?:/(\d+))?)$`)
	// For this, cronie draws a value when it loads the crontab.
	randomItem = regexp.MustCompile(`^(\d*)~\d*$`)
)

// translate writes an entry's times as natsched needs them, and warns where it does not read them as cron does.
func (c *reader) translate(schedule string) string {
	texts := strings.Fields(schedule)
	if len(texts) != len(fields) {
		return schedule // such as @daily
	}
	for i, text := range texts {
		items := strings.Split(text, ",")
		for n, item := range items {
			var warning string
			if items[n], warning = fields[i].translate(item); warning != "" {
				c.warn(warning)
			}
		}
		texts[i] = strings.Join(items, ",")
	}
	return strings.Join(texts, " ")
}

func (f field) translate(item string) (_, warning string) {
	if random := randomItem.FindStringSubmatch(item); random != nil {
		value := cmp.Or(random[1], strconv.Itoa(f.first))
		return value, fmt.Sprintf("%s is taken as %s: to spread the load, give the job a jitter", item, value)
	}
	parts := cronItem.FindStringSubmatch(item)
	if parts == nil {
		return item, fmt.Sprintf("%s is not Debian's syntax, and is read as 'natsched next' shows: check that this is meant", item)
	}
	span, from, to := parts[1], parts[2], parts[3]
	if from != "" && f.value(from) > f.value(to) {
		return item, fmt.Sprintf("%s runs backwards, so under Debian's cron it matched nothing: here it wraps round, and the job runs at those times", item)
	}
	if step, _ := strconv.Atoi(parts[4]); step > f.largestStep {
		return fmt.Sprintf("%s/%d", span, f.largestStep), fmt.Sprintf("%s matches only its first value, as under cron: for a longer interval, give the job a period", item)
	}
	return item, ""
}

func (f field) value(text string) int {
	if i := slices.Index(f.names, strings.ToLower(text)); i >= 0 {
		return f.first + i
	}
	number, _ := strconv.Atoi(text) // Any other text is refused with the whole schedule.
	return number
}
