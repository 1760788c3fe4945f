package console

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/natsched/natsched/cmd/internal/spoken"
	"github.com/natsched/natsched/payload"
)

type timeReply struct {
	Time payload.Time `json:"time"`
}

// readTime lets the page take every form of time that the command line does.
func readTime(w http.ResponseWriter, c *call) error {
	text, now := c.query["text"], time.Now()
	zone, err := (&payload.Spec{Zone: c.query["zone"]}).Location()
	if err != nil {
		return err
	}
	t, err := spoken.Clock(text, zone, now, strings.EqualFold(c.query["upcoming"], "true"))
	if err == nil && t.IsZero() {
		t, err = spoken.Relative(text, now)
	}
	if err == nil && t.IsZero() {
		t, err = payload.ParseTime(text, zone)
	}
	if err != nil {
		return payload.Invalid("text", "%s %v", payload.Quote(text), err)
	}
	body, err := json.Marshal(timeReply{payload.TimeOf(t)})
	if err == nil {
		writeJSON(w, http.StatusOK, body)
	}
	return err
}
