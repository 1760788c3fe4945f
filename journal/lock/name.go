package lock

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// maxPartBytes keeps a subject far below the server's limit on a protocol line.
const maxPartBytes = 256

// name is a lock as the caller spells it and as the bucket does.
type name struct {
	scope, key string
	stored     string
}

func newName(scope, key string) name {
	return name{scope: scope, key: key, stored: encode(scope) + "." + encode(key)}
}

func (n name) String() string { return fmt.Sprintf("lock %.200q in scope %.200q", n.key, n.scope) }

// encode turns any text into one subject token that is valid in a KV key. An
// escape is "=" and two hex digits, which leaves "=" and "==…" free for the
// empty and the overlong.
func encode(text string) string {
	if text == "" {
		return "="
	}
	var b strings.Builder
	for i := range len(text) {
		if plain(text[i : i+1]) {
			b.WriteByte(text[i])
		} else {
			fmt.Fprintf(&b, "=%02X", text[i])
		}
		if b.Len() > maxPartBytes {
			return fmt.Sprintf("==%x", sha256.Sum256([]byte(text)))
		}
	}
	return b.String()
}

// plain reports whether text has only ASCII letters, digits, "-" and "_".
func plain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}
