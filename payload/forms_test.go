package payload_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func mentions(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s gave %v, want an error with %q", what, err, want)
	}
}

func TestTimesAsOtherSystemsWriteThem(t *testing.T) {
	for _, text := range []string{
		"2027-06-01T09:30+02:00[Europe/Berlin]", "2027-06-01T09:30[Europe/Berlin]", "2027-06-01T07:30Z[UTC]", "Tue, 1 Jun 2027 07:30:00 GMT",
		"Tue, 01 Jun 2027 09:30:00 +0200", "2027-06-01 09:30:00 +0200 CEST", "2027-06-01 07:30:00 +0000 UTC m=+0.000012", "20270601T073000Z",
		"1811835000", "1811835000.0", "1811835000000", "Tue Jun 01 2027 09:30:00 GMT+0200 (Central European Summer Time)",
		"Tue Jun 01 07:30:00 UTC 2027", "Tue Jun  1 07:30:00 UTC 2027", "2027/06/01 07:30:00 UTC",
	} {
		got, err := payload.ParseTime(text, nil)
		Equal(t, text, fmt.Sprint(payload.FormatTime(got), err), "2027-06-01T07:30:00.000Z<nil>")
	}
	for text, want := range map[string]string{
		"202706010930": "date or a Unix time", "181183500": "date or a Unix time",
		"20270601": "date or a Unix time", "01/06/2027 09:30": "day or the month", "Tue, 1 Jun 2027 07:30:00 CST": "abbreviation",
		"Mon, 1 Jun 2027 07:30:00 GMT": "is a Tuesday", "2027-06-01T09:30+01:00[Europe/Berlin]": "does not have then",
	} {
		_, err := payload.ParseTime(text, time.UTC)
		mentions(t, text, err, want)
	}
}

func TestDurationsAsOtherSystemsWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"PT1H30M": "1h30m", "P1D": "1d", "pt0,5s": "500ms", "P2W": "14d", "P0Y0M1DT2H": "1d2h", "00:30:00": "30m", "0:05:00.25": "5m250ms",
		"1.02:00:00": "1d2h", "2 days, 0:05:00": "2d5m", "1 hour and 30 minutes": "1h30m", "1 day, 2 hours, and 5 seconds": "1d2h5s",
	} {
		Equal(t, text, payload.FormatDuration(Must(payload.ParseDuration(text))), want)
	}
	for text, want := range map[string]string{
		"P1M": "Sched-Every", "05:00": "all three parts", "PT": "not a duration", "-PT5S": "negative",
		"PT1H1H": "not a duration", "P1D2D": "not a duration", "PT5T5S": "not a duration", "PT1S1H": "not a duration", "PT1H5": "not a duration", "PP1D": "not a duration", "P1H": "not a duration", "PT1.2.3S": "not a duration",
	} {
		_, err := payload.ParseDuration(text)
		mentions(t, text, err, want)
	}
}

func TestIntervalsAndOffsetsAsTyped(t *testing.T) {
	for text, want := range map[string]string{"14 Days": "2 weeks", "month": "1 month", "P1Y6M": "18 months", "every 2 years": "2 years", "3d": "3 days"} {
		Equal(t, text, Must(payload.ParseInterval(text)).String(), want)
	}
	for _, text := range []string{"0 days", "5m", "1.5 months", "P1M1D", "2 hours"} {
		_, err := payload.ParseInterval(text)
		mentions(t, text, err, "days, weeks, months or years")
	}
	for text, want := range map[string]string{"+05:30": "+05:30", "UTC+2": "+02:00", "gmt -0330": "-03:30", "-00:30": "-00:30", "Z": "UTC"} {
		Equal(t, text, Must(payload.LoadZone(text)).String(), want)
	}
	mentions(t, "EST", (&payload.Spec{Zone: "EST"}).CheckOptions(), "America/New_York or -05:00")
}

func TestStartLendsItsZoneToIntervalsAndCalendars(t *testing.T) {
	for fields, want := range map[string]string{
		`"at":"2027-03-01T00:00+01:00[Europe/Berlin]","calendar":"w"`:   "Europe/Berlin",
		`"at":"2027-03-01T00:00:00+01:00","every":"month"`:              "+01:00",
		`"at":"2027-03-01T00:00:00+01:00","every":"month","zone":"UTC"`: "UTC",
		`"at":"2027-03-01T00:00:00+01:00"`:                              "",
	} {
		var spec payload.Spec
		Check(payload.Decode([]byte("{"+fields+"}"), &spec))
		Equal(t, fields, spec.Zone, want)
	}
	spec := payload.Spec{At: time.Date(2027, 3, 1, 0, 0, 0, 0, time.FixedZone("", -5*3600)), Every: Must(payload.ParseInterval("month"))}
	Check(spec.ValidateSchedule())
	Equal(t, "from Go", spec.Zone, "-05:00")
}

func TestTheServersScheduleHeaders(t *testing.T) {
	for entry, want := range map[string]string{
		"@at 2027-06-01T07:30:00Z": `"at":"2027-06-01T07:30:00.000Z"`, "@every 5m": `"period":"5m"`, "@daily": `"cron":"@daily"`,
		"0 0 9 ? * 1/2": `"cron":"0 0 9 * * 1-6/2","dialect":"unix"`, "0 0 9 */2 * MON": `"cron":"0 0 9 1-31/2 * MON","dialect":"unix"`,
	} {
		var spec payload.Spec
		Check(spec.ReadRequest(payload.Header{
			"Nats-Schedule": {entry}, "Nats-Schedule-Target": {"a"}, "Nats-Scheduler": {"old"}, "Nats-Schedule-Next": {"purge"}, "Nats-TTL": {"5m"},
		}, nil))
		Check(spec.Validate())
		Equal(t, entry, string(Must(spec.MarshalJSON())), `{"target":"a",`+want+"}")
	}
	mentions(t, "a source", new(payload.Spec).ReadRequest(payload.Header{"Nats-Schedule-Source": {"a"}}, nil), "no counterpart")
}

func TestPayloadsAndNumbersInJSON(t *testing.T) {
	var update payload.Update
	Check(payload.Decode([]byte(`{"id":"a","attempts":5.0,"payload_json":{"n": 1.0}}`), &update))
	Equal(t, "the update", fmt.Sprint(update.Set.Attempts, string(update.Set.Payload), update.Clear), `5{"n":1.0}[]`)
	var query payload.PreviewQuery
	Check(payload.Decode([]byte(`{"payload_text":"ping","count":2.0,"after":1811835000}`), &query))
	Equal(t, "the query", fmt.Sprint(query.Count, string(query.Payload), query.After), "2ping2027-06-01T07:30:00.000Z")
	mentions(t, "two payloads", payload.Decode([]byte(`{"payload_text":"a","payload":"aGk="}`), new(payload.Spec)), "given twice")
}
