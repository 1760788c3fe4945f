package main

import (
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/payload"
)

func TestNextNeedsNoServer(t *testing.T) {
	t.Parallel()
	natsched(t, "next", "0 15 10 ? * FRIL", "--zone", "europe/berlin", "--after", "2027-02-01 00:00", "-n", "3").prints(
		"Dialect: quartz\nFriday 2027-02-26T10:15:00+01:00\nFriday 2027-03-26T10:15:00+01:00\nFriday 2027-04-30T10:15:00+02:00\n")
	natsched(t, "next", "0 0 9 ? * 1", "-n", "1").fails("as quartz it is at 09:00 on Sunday", "--dialect")
	natsched(t, "next", "0 0 9 ? * 1", "-n", "1", "--dialect", "quartz").prints("quartz", "Sunday")
	natsched(t, "next", "0 0 9 ? * 1", "-n", "1", "--dialect", "UNIX").prints("unix", "Monday")
	natsched(t, "next", "--period", "90m", "--repeat", "1", "--after", "2027-01-31T09:30:00Z", "--json").prints(
		`{"next":["2027-01-31T11:00:00.000Z","2027-01-31T12:30:00.000Z"],"description":"2 times, every 1h30m"}`)
	natsched(t, "next", "61 * * * *").fails("minute", "61")
	natsched(t, "next", "0", "9", "*", "*", "*").fails("quotes")
	natsched(t, "next", "--delay", "5").fails(`--delay "5" has no unit`)
	natsched(t, "next").fails("no timing")
}

func TestTimeFlags(t *testing.T) {
	now := time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)
	berlin, err := payload.LoadZone("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]time.Duration{
		" NOW ": 0, "+1h": time.Hour, "-2d": -48 * time.Hour, "now - 90 Min": -90 * time.Minute, "+0": 0,
		"2027-01-31 14:00": time.Hour, "2027-01-31T12:00:00-01:00": time.Hour,
	} {
		if got, err := readTime(nextCommand(), "from", text, berlin, now); err != nil || got.Sub(now) != want {
			t.Errorf("%q: got %v, %v, want %v from now", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"1h": "put + before it", "+5": "no unit", "+1M": "minutes or months", "nowhere": "not a time", "2027-01-31 14:00": "no offset",
	} {
		if _, err := readTime(nextCommand(), "from", text, nil, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestEveryVerbHasHelpWithAnExample(t *testing.T) {
	t.Setenv("NATS_PASSWORD", "hunter2")
	t.Setenv("NATSCHED_HTTP_TOKEN", "hunter2")
	for _, verb := range rootCommand().Commands() {
		if verb.Hidden {
			continue
		}
		help := natsched(t, verb.Name(), "--help").prints("Examples:")
		if !strings.Contains(verb.Example, "natsched "+verb.Name()) || strings.Contains(help, "hunter2") {
			t.Errorf("the help of %s lacks an example or shows a secret:\n%s", verb.Name(), help)
		}
	}
	natsched(t, "--version").prints("natsched version " + buildVersion())
	natsched(t, "stat").fails("Did you mean", "stats")
}

func TestEveryFieldHasAFlagWhoseWordsAreAccepted(t *testing.T) {
	for _, field := range payload.Fields() {
		if flag := addCommand().Flag(flagName(field)); flag == nil || flag.Usage == "" {
			t.Errorf("add has no described flag for %s", field)
		}
		for _, word := range fieldWords[field] {
			if err := new(payload.Spec).Set(field, word); err != nil {
				t.Error(err)
			}
		}
	}
	natsched(t, "__complete", "add", "--misfire", "").prints("once\nall\nskip\n")
	natsched(t, "__complete", "ls", "--state", "").prints("held\n")
	natsched(t, "completion", "bash").prints("__start_natsched")
}
