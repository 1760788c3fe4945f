package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/delivery"
	"github.com/natsched/natsched/scheduler/internal/record"
)

const (
	// mostActive bounds the targets that are counted without having a runner, since there may be a million.
	mostActive = 4096
	rateWindow = 30_000
)

// Activity reports how attempts have ended in this term.
type Activity struct {
	Call
	Reply payload.Activity
}

// outcomeCounts counts the outcomes of one term.
type outcomeCounts struct {
	since    int64
	targets  map[string]*targetActivity
	overflow bool
}

type targetActivity struct {
	payload.TargetActivity
	window, current, previous int64 // These count the deliveries in a window and in the one before.
}

func (t *targetActivity) turnTo(now int64) {
	switch window := now / rateWindow; window {
	case t.window:
	case t.window + 1:
		t.window, t.current, t.previous = window, 0, t.current
	default:
		t.window, t.current, t.previous = window, 0, 0
	}
}

func (a *outcomeCounts) note(o *Outcome, now int64) {
	if o.Verdict != delivery.Delivered && o.Verdict != delivery.Failed && o.Verdict != delivery.Dead {
		return
	}
	name, runner := o.Firing.Target, o.Firing.Ticket.Lane.Runner()
	if runner != nil {
		name = runner.Target
	} else if payload.IsURL(name) {
		name = payload.Origin(name)
	}
	t := a.targets[name]
	if t == nil {
		if len(a.targets) >= mostActive+mostRunners || runner == nil && len(a.targets) >= mostActive {
			a.overflow = true
			return
		}
		t = &targetActivity{TargetActivity: payload.TargetActivity{Target: name}}
		a.targets[name] = t
	}
	if o.Verdict != delivery.Delivered {
		t.Failed++
		t.LastFailed, t.LastError = payload.UnixMilli(now), record.ShortError(o.Error)
		return
	}
	t.turnTo(now)
	t.Delivered, t.current = t.Delivered+1, t.current+1
	if !o.Confirmed {
		t.Unconfirmed++
	}
}

func (a *outcomeCounts) report(now int64) payload.Activity {
	all := slices.SortedFunc(maps.Values(a.targets), func(a, b *targetActivity) int {
		return cmp.Or(cmp.Compare(b.Failed, a.Failed), cmp.Compare(b.Unconfirmed, a.Unconfirmed), cmp.Compare(b.Delivered, a.Delivered), strings.Compare(a.Target, b.Target))
	})
	reply := payload.Activity{Since: payload.UnixMilli(a.since), Targets: []payload.TargetActivity{}, Partial: a.overflow || len(all) > payload.MaxActivity}
	seconds := float64(max(min(rateWindow+now%rateWindow, now-a.since), 1000)) / 1000
	for _, t := range all[:min(len(all), payload.MaxActivity)] {
		t.turnTo(now)
		t.PerSecond = float64(t.previous+t.current) / seconds
		reply.Targets = append(reply.Targets, t.TargetActivity)
	}
	return reply
}
