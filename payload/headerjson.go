package payload

import (
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"
)

// headerValue is a JSON string or, since that holds only UTF-8, {"base64":"…"}.
type headerValue string

type encodedValue struct {
	Base64 []byte `json:"base64"`
}

var errNotHeaders = Invalid(FieldHeaders, `are not names with texts: write them like {"Name":"value"} or {"Name":["one","two"]}`)

func (v headerValue) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(v)) {
		return json.Marshal(string(v))
	}
	return json.Marshal(encodedValue{[]byte(v)})
}

func (v *headerValue) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(v))
	}
	var encoded encodedValue
	if json.Unmarshal(data, &encoded) != nil || encoded.Base64 == nil {
		return errNotHeaders
	}
	*v = headerValue(encoded.Base64)
	return nil
}

// MarshalJSON writes a list of values for each name. A value that is not UTF-8
// is written as {"base64":"…"}, so that an export loses no byte.
func (h Header) MarshalJSON() ([]byte, error) {
	lists := make(map[string][]headerValue, len(h))
	for name, values := range h {
		lists[name] = make([]headerValue, len(values))
		for i, value := range values {
			lists[name][i] = headerValue(value)
		}
	}
	return json.Marshal(lists)
}

// UnmarshalJSON takes one value or a list of them for each name.
func (h *Header) UnmarshalJSON(data []byte) error {
	var raw object
	if json.Unmarshal(data, &raw) != nil {
		return errNotHeaders
	}
	*h = make(Header, len(raw))
	for name, given := range raw {
		list := make([]headerValue, 1)
		if list[0].UnmarshalJSON(given) != nil && (given[0] != '[' || json.Unmarshal(given, &list) != nil) {
			return errNotHeaders
		}
		for _, value := range list {
			(*h)[name] = append((*h)[name], string(value))
		}
	}
	return nil
}
