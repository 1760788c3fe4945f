package delivery

import (
	"testing"

	"github.com/natsched/natsched/payload"
)

func TestPulledErrorIsKeptOnOneLine(t *testing.T) {
	for text, want := range map[string]string{
		"out of\r\n\tstock\n": "out of stock",
		"\x1b[31mred":         "[31mred",
		" \n":                 "the worker reported an error",
	} {
		if r := readResult(&payload.Result{Error: text}); r.verdict != Failed || r.cause != want {
			t.Errorf("the error %q is read as %+v, want a failure with %q", text, r, want)
		}
	}
}
