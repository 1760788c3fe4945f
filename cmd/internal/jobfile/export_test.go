package jobfile

import (
	"io"
	"strings"
	"testing"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

func TestAnIDUsedAgainDuringAnExportIsWrittenOnce(t *testing.T) {
	jobs := func(yield func([]byte, error) bool) {
		for _, firing := range []string{"", "dead-1", "dead-2", ""} {
			yield(payload.Exported{Spec: payload.Spec{ID: "a"}, Standing: payload.Standing{Firing: firing}}.MarshalJSON())
		}
	}
	var out strings.Builder
	count, err := writeLines(jobs, 3, &out, show.NewProgress(io.Discard))
	if count != 3 || err != nil || strings.Count(out.String(), "\n") != 3 || strings.Count(out.String(), "dead-") != 2 {
		t.Errorf("want the job and its two dead firings, got %d, %v:\n%s", count, err, &out)
	}
}
