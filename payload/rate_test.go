package payload

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestRatesAreReadAsPeopleWriteThem(t *testing.T) {
	for want, texts := range map[float64][]string{
		0:            {"0", "0/m"},
		5:            {"5", "5/s", "5/S", " 5 / sec ", "5 per second", "5 a second", "5rps", "5 QPS", "5 req/s", "5r/s", "+5", "5.0", "300/m"},
		0.25:         {"15/m", "15/min", "15/Minute", "15 per minute", "15\u00a0/\u00a0min", "15 rpm", "15 RPM", ".25", "2.5e-1", "1/4s", "1 every 4 seconds"},
		100.0 / 3600: {"100/h", "100/hr", "100 an hour", "100 requests per hour", "100/1h", "100/PT1H"},
		1.0 / 86400:  {"1/d", "1 a day", "7/week"},
	} {
		for _, text := range texts {
			if got, err := ParseRate(text); got != want || err != nil {
				t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
			}
		}
	}
}

func TestUnclearRatesAreRefused(t *testing.T) {
	for want, texts := range map[error][]string{
		errNotRate:     {"", "fast", "15/", "/m", "15m", "15/0s", "15/60", "15/month", "15/m/s", "NaN", "Inf", "1e999", "10k/h", "1 500/h"},
		errCommaInRate: {"1,500/h", "1,5"},
		errRateInMonth: {"15/M", "15/2M"},
		errNegative:    {"-1", "-15/m"},
	} {
		for _, text := range texts {
			if got, err := ParseRate(text); err != want { //nolint:errorlint // The errors are not wrapped.
				t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
			}
		}
	}
}

func TestRatesAreShownInRoundNumbers(t *testing.T) {
	for _, text := range []string{"50/s", "2.5/s", "15/m", "100/m", "100/h", "1/d", "3/w", "0.123456789/s"} {
		if rate, _ := ParseRate(text); FormatRate(rate) != text {
			t.Errorf("%s is shown as %s", text, FormatRate(rate))
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		text := strconv.Itoa(1+random.IntN(5000)) + "/" + strconv.Itoa(1+random.IntN(90)) + string("smhd"[random.IntN(4)])
		rate, _ := ParseRate(text)
		if again, err := ParseRate(FormatRate(rate)); again != rate || err != nil {
			t.Fatalf("%s is shown as %s, which is read as %v, %v", text, FormatRate(rate), again, err)
		}
	}
}

func TestRatesInJSON(t *testing.T) {
	var registration Registration
	if err := Decode([]byte(`{"target":"a","rate":"15/m","rate_per_key":2,"max_per_key":3.0,"ack":null}`), &registration); err != nil {
		t.Fatal(err)
	}
	if want := (Runner{Target: "a", Rate: 0.25, RatePerKey: 2, MaxPerKey: 3}); registration.Runner != want || !slices.Contains(registration.Clear, FieldAck) {
		t.Errorf("got %+v, want %+v with ack cleared", registration, want)
	}
	var set Set
	if err := Decode([]byte(`{"set":"s","runners":[{"target":"a","rate_per_key":"30/m"}]}`), &set); err != nil || set.Runners[0].RatePerKey != 0.5 {
		t.Errorf("got %+v, %v", set, err)
	}
	var reply Runners
	if err := decodeReply([]byte(`{"runners":[{"target":"a","rate":2,"workers":3,"newer":1}]}`), &reply); err != nil || reply.Runners[0].Workers != 3 {
		t.Errorf("got %+v, %v", reply, err)
	}

	for body, want := range map[string]string{
		`{"rate":"fast"}`:        `invalid_rate rate "fast" is not a rate`,
		`{"rate_per_key":true}`:  `invalid_rate_per_key rate_per_key "true" is not a rate`,
		`{"rate":-1}`:            `invalid_rate rate "-1" is negative`,
		`{"max_in_flight":"x"}`:  `invalid_max_in_flight max_in_flight`,
		`{"strict_order":"yes"}`: `invalid_strict_order strict_order "yes" is not true or false`,
		`{"rates":1}`:            `invalid_request`,
	} {
		got := AsError(Decode([]byte(body), &registration), "")
		if text := string(got.Code) + " " + got.Message; !strings.HasPrefix(text, want) {
			t.Errorf("%s: got %s, want %s", body, text, want)
		}
	}
}
