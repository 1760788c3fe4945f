package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode"
	"unicode/utf8"
)

var errBinary = errors.New(`"payload" is base64, and this decodes to bytes that are not text: write "payload_text" or "payload_json" instead, or give --binary`)

// checkText refuses a job whose base64 payload is more likely to be a word, such as "ping", that was meant as it stands.
func checkText(job, data []byte) error {
	isJunk := func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }
	if utf8.Valid(data) && !bytes.ContainsFunc(data, isJunk) {
		return nil
	}
	var given struct{ Payload *string }
	if json.Unmarshal(job, &given) != nil || given.Payload == nil {
		return nil
	}
	return errBinary
}
