package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/natsched/natsched/payload"
)

func FuzzQuery(f *testing.F) {
	for _, text := range []string{"limit=5&all=TRUE", "from=2030-01-01T00:00:00 01:00", `limit=1,"all":true`, "target=%ff", "target=&dry_run=1", "fired,Dead"} {
		f.Add(text)
	}
	known := []string{"limit", "all", "from", "target", "dry_run"}
	f.Fuzz(func(t *testing.T, text string) {
		kinds, _ := parseKinds(text)
		if slices.ContainsFunc(kinds, func(kind payload.EventKind) bool { return !slices.Contains(payload.EventKinds(), kind) }) {
			t.Errorf("%q gives the kinds %q", text, kinds)
		}
		q, err := parseQuery(&http.Request{Method: http.MethodDelete, URL: &url.URL{RawQuery: text}}, known)
		if err != nil {
			return
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal(q.body(), &members); err != nil || len(members) != len(q) {
			t.Errorf("%q becomes %s, %v", text, q.body(), err)
		}
	})
}
