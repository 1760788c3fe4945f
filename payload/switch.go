package payload

import "fmt"

// Switch is a setting that is true or false, or left as it is. In JSON it is a boolean.
type Switch int8

// The zero Switch is neither.
const (
	On Switch = iota + 1
	Off
)

// SwitchOf gives On or Off.
func SwitchOf(on bool) Switch {
	if on {
		return On
	}
	return Off
}

// String gives "true" or "false", or nothing for the zero Switch.
func (s Switch) String() string {
	switch s {
	case On:
		return "true"
	case Off:
		return "false"
	}
	return ""
}

// MarshalJSON writes the zero Switch as null.
func (s Switch) MarshalJSON() ([]byte, error) {
	if s.String() == "" {
		return []byte("null"), nil
	}
	return []byte(s.String()), nil
}

// UnmarshalJSON reads true, false and null.
func (s *Switch) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "true":
		*s = On
	case "false":
		*s = Off
	case "null":
		*s = 0
	default:
		return fmt.Errorf("%s is not true or false: write one of those, without quotes", Quote(scalarText(data)))
	}
	return nil
}
