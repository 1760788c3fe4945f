package dispatch

import (
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

var epoch = time.Unix(1000, 0)

// startAll starts every firing that may start.
func startAll(d *Dispatcher, need Need, now time.Time) (tickets []Ticket, handles []uint32) {
	for d.Advance(now); d.Runnable() > 0; {
		ln := d.Next(now)
		if ln == nil {
			continue
		}
		need.Governed = d.Runner(ln) != nil
		if head, waits := ln.Head(); !waits {
			d.Release(ln)
		} else if d.Admit(ln, need, now) {
			tickets, handles = append(tickets, d.Start(ln, need, now)), append(handles, head.Handle)
			d.Release(ln)
		}
	}
	return tickets, handles
}

func TestLaneGoesByDueTimeAndThenSerial(t *testing.T) {
	d := New()
	for _, item := range []Item{{2, 1, 3}, {1, 9, 2}, {1, 5, 1}, {1, 7, 4}} {
		d.Add("a", item)
	}
	d.Remove("a", Item{1, 7, 4})
	tickets, order := startAll(d, Need{Bytes: 10}, epoch)
	Equal(t, "order", order, []uint32{1, 2, 3})
	for _, ticket := range tickets {
		d.Finish(ticket, Reached, epoch)
		d.Settle(ticket.Lane)
	}
	Equal(t, "what is left", d.Counts(), Counts{})
}

func TestWindows(t *testing.T) {
	for name, c := range map[string]struct {
		targets []string
		need    Need
		want    int
	}{
		"a plain subject":          {[]string{"a"}, Need{}, plainWindow},
		"one that confirms":        {[]string{"a"}, Need{Confirms: true}, payload.DefaultMaxInFlight},
		"a callback":               {[]string{"https://example.com"}, Need{}, callbackWindow},
		"large jobs":               {[]string{"a", "b"}, Need{Bytes: mostLaneBytes + 1}, 2},
		"subjects with one runner": {[]string{"work.a", "work.b"}, Need{}, 3},
		"a rate":                   {[]string{"slow"}, Need{}, 1},
	} {
		d := New()
		d.SetRunners([]payload.Runner{{Target: "slow", MaxInFlight: 9, Rate: 10}, {Target: "work.*", MaxInFlight: 3}})
		for i := range plainWindow + 1 {
			d.Add(c.targets[i%len(c.targets)], Item{Serial: uint64(i)})
		}
		started, _ := startAll(d, c.need, epoch)
		Equal(t, name, len(started), c.want)
	}
}

func TestHeldLaneRestsAndThenSendsOneProbe(t *testing.T) {
	d := New()
	d.Add("a", Item{Serial: 1})
	first, _ := startAll(d, Need{}, epoch)
	d.Finish(first[0], Absent, epoch)
	for serial := range uint64(3) {
		d.Add("a", Item{Serial: serial})
	}
	started := func(after time.Duration) int {
		tickets, _ := startAll(d, Need{}, epoch.Add(after))
		return len(tickets)
	}
	Equal(t, "held", d.Counts().Held, 3)
	Equal(t, "started", []int{started(249 * time.Millisecond), started(250 * time.Millisecond)}, []int{0, 1})
	d.Unhold(d.Lane("a"))
	Equal(t, "started once it has a subscriber", started(250*time.Millisecond), 2)
}
