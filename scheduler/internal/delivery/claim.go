package delivery

// Claim is a worker's word that it has, or had, a firing which this leader does not have under way there.
// The last leader may have sent it, or this one may have given the worker up. Only the core can tell what has become of the job.
type Claim struct {
	Ticket
	// Inherited says that an earlier leader sent it.
	Inherited bool

	assignment *assignment
	result     *Outcome
}

// LateSuccess is the claim that an attempt succeeded after it had been ended.
func LateSuccess(t Ticket) *Claim { return &Claim{Ticket: t, result: &Outcome{Verdict: Delivered}} }

// Running reports whether the worker still has the firing.
func (c *Claim) Running() bool { return c.result == nil }

// Succeeded reports whether the firing is done. One group's success is not enough where several had it.
func (c *Claim) Succeeded() bool {
	return c.result != nil && c.result.Verdict == Delivered && c.Groups == 1
}

func (r *roster) claim(w *worker, ticket string, decoded Ticket) *assignment {
	a := &assignment{ticket: ticket}
	a.claim = &Claim{Ticket: decoded, Inherited: decoded.term != r.term, assignment: a}
	w.add(a)
	r.claims = append(r.claims, a.claim)
	return a
}

// Claims gives those since the last call. The core must adopt each that is running. Any other it may drop.
func (m *Machine) Claims() []*Claim {
	claims := m.workers.claims
	m.workers.claims = nil
	return claims
}

// Adopt takes a firing that the core has put under way for a claim. It is not sent, and ends as any other does.
func (m *Machine) Adopt(c *Claim, f *Firing) {
	f.begun, f.pulled, f.inherited = true, true, true
	f.groups, f.unclaimed = c.Groups, c.Groups
	m.workers.attach(c, f)
}

// Join adds a claim to a firing that was adopted for another group's. It reports false if the firing is no such one.
func (m *Machine) Join(c *Claim, f *Firing) bool {
	sameAttempt := f.inherited && f.Attempt == c.Attempt && f.Sent == c.Sent
	if !sameAttempt || f.unclaimed == 0 || f.open == 0 {
		return false
	}
	m.workers.attach(c, f)
	return true
}

func (r *roster) attach(c *Claim, f *Firing) {
	c.assignment.firing = f
	f.unclaimed--
	f.open++
	if c.result != nil {
		r.finish(c.assignment, *c.result)
	}
}
