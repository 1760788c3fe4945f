package payload

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	errNotRate     = errors.New("is not a rate: write it like 5/s, 15/m or 100/h")
	errCommaInRate = errors.New("has a comma, which could mark thousands or a fraction: write it like 1500/h or 1.5/s")
	errRateInMonth = errors.New("could be for a minute or a month: write m for a minute, or days such as 100/30d")

	// A rate is a count, perhaps with what is counted, and then perhaps a period. "60 rpm" has only its unit.
	rateForm = regexp.MustCompile(`(?i)^\+?((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*` +
		`(?:[rq]p([smhd])|(?:(?:r|reqs?|requests?|calls?|jobs?|firings?|msgs?|messages?)\s*)?(?:/|(?:per|an?|every|each)\s)\s*(.+))?$`)
)

// ParseRate gives the firings a second of a rate such as 5/s, 15/m, "100 per hour" or 10/30s.
// A bare number is for a second. An error's text follows the value, as that of [ParseDuration] does.
func ParseRate(text string) (float64, error) {
	text = strings.Join(strings.Fields(text), " ")
	parts := rateForm.FindStringSubmatch(text)
	switch {
	case strings.HasPrefix(text, "-"):
		return 0, errNegative
	case strings.Contains(text, ","):
		return 0, errCommaInRate
	case parts == nil:
		return 0, errNotRate
	}
	count, err := strconv.ParseFloat(parts[1], 64)
	if err != nil {
		return 0, errNotRate
	}
	period, err := parsePeriod(strings.ToLower(parts[2]) + parts[3])
	if err != nil {
		return 0, err
	}
	return count / period.Seconds(), nil
}

func parsePeriod(text string) (time.Duration, error) {
	if text == "" {
		return time.Second, nil
	}
	if unitNamed(text) != 0 {
		text = "1" + text
	}
	period, err := ParseDuration(text)
	switch {
	case errors.Is(err, errMonths):
		return 0, errRateInMonth
	case err != nil || period == 0:
		return 0, errNotRate
	}
	return period, nil
}

// FormatRate writes firings a second in the shortest unit that makes them a round number, as in 2.5/s or 15/m.
// [ParseRate] reads it back exactly.
func FormatRate(perSecond float64) string {
	if hundredths := math.Round(perSecond * 100); perSecond < 1 || hundredths/100 != perSecond {
		for _, unit := range [...]string{"m", "h", "d", "w"} {
			seconds := unitNamed(unit).Seconds()
			if count := math.Round(perSecond * seconds); count > 0 && count/seconds == perSecond {
				return strconv.FormatFloat(count, 'f', -1, 64) + "/" + unit
			}
		}
	}
	return strconv.FormatFloat(perSecond, 'f', -1, 64) + "/s"
}

// jsonRate is a number, or text that [ParseRate] reads.
type jsonRate float64

func (r *jsonRate) UnmarshalJSON(data []byte) error {
	if isNull(data) {
		return nil
	}
	text := scalarText(data)
	perSecond, err := ParseRate(text)
	if err != nil {
		return fmt.Errorf("%s %w", Quote(text), err)
	}
	*r = jsonRate(perSecond)
	return nil
}

// UnmarshalJSONFrom takes the rates as text too. It keeps the decoder's options, so a request
// is refused for an unknown field, and a newer scheduler's reply is not.
func (r *Runner) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type withoutMethods Runner
	var wire struct {
		withoutMethods
		Rate       jsonRate `json:"rate"`
		RatePerKey jsonRate `json:"rate_per_key"`
	}
	err := jsonv2.UnmarshalDecode(decoder, &wire)
	*r = Runner(wire.withoutMethods)
	r.Rate, r.RatePerKey = float64(wire.Rate), float64(wire.RatePerKey)
	return err
}

// UnmarshalJSONFrom hides the method of the embedded [Runner], which would not see a null.
func (r *Registration) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	data, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	return r.UnmarshalJSON(data)
}
