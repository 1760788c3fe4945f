package payload

import (
	"bytes"
	"encoding/base64"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1"
)

// Decode reads a request's JSON body into request, a pointer. An empty body is
// an empty object. Unknown fields are refused, and the error is an [*Error].
func Decode(body []byte, request any) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if len(bytes.TrimSpace(body)) == 0 {
		body = []byte("{}")
	}
	if !utf8.Valid(body) {
		return Errorf(CodeInvalidRequest, "the JSON is not UTF-8: save or send it as UTF-8")
	}
	if err := jsonv2.Unmarshal(body, request, strictly); err != nil {
		if whole, changed := withIntegers(body); changed {
			return Decode(whole, request)
		}
		return explainJSON(err, body)
	}
	if _, narrows := request.(narrower); narrows {
		return refuseEmptyNarrowing(body)
	}
	return nil
}

// These read JSON as encoding/json does, in one pass and with errors that say where they are.
var (
	leniently = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))
	strictly  = jsonv2.JoinOptions(leniently, jsonv2.RejectUnknownMembers(true))
)

func decodeReply(body []byte, reply any) error { return jsonv2.Unmarshal(body, reply, leniently) }

// explainJSON puts a decoding error in the user's terms, with the field it is about.
func explainJSON(err error, body []byte) *Error {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body), leniently)
	whole, syntax := decoder.ReadValue()
	if syntax != nil {
		return Errorf(CodeInvalidRequest, "not valid JSON: %v", json.Unmarshal(body, new(object)))
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return Errorf(CodeInvalidRequest, "more follows the JSON object: send one object")
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	mismatch, ok := errors.AsType[*jsonv2.SemanticError](err)
	if !ok || whole.Kind() != '{' {
		return Errorf(CodeInvalidRequest, "the JSON is not an object: put its fields in braces")
	}
	if errors.Is(err, jsonv2.ErrUnknownName) {
		return unknownField(mismatch.JSONPointer.LastToken())
	}
	for name := range mismatch.JSONPointer.Tokens() {
		field := Field(strings.ToLower(name))
		if mismatch.Err != nil && reflect.PointerTo(mismatch.GoType).Implements(reflect.TypeFor[json.Unmarshaler]()) {
			return Invalid(field, "%v", mismatch.Err)
		}
		var members object
		_ = json.Unmarshal(body, &members) // It has been seen to be an object.
		return Invalid(field, "%s is not %s", Quote(string(members[name])), kindOf(mismatch.GoType))
	}
	return Errorf(CodeInvalidRequest, "%v", mismatch.Err)
}

func kindOf(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct:
		return "an object"
	case reflect.Float64:
		return "a number"
	}
	return "a whole number in range"
}

// object is a JSON object whose members are yet to be read.
type object map[string]json.RawMessage

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// parseObject spells names as fields do: "If-Exists" becomes "if_exists". Its values are parts of data.
func parseObject(data []byte) (object, error) {
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(data), leniently)
	members := object{}
	opening, err := decoder.ReadToken()
	if opening.Kind() == 'n' {
		return members, nil
	}
	for err == nil && opening.Kind() == '{' && decoder.PeekKind() != '}' {
		var given, value jsontext.Value
		if given, err = decoder.ReadValue(); err != nil {
			break
		}
		name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(scalarText(given))), "-", "_")
		if _, twice := members[name]; twice {
			return nil, Errorf(CodeInvalidRequest, "field %s is given twice: keep one", Quote(name))
		}
		value, err = decoder.ReadValue()
		end := int(decoder.InputOffset())
		members[name] = data[end-len(value) : end]
	}
	if err != nil || opening.Kind() != '{' {
		return nil, Errorf(CodeInvalidRequest, "%s is not a JSON object: put a job's fields in braces", Quote(string(data[:min(len(data), 12)])))
	}
	return members, nil
}

// encode writes the members in the order of their names, so that the same fault is always found first.
func (o object) encode() []byte {
	out := jsonObject(make([]byte, 0, 128))
	for _, name := range slices.Sorted(maps.Keys(o)) {
		out, _ = jsontext.AppendQuote(out.separator(), name) // It replaces what is not UTF-8.
		out = append(append(out, ':'), o[name]...)
	}
	return out.end()
}

func isNull(value json.RawMessage) bool { return string(value) == "null" }

// scalarText is a string's content, or any other value as it is written.
func scalarText(value json.RawMessage) string { return string(scalarBytes(value)) }

func scalarBytes(value json.RawMessage) []byte {
	switch {
	case isNull(value):
		return nil
	case len(value) < 2 || value[0] != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value) // It replaces what is not UTF-8.
	return text
}

// joinedItems turns an array into the text that a header would give. It is nil for an empty one.
func joinedItems(f *field, array json.RawMessage) (json.RawMessage, error) {
	var items []string
	if json.Unmarshal(array, &items) != nil || slices.ContainsFunc(items, func(item string) bool { return strings.Contains(item, ",") }) {
		return nil, Invalid(f.name, "is not a list of texts without commas")
	} else if len(items) == 0 {
		return nil, nil
	}
	return json.Marshal(strings.Join(items, ","))
}

// take removes a member, and returns it unless it is absent or null.
func (o object) take(name Field) (json.RawMessage, bool) {
	value, ok := o[string(name)]
	if ok {
		delete(o, string(name))
	}
	return value, ok && !isNull(value)
}

// takeSpec moves the members that belong to a Spec into one.
func (o object) takeSpec() (spec Spec, err error) {
	for i := range fields {
		value, ok := o.take(fields[i].name)
		if !ok {
			continue
		}
		if value[0] == '[' && fields[i].list {
			if value, err = joinedItems(&fields[i], value); err != nil {
				return spec, err
			} else if value == nil {
				continue
			}
		}
		if value[0] == '{' || value[0] == '[' {
			return spec, Invalid(fields[i].name, "is a JSON object or list: give one value")
		}
		if fields[i].bare {
			value = asInteger(value)
		}
		if err := fields[i].read(&spec, scalarText(value)); err != nil {
			return spec, err
		}
	}
	if value, ok := o.take(FieldHeaders); ok {
		if err := spec.Headers.UnmarshalJSON(value); err != nil {
			return spec, err
		}
	}
	spec.Payload, err = o.takePayload()
	return spec, err
}

// decodeWithSpec reads an object that holds a Spec's fields beside those of rest.
func decodeWithSpec(data []byte, spec *Spec, rest any, decode func([]byte, any) error) error {
	members, err := parseObject(data)
	if err != nil {
		return err
	}
	if *spec, err = members.takeSpec(); err != nil || len(members) == 0 {
		return err
	}
	return decode(members.encode(), rest)
}

// encodeWithSpec writes one object with a Spec's fields and those of rest.
func encodeWithSpec(spec *Spec, rest any) ([]byte, error) {
	out := jsonObject(make([]byte, 0, 256+base64.StdEncoding.EncodedLen(len(spec.Payload))))
	for i := range fields {
		if text := fields[i].get(spec); text != "" && fields[i].bare {
			out = append(out.member(string(fields[i].name)), text...)
		} else if text != "" && fields[i].array {
			items, _ := json.Marshal(strings.Split(text, ",")) // Text always encodes.
			out = append(out.member(string(fields[i].name)), items...)
		} else {
			out = out.text(string(fields[i].name), text)
		}
	}
	others, err := json.Marshal(rest)
	if err != nil {
		return nil, err
	}
	if len(others) > len("{}") {
		out = append(out.separator(), others[1:len(others)-1]...)
	}
	if len(spec.Headers) > 0 {
		headers, err := json.Marshal(spec.Headers)
		if err != nil {
			return nil, err
		}
		out = append(out.member(string(FieldHeaders)), headers...)
	}
	if spec.Payload != nil {
		out = append(base64.StdEncoding.AppendEncode(append(out.member(string(FieldPayload)), '"'), spec.Payload), '"')
	}
	return out.end(), nil
}

// MarshalJSON writes the fields that are set, under their [Field] names.
func (s Spec) MarshalJSON() ([]byte, error) { return encodeWithSpec(&s, struct{}{}) }

// UnmarshalJSON reads fields as their headers are read, and refuses unknown ones.
func (s *Spec) UnmarshalJSON(data []byte) error { return decodeWithSpec(data, s, &struct{}{}, Decode) }
