// Package show prints for people and for scripts. Whatever a job holds comes out
// as text: nothing in an id, a header or an error can steer a terminal.
package show

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	json "github.com/go-json-experiment/json/v1"

	"github.com/dustin/go-humanize"
)

// Text spells out control characters, other invisible ones and bytes that are
// not UTF-8, as Go does in a string literal. The result is one line.
func Text(text string) string { return escape(text, "") }

// Lines is [Text] for text whose line ends and tabs should stay.
func Lines(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		text = text[size:]
		if !utf8.ValidString(char) || !unicode.IsGraphic(r) && !strings.ContainsRune(keep, r) {
			char = strings.Trim(strconv.QuoteToASCII(char), `"`)
		}
		out.WriteString(char)
	}
	return out.String()
}

// JSON writes value as one line of JSON, with every invisible character escaped.
func JSON(w io.Writer, value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	return EncodedJSON(w, encoded.Bytes())
}

// EncodedJSON is [JSON] for a line that has been encoded already.
func EncodedJSON(w io.Writer, encoded []byte) error {
	// encoding/json escapes only the controls below U+0020.
	plain := slices.IndexFunc(encoded, func(c byte) bool { return c > '~' })
	if plain < 0 {
		plain = len(encoded)
	}
	line := slices.Clip(encoded[:plain])
	for _, r := range string(encoded[plain:]) {
		if r <= '~' || unicode.IsGraphic(r) {
			line = utf8.AppendRune(line, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
	}
	_, err := w.Write(line)
	return err
}

// Time writes t in zone, in a form that the time flags read back. A nil zone is
// UTC, and the zero time is empty.
func Time(t time.Time, zone *time.Location) string {
	if t.IsZero() {
		return ""
	}
	if zone == nil {
		zone = time.UTC
	}
	if t.Nanosecond() == 0 {
		return t.In(zone).Format(time.RFC3339)
	}
	return t.In(zone).Format("2006-01-02T15:04:05.000Z07:00")
}

// Day is [Time] with the weekday before it.
func Day(t time.Time, zone *time.Location) string {
	if t.IsZero() {
		return ""
	}
	if zone == nil {
		zone = time.UTC
	}
	return t.In(zone).Weekday().String() + " " + Time(t, zone)
}

// Count writes a number with its noun: "1 job", "1,200 jobs".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
