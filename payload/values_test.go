package payload

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestDurationsAsTyped(t *testing.T) {
	for want, texts := range map[time.Duration][]string{
		0:                          {"0", " 0 ", "0s", "0ms"},
		250 * time.Millisecond:     {"250ms", "250MS", "0.25s", ".25s", "250 milliseconds", "250000µs"},
		90 * time.Second:           {"90s", "1m30s", "1M30S", "1.5m", "1 min 30 sec", "\t90 Seconds\r\n"},
		90 * time.Minute:           {"1h30m", "1H30M", "1h 30m", "1.5 hours", "1\u00a0hr 30\u00a0mins"},
		7 * day:                    {"7d", "1w", "168h", "7 Days"},
		1 << 32 * time.Millisecond: {"4294967296ms"},
		MaxAhead - 1:               {"3155759999999999999ns"},
		MaxAhead:                   {"36525d"},
	} {
		for _, text := range texts {
			if got, err := ParseDuration(text); got != want || err != nil {
				t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
			}
		}
	}
	for mention, texts := range map[string][]string{
		"no unit":        {"30", "1.5", "1h30", "1 000s"},
		"months":         {"1M", "6 M", "1M2d", "1M 12h"},
		"negative":       {"-1s", " -5m"},
		"100 years":      {"36526d", "36525d1ms", "9223372036854775807ms", strings.Repeat("9", 400) + "s"},
		"not a duration": {"", "s", "soon", "1y", "1 month", "1,5h", "1.2.3s", "1e3s", "1h-5m", "5 minutes ago", ".s"},
	} {
		for _, text := range texts {
			if got, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), mention) {
				t.Errorf("%q gave %v, %v; want an error with %q", text, got, err, mention)
			}
		}
	}
}

func TestTimesAsTyped(t *testing.T) {
	berlin, err := LoadZone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for want, texts := range map[string][]string{
		"2027-01-31T08:30:00.000Z": {
			"2027-01-31T08:30:00Z", "2027-01-31t08:30:00z", " 2027-01-31  08:30:00 Z\r\n", "2027-01-31 08:30 UTC", "2027-01-31 8:30 gmt",
			"2027-01-31T09:30:00+01:00", "2027-01-31 09:30:00 +0100", "2027-01-31 09:30:00+01", "2027-01-31T03:00-05:30", "2027-01-31 09:30",
		},
		"2027-01-31T08:30:00.250Z":    {"2027-01-31T08:30:00.25Z", "2027-01-31 09:30:00,250"},
		"2027-01-31T08:30:00.000001Z": {"2027-01-31 08:30:00.000001+00:00"},
		"2027-06-30T22:00:00.000Z":    {"2027-07-01", "2027-07-01T00:00:00"},
		"2027-03-28T01:00:00.000Z":    {"2027-03-28 03:00"},
		"2027-10-31T01:30:00.000Z":    {"2027-10-31 02:30+01:00"},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text, berlin); FormatTime(got) != want || err != nil {
				t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
			}
		}
	}
	for mention, texts := range map[string][]string{
		"not a time":      {"", "tomorrow", "2027-02-30T00:00:00Z", "2027-01-31 9:30 PM", "2027-01-31T09:30:00 01:00"},
		"before 1970":     {"1969-12-31T23:59:59Z", "0001-01-01T00:00:00Z"},
		"does not happen": {"2027-03-28 02:30"},
		"happens twice":   {"2027-10-31 02:30"},
	} {
		for _, text := range texts {
			if got, err := ParseTime(text, berlin); err == nil || !strings.Contains(err.Error(), mention) {
				t.Errorf("%q gave %v, %v; want an error with %q", text, got, err, mention)
			}
		}
	}
	if got, err := ParseTime("2027-01-31 09:30", nil); err == nil || !strings.Contains(err.Error(), "no offset") {
		t.Errorf("with no zone: %v, %v", got, err)
	}
}

func TestValuesAreReadBackExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		d := time.Duration(random.Int64N(int64(MaxAhead)) >> random.IntN(62)).Truncate([]time.Duration{1, time.Millisecond, time.Second}[random.IntN(3)])
		if got, err := ParseDuration(FormatDuration(d)); got != d || err != nil {
			t.Fatalf("%v came back as %v, %v", d, got, err)
		}
		instant := time.Unix(0, int64(d)).In(time.FixedZone("", 3600))
		if got, err := ParseTime(FormatTime(instant), nil); !got.Equal(instant) || err != nil {
			t.Fatalf("%v came back as %v, %v", instant, got, err)
		}
	}
}

func TestRetryWait(t *testing.T) {
	for _, c := range []struct {
		backoff  time.Duration
		failures int
		want     time.Duration
	}{{0, 1, time.Second}, {0, 3, 4 * time.Second}, {0, 13, time.Hour}, {time.Millisecond, 1 << 30, time.Hour}, {day, 5, day}} {
		if got := (&Spec{Backoff: c.backoff}).RetryWait(c.failures); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[string]bool{
		"a a": true, "a.* a.b": true, "a.> a.b.c": true, "> a": true, "a.> a.*": true, "*.* a.*": true,
		"a.> a": false, "a.* a.b.c": false, "a.* a.>": false, "a.b a.*": false, "shop.> shop2.a": false, "a A": false, "a* ab": false,
	} {
		if pattern, inner, _ := strings.Cut(pair, " "); Covers(pattern, inner) != want {
			t.Errorf("Covers(%s) is not %v", pair, want)
		}
	}
}

func TestRedactTarget(t *testing.T) {
	for target, want := range map[string]string{
		"orders.a@b?c": "orders.a@b?c",
		"https://example.com/reports/daily-sales-by-region": "https://example.com/REDACTED/REDACTED",
		"https://me:pw@example.com/a%2Fb":                   "https://REDACTED@example.com/REDACTED",
		"https://token@example.com":                         "https://REDACTED@example.com",
		"https://example.com/?key=k&bare#frag":              "https://example.com/?key=REDACTED&REDACTED",
		"https://example.com/T1/abcdEFGHabcdEFGHabcdEFGH/x": "https://example.com/REDACTED/REDACTED/REDACTED",
		"https://example.com/0123456789abcdef0123":          "https://example.com/REDACTED",
		"https://a-long-host-name-number-1.example.com/x":   "https://a-long-host-name-number-1.example.com/REDACTED",
		"https://ntfy.example/sesame/":                      "https://ntfy.example/REDACTED/",
		"https://me:p/w@example.com":                        "REDACTED",
	} {
		got := RedactTarget(target)
		if got != want {
			t.Errorf("%s shows as %s, want %s", target, got, want)
		}
		if IsURL(got) && (!MatchTarget(got, target) || !MatchTarget(">", target) || MatchTarget("*.*", target)) {
			t.Errorf("%s is not selected by just its shown form and >", target)
		}
	}
}

func TestMisspeltTargetHidesItsCredentials(t *testing.T) {
	rejected := Spec{Headers: Header{"Sched-Targt": {"http://u:pw@example.com/tok?k=sec"}, "Authorization": {"hush"}, "Sched-Delay": {"1s"}}}
	want := Header{"Sched-Targt": {"http://REDACTED@example.com/REDACTED?k=REDACTED"}, "Authorization": {Hidden}, "Sched-Delay": {"1s"}}
	if got := rejected.Redacted().Headers; !reflect.DeepEqual(got, want) {
		t.Errorf("the headers are shown as %v", got)
	}
}

func TestAnEditNeverStoresOrShowsAHiddenHeader(t *testing.T) {
	old := Spec{Target: "https://example.com/hook", Headers: Header{"Authorization": {"hush"}}}
	for name, c := range map[string]struct {
		set     Spec
		refused bool
	}{
		"another URL":         {Spec{Target: "https://example.com/other"}, false},
		"sent back":           {Spec{Headers: Header{"Authorization": {Hidden}, "X": {"y"}}}, false},
		"a subject, restated": {Spec{Target: "a", Headers: old.Headers}, false},
		"a subject":           {Spec{Target: "a"}, true},
		"a subject, hidden":   {Spec{Target: "a", Headers: Header{"Authorization": {Hidden}}}, true},
		"renamed":             {Spec{Headers: Header{"X-Key": {Hidden}}}, true},
		"within a value":      {Spec{Headers: Header{"Authorization": {"Bearer " + Hidden}}}, true},
		"a second value":      {Spec{Headers: Header{"Authorization": {Hidden, "more"}}}, true},
	} {
		next, err := (&Update{Set: c.set}).Apply(old)
		if (err != nil) != c.refused || err == nil && next.Headers.Get("Authorization") != "hush" {
			t.Errorf("%s gives %v, %v", name, next.Headers, err)
		}
	}
}
