package faultrun

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

func ms(n int) time.Time { return time.UnixMilli(1_800_000_000_000 + int64(n)) }

func fired(version, due, stored int) message {
	return message{client.Firing{Job: "j", Subject: jobSubject, Due: ms(due), Payload: []byte(versionText(version))}, ms(stored)}
}

func ticked(job string, dues ...int) (messages []message) {
	for i, due := range dues {
		messages = append(messages, message{client.Firing{Job: job, Subject: job, Due: ms(due), Run: int64(i + 1)}, ms(9000)})
	}
	return messages
}

func breaches(h *history) (found []Breach) {
	h.firstTick, h.lastTick = ms(0), ms(3000)
	for _, v := range check(h) {
		found = append(found, v.Breach)
	}
	return found
}

func soundTicks() []message {
	return append(ticked(cronAll, 0, 1000, 2000, 3000), ticked(cronOnce, 0, 1000, 3000)...)
}

func TestCheckerJudgesJobs(t *testing.T) {
	add := request{due: ms(100)}
	parked := request{due: ms(100), parked: true}
	replace := func(answered int, o outcome) request {
		return request{version: 1, due: ms(500), answered: ms(answered), outcome: o}
	}
	remove := func(answered, removed, inFlight int) request {
		return request{version: 1, removal: true, answered: ms(answered), reply: payload.Removed{Removed: removed, InFlight: inFlight}}
	}
	onTime, second := fired(0, 100, 102), fired(1, 500, 501)
	for name, tc := range map[string]struct {
		requests []request
		stored   []message
		pending  int
		want     Breach
	}{
		"fired once":                     {requests: []request{add}, stored: []message{onTime}},
		"never fired":                    {requests: []request{add}, want: Lost},
		"stuck":                          {requests: []request{add}, pending: 100, want: Lost},
		"fired twice":                    {requests: []request{add}, stored: []message{onTime, onTime}, want: Duplicated},
		"a millisecond early":            {requests: []request{add}, stored: []message{fired(0, 100, 99)}, want: Early},
		"moved":                          {requests: []request{add}, stored: []message{fired(0, 101, 102)}, want: WrongDue},
		"parked":                         {requests: []request{parked}, pending: 100},
		"parked and gone":                {requests: []request{parked}, want: Lost},
		"refused and fired":              {requests: []request{{due: ms(100), outcome: refused}}, stored: []message{onTime}, want: Unasked},
		"refused and pending":            {requests: []request{{due: ms(100), outcome: refused}}, pending: 100, want: WrongDue},
		"never sent":                     {stored: []message{onTime}, want: Unasked},
		"in doubt and absent":            {requests: []request{{due: ms(100), outcome: unknown}}},
		"removed":                        {requests: []request{add, remove(50, 1, 0)}},
		"removed and fired":              {requests: []request{add, remove(50, 1, 0)}, stored: []message{onTime}, want: Resurrected},
		"removed and pending":            {requests: []request{parked, remove(50, 1, 0)}, pending: 100, want: Resurrected},
		"removed in flight":              {requests: []request{add, remove(101, 1, 1)}, stored: []message{onTime}},
		"in flight and not reported":     {requests: []request{add, remove(101, 1, 0)}, stored: []message{onTime}, want: Resurrected},
		"in flight before it is due":     {requests: []request{add, remove(50, 1, 1)}, stored: []message{onTime}, want: Resurrected},
		"removed after it fired":         {requests: []request{add, remove(200, 0, 0)}, stored: []message{onTime}},
		"gone before its removal":        {requests: []request{add, remove(200, 0, 0)}, want: Lost},
		"replaced":                       {requests: []request{add, replace(50, acknowledged)}, stored: []message{second}},
		"replaced and fired":             {requests: []request{add, replace(50, acknowledged)}, stored: []message{onTime, second}, want: Resurrected},
		"replaced while firing":          {requests: []request{add, replace(101, acknowledged)}, stored: []message{onTime, second}},
		"replacement lost":               {requests: []request{add, replace(101, acknowledged)}, stored: []message{onTime}, want: Lost},
		"replacement refused":            {requests: []request{add, replace(50, refused)}, want: Lost},
		"replacement in doubt":           {requests: []request{add, replace(50, unknown)}, stored: []message{onTime}},
		"replacement in doubt, and none": {requests: []request{add, replace(50, unknown)}, want: Lost},
	} {
		h := &history{requests: map[string][]request{"j": tc.requests}, messages: append(soundTicks(), tc.stored...), pending: map[string]time.Time{}}
		if tc.pending != 0 {
			h.pending["j"] = ms(tc.pending)
		}
		if got := slices.Compact(breaches(h)); tc.want == "" && got != nil || tc.want != "" && !slices.Equal(got, []Breach{tc.want}) {
			t.Errorf("%s: found %q, want %q", name, got, tc.want)
		}
	}
}

func TestCheckerJudgesTicksAndPreloadedJobs(t *testing.T) {
	all, once := ticked(cronAll, 0, 1000, 2000, 3000), ticked(cronOnce, 0, 1000, 3000)
	overstated, renumbered := slices.Clone(once), slices.Clone(once)
	overstated[1].Missed, renumbered[2].Run = 2, 4
	for name, tc := range map[string]struct {
		h    history
		want Breach
	}{
		"a tick in a gap":    {history{messages: append(ticked(cronAll, 0, 1000, 3000), once...)}, Lost},
		"a tick twice":       {history{messages: append(ticked(cronAll, 0, 1000, 2000, 3000, 3000), once...)}, Duplicated},
		"not on the second":  {history{messages: append(ticked(cronOnce, 0, 3000, 3400), all...)}, WrongDue},
		"fell silent":        {history{messages: append(ticked(cronOnce, 0, 1000), all...)}, Lost},
		"the latest is sent": {history{messages: append(ticked(cronOnce, 2000, 3000), all...)}, Lost},
		"missed overstated":  {history{messages: append(overstated, all...)}, Miscounted},
		"a run is skipped":   {history{messages: append(renumbered, all...)}, Miscounted},
		"preloaded lost":     {history{messages: soundTicks(), preloaded: 5, preloadedLeft: 4}, Lost},
		"preloaded twice":    {history{messages: soundTicks(), preloaded: 5, preloadedLeft: 6}, Duplicated},
	} {
		if got := breaches(&tc.h); !slices.Equal(got, []Breach{tc.want}) {
			t.Errorf("%s: found %q, want %q", name, got, tc.want)
		}
	}
	if got := breaches(&history{messages: append(renumbered, all...), deadTicks: 1}); got != nil {
		t.Errorf("a run that is reported dead: found %q", got)
	}
}

func TestResumptionIsTheEndOfTheLastSilence(t *testing.T) {
	for want, stored := range map[int][]int{
		3000: {-20, 3000, 3050, 3100},
		3900: {-20, 30, 200, 400, 600, 3900, 3950}, // the lease outlived its stream for a while
		3500: {2500, 2550, 3500},                   // a second, shorter silence
		180:  {-20, 30, 180, 230, 280, 490, 700},
	} {
		var messages []message
		for _, n := range stored {
			messages = append(messages, message{stored: ms(n)})
		}
		f := fault{began: ms(0), recovered: ms(min(stored[len(stored)-1], 2*want))}
		if got := resumedAfter(f, messages); got != time.Duration(want)*time.Millisecond {
			t.Errorf("%v: resumed after %v, want %d ms", stored, got, want)
		}
	}
}

func TestKindsAreReadAndDealt(t *testing.T) {
	kinds, err := ParseKinds(" Kill-Leader, cut-node")
	if err != nil || !slices.Equal(kinds, []Kind{KillLeader, CutNode}) {
		t.Errorf("read %v, %v", kinds, err)
	}
	if _, err := ParseKinds("kill"); err == nil {
		t.Error("an unknown kind was taken")
	}
	seeded := func(seed uint64) []Kind { return deal(rand.New(rand.NewPCG(seed, 0)), Kinds(), 20) }
	if len(seeded(1)) != 20 || !slices.Equal(seeded(1), seeded(1)) || slices.Equal(seeded(1), seeded(2)) {
		t.Errorf("seeds 1 and 2 dealt %v and %v", seeded(1), seeded(2))
	}
}
