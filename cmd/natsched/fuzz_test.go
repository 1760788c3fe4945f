package main

import (
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
)

func FuzzFlagValues(f *testing.F) {
	for _, text := range []string{"now", "+1h", "-2d", "+36525d", "2027-01-31 09:30", "Name: a=b", "=x", " +  5 minutes"} {
		f.Add(text)
	}
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := readTime(nextCommand(), "at", text, time.UTC, now); err == nil && text != "" {
			if _, err := payload.ParseTime(at.String(), nil); err != nil {
				t.Errorf("%q is read as %s, which the scheduler refuses: %v", text, at, err)
			}
		}
		header, _ := readHeaders([]string{text})
		for name := range header {
			if strings.ContainsAny(name, ":=") {
				t.Errorf("%q gives the name %q", text, name)
			}
		}
	})
}
