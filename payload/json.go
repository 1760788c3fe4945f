package payload

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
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
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil {
		if whole, changed := withIntegers(body); changed {
			return Decode(whole, request)
		}
		return explainJSON(err, body, request)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Errorf(CodeInvalidRequest, "more follows the JSON object: send one object")
	}
	if _, narrows := request.(narrower); narrows {
		return refuseEmptyNarrowing(body)
	}
	return nil
}

// explainJSON puts a decoding error in the user's terms, with the field it is about.
func explainJSON(err error, body []byte, request any) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return unknownField(strings.Trim(name, `"`))
	}
	var members object
	if syntax := json.Unmarshal(body, &members); syntax != nil {
		if _, wrongKind := errors.AsType[*json.UnmarshalTypeError](syntax); wrongKind {
			return Errorf(CodeInvalidRequest, "the JSON is not an object: put its fields in braces")
		}
		return Errorf(CodeInvalidRequest, "not valid JSON: %v", syntax)
	}
	// encoding/json does not say which field a custom decoder refused, so try each.
	for _, name := range slices.Sorted(maps.Keys(members)) {
		single, _ := json.Marshal(object{name: members[name]})
		cause := json.Unmarshal(single, reflect.New(reflect.TypeOf(request).Elem()).Interface())
		if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
			return Invalid(Field(strings.ToLower(name)), "%s is not %s", Quote(string(members[name])), kindOf(mismatch.Type))
		}
		if cause != nil {
			return Invalid(Field(strings.ToLower(name)), "%v", cause)
		}
	}
	return Errorf(CodeInvalidRequest, "%v", err)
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

// parseObject spells names as fields do: "If-Exists" becomes "if_exists".
func parseObject(data []byte) (object, error) {
	var given object
	if json.Unmarshal(data, &given) != nil {
		return nil, Errorf(CodeInvalidRequest, "%s is not a JSON object: put a job's fields in braces", Quote(string(data[:min(len(data), 12)])))
	}
	members := make(object, len(given))
	for name, value := range given {
		name = strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
		if _, twice := members[name]; twice {
			return nil, Errorf(CodeInvalidRequest, "field %s is given twice: keep one", Quote(name))
		}
		members[name] = value
	}
	return members, nil
}

func isNull(value json.RawMessage) bool { return string(value) == "null" }

// scalarText is a string's content, or any other value as it is written.
func scalarText(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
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
	delete(o, string(name))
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
	left, err := json.Marshal(members)
	if err != nil {
		return err
	}
	return decode(left, rest)
}

// encodeWithSpec writes one object with a Spec's fields and those of rest.
func encodeWithSpec(spec *Spec, rest any) ([]byte, error) {
	out := jsonObject(make([]byte, 0, 256))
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
