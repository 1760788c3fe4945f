package record

import (
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestStateSurvivesEncoding(t *testing.T) {
	for name, want := range map[string]State{
		"plain":          {Serial: 1, Due: -5, Flags: FlagPaused},
		"progress":       {Serial: 2, Due: 7, Flags: FlagProgress, Progress: Progress{Digest: 1 << 63, Runs: 3, Failures: 2, LastError: "no"}},
		"a later flag":   {Serial: 3, Flags: FlagAlone | FlagKept | FlagProgress, Progress: Progress{JobID: "a", RetryAt: 9}},
		"a wait alone":   {Serial: 5, Due: 7, Wait: 300},
		"optional parts": {Serial: 6, Wait: 1, Flags: FlagProgress | FlagPaused, Progress: Progress{Tick: 5, ShiftedTo: 2, ShiftOwed: -3, PausedUntil: 4, ByHand: true}},
		"sent times":     {Serial: 4, Flags: FlagProgress, Progress: Progress{Generation: 2, Sent: SentTimes{{1, 2}, {8, 9}}}},
	} {
		var got State
		encoded := Writer(nil).State(&want)
		r := NewReader(encoded)
		r.State(&got)
		Equal(t, name, got, want)
		Equal(t, name+": the error", r.End(), nil)
		r = NewReader(encoded[:len(encoded)-1])
		r.State(&got)
		Equal(t, name+", cut short", r.End(), ErrMalformed)
	}
}

func TestCommandsAreFoundWhereTheyLie(t *testing.T) {
	body := make(Writer, PreambleSize).Drop([]byte("a"), 1).Job(OpPut, &Job{Key: []byte("b"), Body: []byte("data")})
	var found []Location
	visit := func(_ Op, _ []byte, at Location) error {
		found = append(found, at)
		return nil
	}
	Check(EachCommand(7, body, PreambleSize, visit))
	Equal(t, "locations", found, []Location{{7, 32, 15}, {7, 47, uint32(len(body) - 47)}})
	Equal(t, "the job's body", string(Must(JobAt(body, found[1])).Body), "data")
	_, notAJob := JobAt(body, found[0])
	for name, err := range map[string]error{"not a job": notAJob, "cut short": EachCommand(7, body[:len(body)-1], PreambleSize, visit)} {
		commit, _ := UnreadableCommit(err)
		Equal(t, name, commit, 7)
	}
}

func TestSpanCoversBothEnds(t *testing.T) {
	span := SpanOf(payload.UnixMilli(10), payload.UnixMilli(20), "work.*", "", "")
	for due, want := range map[int64]bool{9: false, 10: true, 20: true, 21: false} {
		Equal(t, "a matching target", span.Covers(due, "work.a", ""), want)
		Equal(t, "another target", span.Covers(due, "play.a", ""), false)
	}
}

func TestCoverJoinsTheClosestStretches(t *testing.T) {
	for point, want := range map[int64][]Stretch{
		15:  {{10, 20}, {50, 60}},
		22:  {{10, 22}, {50, 60}},
		45:  {{10, 20}, {45, 60}},
		200: {{10, 60}, {200, 200}},
	} {
		Equal(t, "stretches", Cover([]Stretch{{10, 20}, {50, 60}}, point, 2), want)
	}
}
