package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/natsched/natsched/payload"
)

// query is the part of a request that its URL gives, by JSON field name.
type query map[string]string

// parseQuery refuses whatever it would otherwise have to pass over: a dropped
// "dry_run" or "target" would remove more than was meant.
func parseQuery(r *http.Request, known []string) (query, error) {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, payload.Errorf(payload.CodeInvalidRequest, "the query cannot be read (%v): percent-encode its values", err)
	}
	q := query{}
	for name, given := range values {
		value := strings.TrimSpace(given[0])
		switch {
		case len(known) == 0:
			return nil, payload.Errorf(payload.CodeInvalidRequest, "query parameter %s does not apply here: leave it out, or give it in the JSON body", payload.Quote(name))
		case !slices.Contains(known, name):
			return nil, payload.Errorf(payload.CodeInvalidRequest, "unknown query parameter %s: use any of %q", payload.Quote(name), known)
		case len(given) > 1:
			return nil, payload.Invalid(payload.Field(name), "is given twice: keep one")
		case !utf8.ValidString(value):
			return nil, payload.Invalid(payload.Field(name), "%s is not UTF-8: encode it as UTF-8", payload.Quote(value))
		case value == "" && r.Method == http.MethodDelete:
			return nil, payload.Invalid(payload.Field(name), "is empty: give a value, or leave it out")
		case value != "":
			q[name] = value
		}
	}
	return q, nil
}

// A "+" typed into a query arrives as a space.
var offsetWithoutPlus = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

// body is the query as the JSON of a NATS request. The scheduler judges the values.
func (q query) body() []byte {
	members := map[string]json.RawMessage{}
	for name, value := range q {
		switch name {
		case "at", "from", "to":
			value = offsetWithoutPlus.ReplaceAllString(value, "$1+$2")
		case "limit", "at_most", "all", "dry_run", "interrupt", "newest_first":
			if bare := []byte(strings.ToLower(value)); json.Valid(bare) && string(bare) != "null" {
				members[name] = bare
				continue
			}
		}
		members[name], _ = json.Marshal(value) // A string always encodes.
	}
	body, _ := json.Marshal(members) // Valid members always encode.
	return body
}
