package console

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/natsched/natsched/payload"
)

// Refusals that only HTTP has.
const (
	codeUnauthorized payload.Code = "unauthorized"
	codeWrongMethod  payload.Code = "method_not_allowed"
)

func refuse(w http.ResponseWriter, err error) {
	refusal := payload.AsError(err, payload.CodeUnavailable)
	status := refusal.Code.Status()
	switch refusal.Code {
	case codeUnauthorized:
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="natsched"`)
	case codeWrongMethod:
		status = http.StatusMethodNotAllowed
	case payload.CodeOverloaded, payload.CodeUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	body, _ := json.Marshal(payload.ErrorReply{Error: refusal}) // two strings always encode
	writeJSON(w, status, body)
}

// writeJSON ends the body with a line break, for the sake of a terminal.
func writeJSON(w http.ResponseWriter, status int, body []byte) {
	write(w, status, "application/json", append(bytes.TrimSpace(body), '\n'))
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller that has gone cannot be told
}
