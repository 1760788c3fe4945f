package payload

import (
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"testing"
)

func FuzzDuration(f *testing.F) {
	for _, text := range []string{"0", "250ms", "1h30m", "7d", "5 minutes", "1.5 H", "1M", "30", "36525d", "-1s", "1e9s", "9223372036854775807ns"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(FormatDuration(d)); err != nil || again != d || d < 0 || d > MaxAhead {
			t.Errorf("%q is %v, which is written %q and read as %v, %v", text, d, FormatDuration(d), again, err)
		}
	})
}

func FuzzTime(f *testing.F) {
	for _, text := range []string{"2027-01-31T09:30:00Z", "2027-01-31 09:30", "2027-10-31 02:30", "9999-12-31T23:59:59.9999-12:00", "1970-01-01 00:00+01", "2027-01-31 utc"} {
		f.Add(text, "Europe/Berlin")
		f.Add(text, "asia/tokyo ")
	}
	f.Fuzz(func(t *testing.T, text, zoneName string) {
		zone, err := LoadZone(zoneName)
		if err == nil {
			if again, err := LoadZone(zone.String()); err != nil || again.String() != zone.String() {
				t.Errorf("zone %q is called %q, which gives %v", zoneName, zone, err)
			}
		}
		at, err := ParseTime(text, zone)
		if err != nil {
			return
		}
		if again, err := ParseTime(FormatTime(at), nil); err != nil || !again.Equal(at) {
			t.Errorf("%q is written %q, and read as %v, %v", text, FormatTime(at), again, err)
		}
	})
}

func FuzzTarget(f *testing.F) {
	for _, text := range []string{"a.b", "a.*.>", "https://u:SECRET@h/SECRET/?k=SECRET#SECRET", "http://h:1/a%2Fb", "HTTP://[::1]/SECRET", "x://SECRET"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if CheckPattern(text) == nil && (!Covers(text, text) || !Covers(">", text)) {
			t.Errorf("%q does not match itself", text)
		}
		target, err := checkTarget(text)
		if err != nil || !IsURL(target) {
			return
		}
		shown, err := url.Parse(RedactTarget(target))
		if err != nil || !MatchTarget(RedactTarget(target), target) {
			return // Nothing of it is shown.
		}
		password, _ := shown.User.Password()
		if strings.Trim(strings.ReplaceAll(shown.Path+shown.User.Username(), Hidden, ""), "/")+password+shown.Fragment != "" {
			t.Errorf("%q is shown as %s", target, shown)
		}
	})
}

// checkRequest sees that a body is refused with a code, or else means the same once it is written again.
func checkRequest[T any](t *testing.T, body []byte) {
	var first, second T
	if err := Decode(body, &first); err != nil {
		if _, ok := errors.AsType[*Error](err); !ok {
			t.Errorf("%T refuses %q with %v", first, body, err)
		}
		return
	}
	written, err := json.Marshal(first)
	if err == nil {
		err = Decode(written, &second)
	}
	if again, _ := json.Marshal(second); err != nil || string(again) != string(written) {
		t.Errorf("%T writes %q as %s, and then as %s, %v", first, body, written, again, err)
	}
}

func FuzzRequests(f *testing.F) {
	for _, body := range []string{
		``, `{"id":"a","target":"b","delay":"1s","headers":{"K":["v",{"base64":"/w=="}]},"payload":"aGk="}`, `{"id":"a","Cron":null,"jitter":"0s"}`,
		`{"jobs":[{"target":"a","at":"2030-01-01 09:00","zone":"Asia/Tokyo","next":"2030-01-01T00:00:00Z","runs":2}]}`,
		`{"from":"2030-01-01T00:00:00Z","to":"9999-12-31T23:59:59.9999Z","state":"Dead"}`, `{"target":"a.>","rate":null,"ack":"1m"}`,
		`{"cron":"@daily","after":"2030-01-01T00:00:00Z","count":3}`, `{"step":"1m","limit":5,"cursor":"x"}`, `[1]`, `{"id":"a"}{}`,
	} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, check := range []func(*testing.T, []byte){
			checkRequest[Batch], checkRequest[Import], checkRequest[Exported], checkRequest[Update], checkRequest[Removal], checkRequest[Ref],
			checkRequest[ListQuery], checkRequest[TimelineQuery], checkRequest[PreviewQuery], checkRequest[HistoryQuery], checkRequest[ReplayQuery],
			checkRequest[ExportQuery], checkRequest[Registration],
		} {
			check(t, body)
		}
	})
}
