package bench

import (
	"strings"
	"testing"
	"time"
)

func TestReportGivesMedianSpreadRatioAndVerdict(t *testing.T) {
	var report Report
	for row, samples := range map[*measure][2][]float64{
		rowAccept:       {{90_000, 150_400, 120_000}, {100_000, 80_000}},
		rowLateness:     {{1.25}, {250}},
		rowWhileListing: {{51}, nil},
	} {
		for side, values := range samples {
			for _, value := range values {
				report.add(row, side == 0, value)
			}
		}
	}
	var out strings.Builder
	if err := report.Print(&out); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"120,000/s (90,000–150,000) built-in 90,000/s (80,000–100,000) 1.33× ≥ 2.5× MISSED",
		"1.2 ms built-in 250 ms 0.005× ≤ 0.04× met",
		"51 ms - - - ≤ 50 ms MISSED",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the report lacks %q:\n%s", want, out.String())
		}
	}
}

func TestReceiverCountsEachJobOnceAndNoticesAnEarlyOne(t *testing.T) {
	r := &receiver{ctx: t.Context(), stop: func() {}, all: make(chan struct{}), due: make([]int64, 2), arrived: make([]int64, 2)}
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	r.note(0, past.UnixNano())
	r.note(0, past.UnixNano())
	select {
	case <-r.all:
		t.Fatal("a repeat was taken for the missing job")
	default:
	}
	r.note(1, future.UnixNano())
	if _, err := r.wait(past, true); err == nil || !strings.Contains(err.Error(), "1 jobs arrived early") {
		t.Errorf("got %v, want one early job", err)
	}
}
