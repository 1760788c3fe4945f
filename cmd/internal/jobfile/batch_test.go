package jobfile

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

func TestEachJobOrFaultHasItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"\nJOB\r\n\r\nJOB":                       "[2 4] <nil>",
		"[JOB,JOB]":                              "[1 1] <nil>",
		"{\n \"jobs\": [\n  JOB,\n  JOB\n ]\n}":  "[3 4] <nil>",
		"{\n\"target\":\"a\"\n}\nJOB":            "[1 4] <nil>",
		"{\n \"jobs\": [\n  JOB,\n  JOB,\n ]\n}": "line 4: a comma follows",
		"[\nJOB\nJOB\n]":                         "line 3: not valid JSON",
		"[\nJOB,\n{\"delay\":\"soon\"}]":         "line 3: delay",
		"[\nJOB\n":                               "line 2: the JSON ends too soon",
		`{"payload":"ping"}`:                     `line 1: "payload" is base64`,
	} {
		batch, err := ReadBatch(strings.NewReader(strings.ReplaceAll(text, "JOB", `{"target":"a","delay":"1s","payload":"aGk="}`)), 1<<20, false)
		got := fmt.Sprint(batch.lines, err)
		Equal(t, got+" has "+want, strings.Contains(got, want), true)
	}
	Equal(t, "with binary", len(Must(ReadBatch(strings.NewReader(`{"payload":"ping"}`), 1<<20, true)).Jobs[0].Payload), 3)
}
