package faultrun

import (
	"slices"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func TestCheckerJudgesWorkers(t *testing.T) {
	began := func(at int, finished bool) handling {
		return handling{Firing: "f", Job: "j", Payload: versionText(0), Due: ms(100), Began: ms(at), Finished: finished}
	}
	removed := func(answered, count, inFlight int) []request {
		return []request{{version: 1, removal: true, answered: ms(answered), reply: payload.Removed{Removed: count, InFlight: inFlight}}}
	}
	during := func(kind Kind) []fault { return []fault{{kind, ms(90), ms(500)}} }
	renamed := began(300, true)
	renamed.Firing = "g"
	for name, tc := range map[string]struct {
		handlings []handling
		removal   []request
		faults    []fault
		want      []Breach
	}{
		"done":                           {handlings: []handling{began(101, true)}},
		"done twice":                     {handlings: []handling{began(101, true), began(300, true)}},
		"done under two ids":             {handlings: []handling{began(101, true), renamed}, want: []Breach{Duplicated}},
		"killed, and done by another":    {handlings: []handling{began(101, false), began(300, true)}},
		"killed, and forgotten":          {handlings: []handling{began(101, false)}, want: []Breach{Lost}},
		"an early start that was killed": {handlings: []handling{began(99, false), began(300, true)}, want: []Breach{Early}},
		"removed in flight":              {handlings: []handling{began(201, true)}, removal: removed(200, 1, 1)},
		"in flight and not counted":      {handlings: []handling{began(201, false)}, removal: removed(200, 1, 0), want: []Breach{Resurrected}},
		"retried after its removal":      {handlings: []handling{began(201, false), began(300, true)}, removal: removed(200, 1, 1), want: []Breach{Resurrected}},
		"a repeat of one that had ended": {handlings: []handling{began(101, true), began(501, true)}, removal: removed(400, 0, 0)},
		"held up in a frozen worker":     {handlings: []handling{began(501, true)}, removal: removed(400, 1, 0), faults: during(FreezeWorker)},
		"started before the thaw":        {handlings: []handling{began(450, true)}, removal: removed(400, 1, 0), faults: during(FreezeWorker), want: []Breach{Resurrected}},
		"a kill holds nothing up":        {handlings: []handling{began(501, true)}, removal: removed(400, 1, 0), faults: during(KillWorker), want: []Breach{Resurrected}},
	} {
		requests := map[string][]request{"j": append([]request{{due: ms(100)}}, tc.removal...)}
		Equal(t, name, slices.Compact(breaches(&history{requests: requests, messages: soundTicks(), handlings: tc.handlings, faults: tc.faults})), tc.want)
	}
}
