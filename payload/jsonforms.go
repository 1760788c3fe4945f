package payload

import (
	"bytes"
	"encoding/base64"
	"math"
	"strconv"

	json "github.com/go-json-experiment/json/v1"
)

// JSON may give a payload as one of these, in place of base64.
const (
	fieldPayloadText Field = "payload_text"
	fieldPayloadJSON Field = "payload_json"
)

// takePayload removes the payload, in whichever form it is given. It is nil if there is none.
func (o object) takePayload() ([]byte, error) {
	encoded, isEncoded := o.take(FieldPayload)
	text, isText := o.take(fieldPayloadText)
	document, isDocument := o.take(fieldPayloadJSON)
	data, notBase64 := base64.StdEncoding.AppendDecode(nil, scalarBytes(encoded))
	switch {
	case isEncoded && (isText || isDocument), isText && isDocument:
		return nil, Invalid(FieldPayload, "is given twice: keep one of payload, payload_text and payload_json")
	case isEncoded && (encoded[0] != '"' || notBase64 != nil):
		return nil, Invalid(FieldPayload, `is not base64 text: use payload_text or payload_json, or encode it, so that hi becomes "aGk="`)
	case isText && text[0] != '"':
		return nil, Invalid(fieldPayloadText, "is not text in quotes: use payload_json for any other value")
	case isText:
		return append([]byte{}, scalarText(text)...), nil
	case isDocument:
		var compact bytes.Buffer
		err := json.Compact(&compact, document)
		return compact.Bytes(), err
	case isEncoded && data == nil:
		return []byte{}, nil
	}
	return data, nil
}

// asInteger writes 5.0 as 5, since some languages have only one kind of number. Any other value stays as it is.
func asInteger(value json.RawMessage) json.RawMessage {
	n, err := strconv.ParseFloat(string(value), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) >= 1<<53 {
		return value
	}
	return strconv.AppendInt(nil, int64(n), 10)
}

// withIntegers applies asInteger to an object's members, and reports whether that changed any.
func withIntegers(body []byte) (_ []byte, changed bool) {
	var members object
	if json.Unmarshal(body, &members) != nil {
		return nil, false
	}
	for name, value := range members {
		members[name] = asInteger(value)
		changed = changed || !bytes.Equal(members[name], value)
	}
	body, err := json.Marshal(members)
	return body, changed && err == nil
}
