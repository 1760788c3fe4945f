package payload

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
)

// declare reads headers given as "Name:value|Name:value".
func declare(lines string) (spec Spec, err error) {
	header := Header{}
	for line := range strings.SplitSeq(lines, "|") {
		name, value, _ := strings.Cut(line, ":")
		header[name] = append(header[name], value)
	}
	if err = spec.ReadRequest(header, nil); err == nil {
		err = spec.Validate()
	}
	return spec, err
}

func jsonOf[T any](t testing.TB, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func codeOf(err error) Code {
	if err == nil {
		return ""
	}
	return AsError(err, "not a refusal").Code
}

var soundHeaders = map[string]string{
	"SCHED-DELAY: 90 Seconds |sched-id: Order 7 ":               `"id":"Order 7","target":"a","delay":"1m30s"`,
	"Sched-Delay:0|sched-delay: 0":                              `"target":"a","delay":"0s"`,
	"Sched-At:2027-07-01 09:00|Sched-Zone:europe/berlin":        `"target":"a","zone":"Europe/Berlin","at":"2027-07-01T07:00:00.000Z"`,
	"Sched-Cron: 0  9\t* * MON |Sched-Dialect:Unix":             `"target":"a","cron":"0 9 * * MON","dialect":"unix"`,
	"Sched-Period:1s|Sched-Repeat:FOREVER|Sched-Spacing:Delay":  `"target":"a","period":"1s","repeat":-1,"spacing":"delay"`,
	"Sched-Period:1s|Sched-Repeat:-7|Sched-If-Exists: KEEP":     `"target":"a","period":"1s","repeat":-1,"if_exists":"keep"`,
	"AMQ_SCHEDULED_PERIOD:1250":                                 `"target":"a","period":"1s250ms","repeat":0`,
	"AMQ_SCHEDULED_DELAY:5|AMQ_SCHEDULED_REPEAT:2":              `"target":"a","delay":"5ms","repeat":2,"back_to_back":true`,
	"Sched-Delay:1s|Nats-Stream:x|Sched-Fired-Run:3|X:1|X:\xe9": `"target":"a","delay":"1s","headers":{"X":["1",{"base64":"6Q=="}]}`,
}

func TestHeadersAsTyped(t *testing.T) {
	for lines, want := range soundHeaders {
		if spec, err := declare("Sched-Target: a |" + lines); err != nil || jsonOf(t, spec) != "{"+want+"}" {
			t.Errorf("%q gave %s, %v; want {%s}", lines, jsonOf(t, spec), err, want)
		}
	}
	for lines, want := range map[string]Code{
		"Sched-Delay:":                                  "invalid_delay",
		"Sched-Delay:1s|AMQ_SCHEDULED_DELAY:5":          "invalid_delay",
		"AMQ_SCHEDULED_DELAY:-5":                        "invalid_delay",
		"AMQ_SCHEDULED_DELAY:9223372036854775807":       "invalid_delay",
		"AMQ_SCHEDULED_DELAY:5|AMQ_SCHEDULED_REPEAT:-1": "invalid_repeat",
		"AMQ_SCHEDULED_DELAYS:5":                        "invalid_request",
		"Sched-Period:1.5ms":                            "invalid_period",
		"Sched-Period:1s|Sched-Repeat:2.5":              "invalid_repeat",
		"Sched-Period:1s|Sched-Limit:0":                 "invalid_limit",
		"Sched-Delay:1s|Sched-Attempts:99999999999":     "invalid_attempts",
		"Sched-Delay:1s|Sched-Spacing:delay":            "invalid_spacing",
		"Sched-Delay:1s|Sched-Dialect:unix":             "invalid_dialect",
		"Sched-Delay:1s|Sched-Method:PUT":               "invalid_method",
		"Sched-Delay:1s|Sched-Id:\xff":                  "invalid_id",
		"Sched-Delay:1s|My Header:x":                    "invalid_headers",
		"Sched-Delay:1s|X:a\r\nNats-Rollup: all":        "invalid_headers",
	} {
		if _, err := declare("Sched-Target:a|" + lines); codeOf(err) != want || !errors.Is(err, ErrInvalid) {
			t.Errorf("%q gave %s (%v), want %s", lines, codeOf(err), err, want)
		}
	}
}

// FuzzHeaders checks that a request is either refused with a code, or means the same in every form.
func FuzzHeaders(f *testing.F) {
	for lines := range soundHeaders {
		f.Add("Sched-Target:a|" + lines)
	}
	f.Add("Sched-Target:https://me:pw@example.com/x|Sched-Delay:1.5h|Sched-Method:put|Sched-Until:2030-01-01T00:00:00+01:00|Nats-Msg-Id:1")
	f.Fuzz(func(t *testing.T, lines string) {
		spec, err := declare(lines)
		if err != nil {
			if !errors.Is(err, ErrInvalid) || strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("refused with %s: %q", codeOf(err), err)
			}
			return
		}
		for name := range spec.Headers {
			if hasPrefixFold(name, "Nats-") || hasPrefixFold(name, "Sched-") {
				t.Errorf("%s would be forwarded", name)
			}
		}
		want := jsonOf(t, spec)
		var viaHeaders, viaJSON Spec
		err = errors.Join(viaHeaders.ReadRequest(spec.RequestHeader(), nil), viaHeaders.Validate(), Decode([]byte(want), &viaJSON), viaJSON.Validate())
		if err != nil || jsonOf(t, viaHeaders) != want || jsonOf(t, viaJSON) != want || len(spec.Headers) > 0 && !reflect.DeepEqual(viaJSON.Headers, spec.Headers) {
			t.Errorf("%s came back as %s and %s, %v", want, jsonOf(t, viaHeaders), jsonOf(t, viaJSON), err)
		}
	})
}
