package payload

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestJobsAsTyped(t *testing.T) {
	const want = `{"id":"7","target":"a","period":"1m","repeat":3,"if_exists":"keep","headers":{"X":["1"]},"payload":"aGk="}`
	for _, text := range []string{
		want,
		"\uFEFF" + want + "\r\n",
		`{ "ID": 7, "Target": " a ", "period": "60s", "repeat": "3", "If-Exists": "Keep", "cron": null, "headers": {"X": "1"}, "payload": "aGk=" }`,
	} {
		var spec Spec
		if err := Decode([]byte(text), &spec); err != nil || jsonOf(t, spec) != want {
			t.Errorf("%q gave %s, %v", text, jsonOf(t, spec), err)
		}
	}
}

func TestBadJSONNamesItsCause(t *testing.T) {
	for _, c := range []struct {
		into     func(string) error
		text     string
		code     Code
		mentions string
	}{
		{decoding[Spec], `{"delay":30}`, "invalid_delay", "no unit"},
		{decoding[Spec], `{"delay":["1s"]}`, "invalid_delay", "one value"},
		{decoding[Spec], `{"delay":"1s","Delay":"2s"}`, "invalid_request", "twice"},
		{decoding[Spec], `{"dealy":"1s"}`, "invalid_request", "dealy"},
		{decoding[Spec], `{"payload":"hello world"}`, "invalid_payload", "base64"},
		{decoding[Spec], `{"payload":{"order":7}}`, "invalid_payload", "base64"},
		{decoding[Spec], `{"headers":{"X":1}}`, "invalid_headers", "Name"},
		{decoding[Spec], `{"headers":{"X":["a",null]}}`, "invalid_headers", "Name"},
		{decoding[Batch], `{"jobs":[{},{"at":"noon"}]}`, "invalid_at", "jobs[1]"},
		{decoding[Batch], `[{"delay":"1s"}]`, "invalid_request", "not an object"},
		{decoding[Import], `{"jobs":[{"runs":"many"}]}`, "invalid_runs", "whole number"},
		{decoding[Import], `{"jobs":[{"progress":1}]}`, "invalid_request", "progress"},
		{decoding[Ref], `{id:"a"}`, "invalid_request", "not valid JSON"},
		{decoding[Ref], `{"id":"a"} {"id":"b"}`, "invalid_request", "one object"},
		{decoding[Ref], "{\"id\":\"caf\xe9\"}", "invalid_request", "UTF-8"},
		{decoding[Ref], `{"id":7}`, "invalid_id", "quotes"},
		{decoding[ListQuery], `{"limit":"ten"}`, "invalid_limit", "whole number"},
		{decoding[ListQuery], `{"from":"2027-01-01 09:00"}`, "invalid_from", "offset"},
		{decoding[Removal], `{"all":"yes"}`, "invalid_all", "true or false"},
		{decoding[Removal], `{"all":true,"dry-run":true}`, "invalid_request", "dry-run"},
		{decoding[Removal], `{"all":true,"Target":" "}`, "invalid_target", "empty"},
		{decoding[Selection], `{"all":true,"state":""}`, "invalid_state", "empty"},
		{decoding[ReplayQuery], `{"id":""}`, "invalid_id", "empty"},
		{decoding[Runner], `{"ack":30}`, "invalid_ack", "no unit"},
		{decoding[PreviewQuery], `{"after":"2027-01-01 09:00"}`, "invalid_after", "offset"},
	} {
		if err := c.into(c.text); codeOf(err) != c.code || !strings.Contains(err.Error(), c.mentions) {
			t.Errorf("%s gave %s (%v), want %s with %q", c.text, codeOf(err), err, c.code, c.mentions)
		}
	}
}

func decoding[T any](text string) error { return Decode([]byte(text), new(T)) }

func TestSelections(t *testing.T) {
	const early, late = `"2027-01-01T00:00:00Z"`, `"2027-01-02 00:00Z"`
	for text, want := range map[string]Code{
		`{"id":" a "}`:        "",
		`{"at":` + late + `}`: "",
		`{"from":` + early + `,"to":` + early + `}`:        "",
		`{"ALL":true,"target":"a.>","state":" Dead "}`:     "",
		`{"all":true,"target":null}`:                       "",
		`{"all":true,"target":"https://example.com/hook"}`: "",
		`{"id":"a","tag":null}`:                            "",
		`{"all":true,"tag":null}`:                          "invalid_tag",
		`null`:                                             "invalid_request",
		`{"to":` + late + `}`:                              "invalid_request",
		`{"from":` + late + `,"to":` + early + `}`:         "invalid_request",
		`{"id":"a","at":` + late + `}`:                     "invalid_request",
		`{"all":true,"from":` + late + `}`:                 "invalid_request",
		`{"all":true,"target":"a.>.b"}`:                    "invalid_target",
		`{"all":true,"target":"a."}`:                       "invalid_target",
	} {
		var s Selection
		if err := cmp.Or(Decode([]byte(text), &s), s.Validate()); codeOf(err) != want {
			t.Errorf("%s gave %q (%v), want %q", text, codeOf(err), err, want)
		}
	}
}

func TestUpdates(t *testing.T) {
	const hook = `"target":"https://me:pw@example.com/","delay":"1s","headers":{"Authorization":["x"]}`
	for _, c := range []struct{ old, change, want string }{
		{`"delay":"1s"`, `"at":"2027-01-01T00:00:00Z"`, `"at":"2027-01-01T00:00:00.000Z"`},
		{`"at":"2027-01-01T00:00:00Z"`, `"delay":0`, `"delay":"0s"`},
		{`"delay":"1s"`, `"cron":"@daily"`, `"cron":"@daily"`},
		{`"cron":"@daily","dialect":"unix"`, `"cron":null,"period":"1h"`, `"period":"1h"`},
		{`"period":"1s","jitter":"1s","limit":3`, `"jitter":"0s","Limit":null`, `"period":"1s"`},
		{`"period":"1s","repeat":3`, `"repeat":0`, `"period":"1s","repeat":0`},
		{`"headers":{"A":"1"},"payload":"aGk="`, `"headers":{"B":"2"},"payload":""`, `"headers":{"B":["2"]},"payload":""`},
		{`"delay":"1s","headers":{"A":"1"},"payload":"aGk="`, `"headers":{},"payload":null`, `"delay":"1s"`},
		{hook, `"target":"https://REDACTED@example.com/","headers":{"Authorization":"REDACTED"}`, hook},
		{hook, `"target":"https://REDACTED@example.com/other"`, "invalid_target"},
		{hook, `"if_exists":"keep"`, "invalid_if_exists"},
		{hook, `"runs":null`, "invalid_request"},
	} {
		var old Spec
		var typed, sent Update
		if err := Decode([]byte("{"+c.old+"}"), &old); err != nil {
			t.Fatal(err)
		}
		// It goes through JSON once more, as it does from a client.
		err := cmp.Or(Decode([]byte(`{"id":"x",`+c.change+"}"), &typed), Decode([]byte(jsonOf(t, typed)), &sent), sent.Validate())
		var next Spec
		if err == nil {
			next, err = sent.Apply(old)
		}
		if got := cmp.Or(string(codeOf(err)), jsonOf(t, next)); got != c.want && got != "{"+c.want+"}" {
			t.Errorf("{%s} changed by {%s} gave %s (%v), want %s", c.old, c.change, got, err, c.want)
		}
	}
}

func TestExportedJobIsReadBackWhole(t *testing.T) {
	when := UnixMilli(1_800_000_000_250)
	job := Exported{
		Spec{
			ID: "\"é\\<\u2028x", Target: "https://me:pw@example.com/", Delay: time.Second, Period: time.Minute, Repeat: new(2), Cron: "0 9 * * *",
			Zone: "Asia/Tokyo", Dialect: DialectUnix, Until: when.Time, Limit: 9, Spacing: SpacingDelay, Misfire: MisfireSkip, Grace: time.Hour,
			Jitter: 1500, Ack: time.Second, Attempts: 3, Backoff: day, Method: "PUT", Headers: Header{"X": {"", "caf\xe9"}}, Payload: []byte{0, 255},
		},
		Standing{State: StateDead, Next: when, Runs: 4, Firing: "f", Failures: 2, LastError: "e", RetryAt: when, DeadFirings: 1},
		Position{BurstStep: 1, Missed: 2, FirstTry: when, Resume: when, Replayed: true, ToStream: true},
	}
	var got Exported
	if err := Decode([]byte(jsonOf(t, job)), &got); err != nil || !reflect.DeepEqual(got, job) {
		t.Errorf("%s came back as %s, %v", jsonOf(t, job), jsonOf(t, got), err)
	}
}

func TestQuickEncodersAgreeWithEncodingJSON(t *testing.T) {
	when := UnixMilli(1_800_000_000_007)
	event := Event{Kind: EventFailed, Time: when, ID: "\"é\\", Count: 1, Target: "a", Due: when, Run: 2, Attempt: 3, Code: CodeFull, Error: "two\nlines"}
	added := Added{ID: "x", Status: StatusCreated, Next: when, Dialect: DialectQuartz}
	for got, want := range map[string]string{string(event.Encode(nil)): jsonOf(t, event), string(added.Encode([]byte("old"))): jsonOf(t, added)} {
		if got != want || !json.Valid([]byte(got)) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
