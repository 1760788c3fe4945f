package timing

import (
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/calendar"
	"github.com/natsched/natsched/scheduler/internal/record"
)

var (
	newYear   = time.Date(2027, time.January, 1, 12, 0, 0, 0, time.UTC)
	calendars = Calendars{
		"work":  Must(calendar.New(payload.Calendar{Name: "work", Weekdays: []string{"SAT", "SUN"}, Holidays: "DE"})),
		"quiet": Must(calendar.New(payload.Calendar{Name: "quiet", Windows: []string{"22:00-07:00"}})),
	}
)

func preview(fields string, tenant payload.Dialect) (payload.Preview, error) {
	var q payload.PreviewQuery
	Check(payload.Decode([]byte(`{"count":3,`+fields+`}`), &q))
	return Preview(q, tenant, calendars, newYear)
}

func TestSchedulesFireAsTheyAreDescribed(t *testing.T) {
	for fields, want := range map[string][2]string{
		`"cron":"0 30 8 8-14 * TUE","dialect":"spring"`:                               {"01-12T08:30 02-09T08:30 03-09T08:30", "at 08:30 on the second Tuesday of each month, UTC"},
		`"cron":"0 0 6 * * */3","dialect":"spring"`:                                   {"01-03T06:00 01-04T06:00 01-07T06:00", "at 06:00 on Sunday, Monday and Thursday, UTC"},
		`"cron":"0 0 6 ? * L","dialect":"quartz"`:                                     {"01-02T06:00 01-09T06:00 01-16T06:00", "at 06:00 on Saturday, UTC"},
		`"cron":"0 0 6 ? * SAT#1,SAT#4"`:                                              {"01-02T06:00 01-23T06:00 02-06T06:00", "at 06:00 on the first Saturday and the fourth Saturday of each month, UTC"},
		`"cron":"0 9 13 * FRI"`:                                                       {"01-08T09:00 01-13T09:00 01-15T09:00", "at 09:00 on every Friday and also on the 13th of each month, UTC"},
		`"cron":"CRON_TZ=Asia/Tokyo */20 9-17 * * MON-FRI"`:                           {"01-04T00:00 01-04T00:20 01-04T00:40", "every 20 minutes from 09:00 to 17:59 on Monday to Friday, Asia/Tokyo"},
		`"cron":"0 0-23 * * *","zone":"Europe/Berlin","after":"2027-10-30T23:30:00Z"`: {"10-31T00:00 10-31T01:00 10-31T02:00", "every hour, Europe/Berlin"},
		`"cron":"cron(0 7 ? * 2 *)"`:                                                  {"01-04T07:00 01-11T07:00 01-18T07:00", "at 07:00 on Monday, UTC"},
		`"cron":"rate(5 minutes)"`:                                                    {"01-01T12:05 01-01T12:10 01-01T12:15", "every 5m"},
		`"cron":"at(2027-06-01T09:30:00)","zone":"UTC+2"`:                             {"06-01T07:30", "once, at 09:30:00 on Tuesday 1 June 2027, +02:00"},
		`"every":"1 month","at":"2027-01-31T09:00+01:00[Europe/Berlin]"`: {
			"01-31T08:00 02-28T08:00 03-31T07:00", "every 1 month on the 31st, or the last day of a shorter month, starting at 09:00:00 on Sunday 31 January 2027, Europe/Berlin",
		},
		`"cron":"0 9 L * *","calendar":"work","off_day":"previous"`: {
			"01-29T09:00 02-26T09:00 03-31T09:00", "at 09:00 on the last day of each month, UTC, moved to the previous open time of calendar work",
		},
		`"cron":"0 0 9 2C * ?","calendar":"work"`:             {"01-04T09:00 02-02T09:00 03-02T09:00", "at 09:00 on the 2nd of each month, UTC, moved to the next open time of calendar work"},
		`"period":"5h","calendar":"quiet"`:                    {"01-01T17:00 01-02T08:00 01-02T13:00", "every 5h, UTC, except in the time off of calendar quiet"},
		`"delay":"3h","calendar":"quiet","zone":"Asia/Tokyo"`: {"01-01T22:00", "once, after 3h, Asia/Tokyo, moved to the next open time of calendar quiet"},
		`"cron":"0 21 * * *","period":"40m","repeat":3,"calendar":"quiet"`: {
			"01-01T21:00 01-01T21:40 01-02T21:00", "at 21:00 every day, in a burst of 4 times, every 40m, UTC, except in the time off of calendar quiet",
		},
		`"cron":"0 3 * * *","calendar":"quiet"`: {"", "at 03:00 every day, UTC, except in the time off of calendar quiet"},
	} {
		p := Must(preview(fields, ""))
		Equal(t, fields, [2]string{strings.Join(Each(p.Next, func(t payload.Time) string { return t.Format("01-02T15:04") }), " "), p.Description}, want)
	}
}

func TestAnEntryWithTwoReadingsNeedsADialect(t *testing.T) {
	for entry, readings := range map[string][]string{
		"0 30 8 8-14 * TUE": {"as unix it is", "Tue 2027-01-05T08:30:00Z", "as spring it is", "Tue 2027-01-12T08:30:00Z"},
		"0 0 7 ? * 3":       {"as unix or spring it is at 07:00 on Wednesday", "as quartz it is at 07:00 on Tuesday"},
		"0 0 7 * * */3":     {"as unix", "as spring"},
	} {
		_, err := preview(`"cron":"`+entry+`"`, "")
		Equal(t, entry, payload.AsError(err, "").Code, "invalid_dialect")
		for _, reading := range readings {
			Equal(t, err.Error()+" has "+reading, strings.Contains(err.Error(), reading), true)
		}
		Equal(t, "the tenant's dialect", Must(preview(`"cron":"`+entry+`"`, payload.DialectSpring)).Dialect, payload.DialectSpring)
	}
}

func TestStoredEntriesKeepTheirMeaning(t *testing.T) {
	for entry, want := range map[string]string{
		"0 0 7 ? * 3": "2027-11-02T06:00:00.000Z", "0 30 8 8-14 * TUE": "2027-11-02T07:30:00.000Z", "0 0 0/1 * * ?": "2027-10-31T02:00:00.000Z",
	} {
		r := Must(DecodeRules(record.Writer(nil).Options(&payload.Spec{Cron: entry, Zone: "Europe/Berlin"})))
		Equal(t, entry, payload.UnixMilli(r.tickAfter(time.Date(2027, time.October, 31, 0, 0, 0, 0, time.UTC).UnixMilli())).String(), want)
	}
	Equal(t, "a zone that is now refused", Must(DecodeRules(record.Writer(nil).Options(&payload.Spec{Cron: "@daily", Zone: "EST"}))).zone.String(), "EST")
}

func BenchmarkTick(b *testing.B) {
	for _, entry := range []string{"*/5 * * * *", "0 9 * * *"} {
		for _, offDay := range []payload.OffDay{"", payload.OffDaySkip, payload.OffDayNext, payload.OffDayPrevious} {
			spec := payload.Spec{Cron: entry, Zone: "Europe/Berlin", OffDay: offDay}
			if offDay != "" {
				spec.Calendar = "work"
			}
			r := Must(NewRules(&spec)).With(calendars)
			first := record.State{Due: r.first(&spec, newYear)}
			Check(r.Begin(&first, newYear.UnixMilli()))
			b.Run(strings.ReplaceAll(entry, "/", "÷")+"/calendar="+string(offDay), func(b *testing.B) {
				for s := first; b.Loop(); {
					if r.After(&s, s.Due, s.Due).MoveTo(&s); s.Due > first.Due+365*24*3600_000 {
						s = first
					}
				}
			})
		}
	}
}
