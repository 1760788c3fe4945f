package sim

import "github.com/natsched/natsched/payload"

// sweep is a request that changes all that it selects. It takes many steps, and
// other requests are served meanwhile, but they must see it as if it were done.
type sweep struct {
	payload.Selection
	term     *term
	commit   uint64 // This was the journal's last when it was sent.
	declared int    // So many declarations had been made by then.
	escaped  string // A later request has replaced this job, which the sweep had yet to change.
}

func (m *model) newSweep(t *term, sel payload.Selection) sweep {
	return sweep{Selection: sel, term: t, commit: m.journal.Last(), declared: len(m.declarations)}
}

// noteReplacing comes just before the journal stores a declaration in a job's place.
func (m *model) noteReplacing(j *job, d *declaration) {
	note := func(s *sweep) {
		cameLater := s.term.current() && d.number >= s.declared && !d.submitted
		if cameLater && j.changedIn <= s.commit && selects(s.Selection, j) && !m.mayBeUnderWay(j) {
			s.escaped = j.String()
		}
	}
	for _, r := range m.removals {
		note(&r.sweep)
	}
	for _, r := range m.shifts {
		note(&r.sweep)
	}
}

// checkCameFirst follows an acknowledgement.
func (s *sweep) checkCameFirst() {
	if s.escaped != "" && s.State == "" {
		failf("overtaken: a later request replaced %s before the change to %+v reached it", s.escaped, s.Selection)
	}
}
