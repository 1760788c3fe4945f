package payload

import (
	"strconv"

	json "github.com/go-json-experiment/json/v1"
)

// jsonObject builds one object from an empty buffer, leaving out empty values.
// It spares the replies and events that go with every job the cost of reflection.
type jsonObject []byte

// standsForItself marks the bytes that need no care in a JSON string.
var standsForItself = func() (plain [256]bool) {
	for c := ' '; c <= '~'; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

func (o jsonObject) separator() jsonObject {
	if len(o) == 0 {
		return append(o, '{')
	}
	return append(o, ',')
}

func (o jsonObject) member(name string) jsonObject {
	return append(append(append(o.separator(), '"'), name...), '"', ':')
}

func (o jsonObject) text(name, value string) jsonObject {
	if value == "" {
		return o
	}
	o = o.member(name)
	for i := range len(value) {
		if !standsForItself[value[i]] {
			quoted, _ := json.Marshal(value) // a string always encodes
			return append(o, quoted...)
		}
	}
	return append(append(append(o, '"'), value...), '"')
}

func (o jsonObject) number(name string, value int64) jsonObject {
	if value == 0 {
		return o
	}
	return strconv.AppendInt(o.member(name), value, 10)
}

func (o jsonObject) flag(name string, value bool) jsonObject {
	if !value {
		return o
	}
	return append(o.member(name), "true"...)
}

func (o jsonObject) time(name string, value Time) jsonObject {
	if value.IsZero() {
		return o
	}
	return append(AppendTime(append(o.member(name), '"'), value.Time), '"')
}

func (o jsonObject) end() []byte {
	if len(o) == 0 {
		o = append(o, '{')
	}
	return append(o, '}')
}
