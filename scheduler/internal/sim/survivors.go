package sim

import (
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
)

// held is a firing in the hands of a worker that sends heartbeats, and so tells a new leader of it.
type held struct {
	*attempt
	result    core.Outcome
	ended     bool
	described bool
	heir      *term // It has inherited the firing, as inherited.
	inherited *core.Firing
}

// Inheritance describes, once, each firing whose leader has gone.
func (ws *workers) Inheritance() (all []core.Inherited) {
	for _, h := range ws.held {
		if f := h.firing; h.term.over && !h.described {
			h.described = true
			all = append(all, core.Inherited{Ended: h.ended, Described: payload.Described{
				Firing: h.id, Job: f.JobID, Subject: f.Target, Due: payload.UnixMilli(f.Due), Attempt: f.Attempt, Key: h.key,
			}})
		}
	}
	return all
}

// handOver gives a new leader the result of a firing that it has inherited, once there is one.
func (ws *workers) handOver(t *term, f *core.Firing) {
	i := slices.IndexFunc(ws.held, func(h *held) bool { return h.id == f.ID() && h.described && h.heir == nil })
	if i < 0 || ws.held[i].ended && f.Replay {
		report(t, core.Outcome{Firing: f, Verdict: core.Unsent})
		return
	}
	ws.report.Inherited++
	if h := ws.held[i]; h.ended {
		ws.tellHeir(t, f, h)
	} else {
		h.heir, h.inherited = t, f
	}
}

func (ws *workers) tellHeir(t *term, f *core.Firing, h *held) {
	o := h.result
	if o.Firing, o.Token = f, 0; o.Verdict == core.Delivered {
		ws.model.confirmLate(h.attempt)
	}
	report(t, o)
}

// release follows the end of a handler. A result that no leader has taken is kept for a while.
func (ws *workers) release(h *held) {
	if h.ended = true; h.heir != nil {
		ws.tellHeir(h.heir, h.inherited, h)
	}
	keepFor := 2 * sec
	if !h.term.over || h.heir != nil {
		keepFor, h.described = 0, true
	}
	ws.after(keepFor, func() { ws.held = slices.DeleteFunc(ws.held, func(other *held) bool { return other == h }) })
}
