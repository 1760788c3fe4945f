package faultrun

import (
	"slices"
	"strconv"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
)

func TestCheckerJudgesTheOrderOfAKey(t *testing.T) {
	done := func(step, began, ended int) handling {
		return handling{Key: "k", Payload: strconv.Itoa(step), Due: ms(0), Began: ms(began), Ended: ms(ended), Finished: true}
	}
	failed := func(step, began int) handling {
		return handling{Key: "k", Payload: strconv.Itoa(step), Due: ms(0), Began: ms(began)}
	}
	for name, tc := range map[string]struct {
		handlings []handling
		faults    []fault
		want      []Breach
	}{
		"A, B":                   {handlings: []handling{done(1, 10, 20), done(2, 30, 40)}},
		"A, A, B":                {handlings: []handling{done(1, 10, 20), done(1, 30, 40), done(2, 50, 60)}},
		"a retry, and then B":    {handlings: []handling{failed(1, 10), done(1, 30, 40), done(2, 50, 60)}},
		"A, B, A":                {handlings: []handling{done(1, 10, 20), done(2, 30, 40), done(1, 50, 60)}, want: []Breach{OutOfOrder}},
		"B passes a retry":       {handlings: []handling{failed(1, 10), done(2, 30, 40)}, want: []Breach{OutOfOrder}},
		"B overlaps A":           {handlings: []handling{done(1, 10, 35), done(2, 30, 40)}, want: []Breach{OutOfOrder}},
		"B never comes":          {handlings: []handling{done(1, 10, 20)}, want: []Breach{Lost}},
		"A thaws after B":        {handlings: []handling{done(1, 10, 20), done(2, 30, 40), done(1, 50, 60)}, faults: []fault{{FreezeWorker, ms(5), ms(49)}}},
		"a failover is no cause": {handlings: []handling{done(1, 10, 20), done(2, 30, 40), done(1, 50, 60)}, faults: []fault{{KillLeader, ms(5), ms(49)}}, want: []Breach{OutOfOrder}},
	} {
		h := &history{messages: soundTicks(), orderedHandlings: tc.handlings, steps: map[string]int{"k": 2}, faults: tc.faults}
		Equal(t, name, slices.Compact(breaches(h)), tc.want)
	}
}
