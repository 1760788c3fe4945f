package core

import (
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// shifting is a [Shift] on its way through the jobs. It is written down before the first job moves,
// so that a successor finishes it, and each job that has moved bears its serial, so that none moves twice.
type shifting struct {
	*selector
	record.Shift
	request *Shift // This is nil for one that an earlier leader began.
	id      string
	reply   payload.Changed
}

func (s *selector) shift(r *Shift) {
	by := time.Duration(r.By)
	v := &shifting{selector: s, Shift: record.Shift{Span: record.SpanOfSelection(r.Selection), By: by.Round(time.Millisecond).Milliseconds()}, request: r, id: s.namedID(r.Selection)}
	if err := s.budget.checkForEach(r.Selection); err != nil && !r.DryRun {
		s.log.answer(r, err)
		return
	}
	v.Serial = s.log.newSerial()
	w := v.sweep()
	if r.DryRun {
		w.count = v.count
	}
	s.guard(r.Selection, w, func(newcomers map[index.Handle]bool) {
		if !r.DryRun {
			v.note(&v.Shift)
		}
		s.sweeper.start(r.Selection, w, newcomers)
	})
}

// resumeShift lets no request see a shift that is half done.
func (s *selector) resumeShift() {
	if begun := s.jobs.Settings.Shift; begun != nil {
		w := (&shifting{selector: s, Shift: *begun}).sweep()
		w.exclusive = true
		s.sweeper.begin(w)
	}
}

func (v *shifting) sweep() sweep {
	w := sweep{span: v.Span, kinds: []index.Kind{index.Jobs}, visitor: v}
	if v.request != nil {
		w.request = v.request
	}
	return w
}

// note journals what is under way. A shift of one job needs no note, since it is done within a step.
func (v *shifting) note(shift *record.Shift) {
	if settings := v.jobs.Settings; v.request == nil || v.request.ID == "" && v.request.Firing == "" {
		settings.Shift = shift
		v.log.write(v.log.commands().Settings(settings))
	}
}

func (v *shifting) visit(h index.Handle) {
	s, dry := v.jobs.StateOf(h), v.request != nil && v.request.DryRun
	if s.ChangedAt() >= v.Serial {
		return
	}
	// A firing that has left is not the next any more. A probe has most likely found nobody, and moves back if it has not.
	f, rules := v.flights.current(h, &s), v.jobs.RulesOf(h)
	begun := f != nil && (dry && f.Begun() || !dry && f.Recall())
	if begun {
		v.reply.InFlight++
	}
	hasLeft := begun && !f.Probe
	if hasLeft && rules.After(&s, f.Sent, v.now).Due == record.Never {
		return
	}
	if v.reply.Changed++; dry {
		return
	}
	s.Revised = v.Serial
	if hasLeft {
		most := payload.MaxAhead.Milliseconds()
		s.ShiftOwed = min(max(s.ShiftOwed+v.By, -most), most)
	} else {
		rules.ShiftBy(&s, v.By, v.now)
	}
	v.log.setState(h, &s)
}

func (v *shifting) count(row *record.Row) {
	if row.State.ChangedAt() < v.Serial {
		v.reply.Changed++
	}
}

func (v *shifting) finish() {
	if v.request == nil || !v.request.DryRun {
		v.note(nil)
		v.announce(payload.EventUpdated, v.id, v.reply.Changed)
	}
	if v.request != nil {
		v.request.Reply = v.reply
		v.log.answer(v.request, nil)
	}
}
