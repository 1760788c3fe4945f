package timing

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const everyTenSeconds = "*/10 * * * * *"

func TestFirstDueTime(t *testing.T) {
	for name, c := range map[string]struct {
		spec payload.Spec
		want int64 // Zero is a refusal.
	}{
		"a delay rounds up":    {payload.Spec{Delay: 1500 * time.Microsecond}, 1002},
		"a time in the past":   {payload.Spec{At: time.UnixMilli(5)}, 5},
		"a period":             {payload.Spec{Period: time.Second}, 2000},
		"a shifted cron entry": {payload.Spec{Cron: everyTenSeconds, Delay: time.Second}, 11_000},
		"an end before that":   {payload.Spec{Period: time.Second, Until: time.UnixMilli(1999)}, 0},
	} {
		due, err := Must(NewRules(&c.spec)).FirstOrRefusal(&c.spec, time.UnixMilli(1000))
		Equal(t, name, due, c.want)
		Equal(t, name+" is refused", err != nil, c.want == 0)
	}
}

func TestWhatFollowsALateFiring(t *testing.T) {
	const due, sent, ended = 10_000, 35_000, 36_000
	period := 10 * time.Second
	for name, c := range map[string]struct {
		spec payload.Spec
		want Successor
	}{
		"one shot":     {payload.Spec{}, Successor{Due: record.Never}},
		"misfire once": {payload.Spec{Period: period}, Successor{40_000, 1, 2, 0}},
		"misfire all":  {payload.Spec{Period: period, Misfire: payload.MisfireAll}, Successor{20_000, 1, 0, 0}},
		"fixed delay":  {payload.Spec{Period: period, Spacing: payload.SpacingDelay}, Successor{46_000, 1, 0, 0}},
		"cron":         {payload.Spec{Cron: everyTenSeconds}, Successor{40_000, 0, 2, 0}},
		"at its limit": {payload.Spec{Period: period, Limit: 1}, Successor{Due: record.Never}},
	} {
		Equal(t, name, Must(NewRules(&c.spec)).After(&record.State{Due: due}, sent, ended), c.want)
	}
}

func TestSkipKeepsWhatIsWithinTheGrace(t *testing.T) {
	rules, s := Must(NewRules(&payload.Spec{Period: time.Second, Misfire: payload.MisfireSkip, Grace: 500 * time.Millisecond})), &record.State{Due: 1000}
	Equal(t, "too late at", rules.TooLateAt(s), 1501)
	for now, want := range map[int64]Successor{1501: {2000, 0, 1, 0}, 3500: {3000, 0, 2, 0}, 3501: {4000, 0, 3, 0}} {
		Equal(t, "the successor", rules.Skip(s, now), want)
	}
}

func TestRewindFollowsOnlyALargeStepBack(t *testing.T) {
	rules := Must(NewRules(&payload.Spec{Period: time.Second}))
	for now, want := range map[int64]int64{60_000 - ClockStep: 61_000, 20_500: 22_000} {
		s := record.State{Due: 61_000, Progress: record.Progress{RunningAt: 60_000}}
		Equal(t, "moved", rules.Rewind(&s, now), want != 61_000)
		Equal(t, "due", s.Due, want)
	}
}
