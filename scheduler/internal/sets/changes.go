package sets

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

type changes []payload.FieldChange

func (c *changes) compare(field payload.Field, from, to string) {
	if from != to {
		*c = append(*c, payload.FieldChange{Field: field, From: from, To: to})
	}
}

// compareLists gives only the items that go and those that come, since there may be thousands of dates.
func (c *changes) compareLists(field payload.Field, from, to []string) {
	onlyIn := func(one, other []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(one), func(item string) bool { return slices.Contains(other, item) }), ",")
	}
	c.compare(field, onlyIn(from, to), onlyIn(to, from))
}

func jobChanges(old, next payload.Spec) (c changes) {
	if old.Target != next.Target {
		c = append(c, payload.FieldChange{Field: payload.FieldTarget, From: payload.RedactTarget(old.Target), To: payload.RedactTarget(next.Target)})
	}
	for _, field := range payload.Fields() {
		if field != payload.FieldTarget {
			c.compare(field, old.Get(field), next.Get(field))
		}
	}
	if !maps.EqualFunc(old.Headers, next.Headers, slices.Equal) {
		c = append(c, payload.FieldChange{Field: payload.FieldHeaders})
	}
	if !bytes.Equal(old.Payload, next.Payload) {
		c = append(c, payload.FieldChange{Field: payload.FieldPayload})
	}
	return c
}

func calendarChanges(old, next payload.Calendar) (c changes) {
	c.compareLists("weekdays", old.Weekdays, next.Weekdays)
	c.compareLists("dates", old.Dates, next.Dates)
	c.compareLists("windows", old.Windows, next.Windows)
	c.compare("holidays", old.Holidays, next.Holidays)
	c.compare("quiet", unlessZero(old.Quiet), unlessZero(next.Quiet))
	c.compare(payload.FieldSet, old.Set, next.Set)
	return c
}

func runnerChanges(old, next payload.Runner) (c changes) {
	c.compare(payload.FieldAck, unlessZero(old.Ack), unlessZero(next.Ack))
	c.compare(payload.FieldMaxInFlight, unlessZero(old.MaxInFlight), unlessZero(next.MaxInFlight))
	c.compare(payload.FieldRate, rateText(old.Rate), rateText(next.Rate))
	c.compare(payload.FieldMaxPerKey, unlessZero(old.MaxPerKey), unlessZero(next.MaxPerKey))
	c.compare(payload.FieldRatePerKey, rateText(old.RatePerKey), rateText(next.RatePerKey))
	c.compare(payload.FieldStrictOrder, old.StrictOrder.String(), next.StrictOrder.String())
	c.compare(payload.FieldSet, old.Set, next.Set)
	return c
}

func rateText(perSecond float64) string {
	if perSecond == 0 {
		return ""
	}
	return payload.FormatRate(perSecond)
}

func unlessZero[T payload.Duration | int | bool](value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprint(value)
}
