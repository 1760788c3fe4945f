package delivery

import (
	"testing"
	"time"
)

func TestSilenceBecomesAFailureOnlyWhenItLasts(t *testing.T) {
	var h streamHealth
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	silent := func(second int64, want Verdict, wait time.Duration) {
		t.Helper()
		if got := h.unavailable(at(second)); got != want || h.wait() != wait {
			t.Errorf("at %d s the verdict is %d and the wait %v, want %d and %v", second, got, h.wait(), want, wait)
		}
	}
	silent(0, Unsent, 2*time.Second)
	silent(12, Unsent, 6*time.Second)
	silent(15, Failed, 7*time.Second)
	silent(40, Failed, 10*time.Second)
	h.answered(5, at(41))
	if h.workingTowards(4, at(42)) || !h.workingTowards(6, at(42)) || h.workingTowards(6, at(44)) {
		t.Error("a stream is working only towards later firings, and only just after an answer")
	}
	silent(44, Unsent, 2*time.Second)
	silent(4000, Unsent, 2*time.Second)
}
