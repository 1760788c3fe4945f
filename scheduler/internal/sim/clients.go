package sim

import (
	"errors"
	"slices"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/draft"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// mostUnanswered makes the clients hold back, or a leader with tiny limits could fall ever further behind.
const mostUnanswered = 64

// clients send every kind of change, without waiting for each other.
type clients struct {
	*world
	stopped   bool
	sent      int           // This counts the requests, and so orders them.
	resuming  map[*term]int // This counts the resumes that have yet to succeed.
	recurring []order       // These may be declared again.
	intake    intake

	interrupts int // So many removals have asked for that.
}

// order is a declaration as a client holds it.
type order struct {
	payload.Spec
	declared *declaration
}

func newClients(w *world) *clients {
	c := &clients{world: w, resuming: map[*term]int{}}
	changes := []func(*term){
		c.addEach, c.addEach, c.addEach, c.addEach, c.addOnce, c.addOnce, c.addTogether, c.declareAgain, c.submit, c.submit,
		c.resume, c.resume, c.retry, c.removeByID, c.removeRunning,
	}
	changes = append(changes, c.keepSome(c.addBurst, c.addBurst, c.update, c.update, c.run, c.pause, c.shift, c.shift, c.removeSome, c.setStandby, c.register, c.changeCalendar)...)
	if w.settings.focus == onWorkers {
		changes = append(changes, c.addLasting, c.addLasting)
	}
	w.repeat(pick(w, 30*ms, 80*ms), func() {
		if t := c.anyLeader(); t != nil && !c.stopped && t.unanswered < mostUnanswered {
			pick(w, changes...)(t)
		}
	})
	w.repeat(300*ms, c.take)
	return c
}

// anyLeader may give one that has been replaced and does not know it.
func (c *clients) anyLeader() *term { return c.anyTerm(func(t *term) bool { return !t.stopping }) }

func (w *world) anyTerm(fits func(*term) bool) *term {
	for i, from := 0, w.rand.IntN(len(w.instances)); i < len(w.instances); i++ {
		if t := w.instances[(from+i)%len(w.instances)].term; t != nil && fits(t) {
			return t
		}
	}
	return nil
}

// send calls answered at most once: a crash leaves a request with no answer.
func (c *clients) send(t *term, r core.Request, answered func(error)) {
	c.sent++
	number, done := c.sent, false
	c.logf("request %d to instance %d: %T", number, t.host.number, r)
	r.Header().After = c.intake.last()
	r.Header().Done = func() {
		err := r.Header().Err
		if refusal, ok := errors.AsType[*payload.Error](err); done || err != nil && (!ok || refusal.Code == "") {
			failf("request %d was answered twice, or with an error that has no code: %v", number, err)
		}
		done = true
		t.unanswered--
		c.report.Answers++
		c.logf("request %d is answered: %v", number, err)
		answered(err)
	}
	t.unanswered++
	t.submit(r)
}

func ignore(error) {}

// allow comes just before a request that may store a declaration.
func (c *clients) allow(d *declaration) {
	d.mayStore, d.sentAt, d.removed = d.mayStore+1, c.sent, false
}

func (c *clients) draft(t *term, o order) draft.Draft {
	d, err := t.host.sources.Drafts.Declare(&o.Spec, c.wall())
	if err != nil {
		failf("%+v is refused: %v", o.Spec, err)
	}
	return d
}

func (c *clients) add(t *term, orders ...order) {
	r := new(core.AddEach)
	for _, o := range orders {
		r.Drafts = append(r.Drafts, c.draft(t, o))
		c.intake.withdraw(payload.ByID(o.ID))
	}
	c.send(t, r, func(err error) {
		for i := 0; err == nil && i < len(orders); i++ {
			c.checkAdded(r, orders[i].declared, r.Reply[i])
		}
	})
}

func (c *clients) checkAdded(r core.Request, d *declaration, result core.Result) {
	c.model.checkAdded(d, result)
	if result.Err == nil && core.Stores(result.Status) {
		c.intake.override(d, r)
	}
}

func (c *clients) addEach(t *term) {
	orders := make([]order, pick(c.world, 1, 1, 3))
	for i := range orders {
		orders[i] = c.newOrder(c.anyID())
		c.allow(orders[i].declared)
	}
	c.add(t, orders...)
}

// addOnce has a request id, so sending it again after a lost reply must store nothing more.
func (c *clients) addOnce(t *term) {
	o := c.newOrder(c.anyID())
	o.RequestID = o.declared.String()
	c.allow(o.declared)
	if c.add(t, o); !c.faults.strikes(lostReply, 2) {
		return
	}
	first := c.now + c.faults.leaps
	c.after(c.upTo(3*sec), func() {
		// The resend may wait in a leader's inbox while the clock leaps, so it keeps well within the window.
		if t := c.anyLeader(); t != nil && !c.stopped && c.now+c.faults.leaps-first < payload.DuplicateWindow/8 {
			o.declared.sentAt, o.declared.removed, o.declared.notBefore = c.sent, false, 0
			c.add(t, o)
		}
	})
}

func (c *clients) addTogether(t *term) {
	var declared []*declaration
	var specs []payload.Spec
	for _, i := range c.rand.Perm(len(jobIDs))[:2+c.rand.IntN(4)] {
		o := c.newOrder(jobIDs[i])
		c.allow(o.declared)
		c.intake.withdraw(payload.ByID(o.ID))
		declared, specs = append(declared, o.declared), append(specs, o.Spec)
	}
	drafts, err := t.host.sources.Drafts.Batch(specs, "", c.wall())
	if err != nil {
		failf("a batch is refused: %v", err)
	}
	r, sentAt := &core.AddTogether{Drafts: drafts}, c.sent
	c.send(t, r, func(err error) {
		for i, d := range declared {
			if err == nil {
				c.checkAdded(r, d, r.Reply[i])
			} else if d.stored && d.sentAt == sentAt && !errors.Is(err, payload.ErrOutcomeUnknown) {
				failf("%v was stored, though its batch was refused: %v", d, err)
			}
		}
	})
}

// declareAgain keeps a recurring job's timing, with the same payload or a new one.
func (c *clients) declareAgain(t *term) {
	if len(c.recurring) == 0 {
		return
	}
	o := pick(c.world, c.recurring[max(len(c.recurring)-8, 0):]...)
	if c.oneIn(2) {
		o.declared, o.Payload = c.model.declare(o.ID)
	}
	c.allow(o.declared)
	c.add(t, o)
}

func (c *clients) update(t *term) {
	r := &core.Update{Update: payload.Update{ID: c.anyID()}}
	r.Set = pick(c.world, payload.Spec{}, payload.Spec{Target: pick(c.world, targets...)}, payload.Spec{Delay: c.millis(2 * sec)}, payload.Spec{Period: c.period()})
	var d *declaration
	d, r.Set.Payload = c.model.declare(r.ID)
	c.allow(d)
	c.send(t, r, func(err error) {
		c.checkAdded(r, d, core.Result{Added: payload.Added{Status: payload.StatusReplaced}, Err: err})
	})
}

func (c *clients) run(t *term) { c.send(t, &core.Run{ID: c.anyID()}, ignore) }

func (c *clients) pause(t *term) { c.restate(t, payload.OpPause, c.anySelection("")) }
func (c *clients) resume(t *term) {
	c.restate(t, payload.OpResume, pick(c.world, payload.All(), c.anySelection("")))
}
func (c *clients) retry(t *term) { c.restate(t, payload.OpRetry, c.anySelection(payload.StateDead)) }

func (c *clients) restate(t *term, op payload.Op, sel payload.Selection) {
	r, commit := &core.Restate{Op: op, Selection: sel}, c.journal.Last()
	if op == payload.OpPause {
		r.Until = c.anyEnd()
	}
	// A pause may end before the journal has it.
	resumes := op == payload.OpResume || !r.Until.IsZero()
	if resumes {
		c.resuming[t]++
	}
	if op == payload.OpResume {
		c.model.resumesInDoubt[t.number]++
	}
	c.send(t, r, func(err error) {
		if resumes {
			c.resuming[t]--
		}
		if op == payload.OpResume && err == nil {
			c.model.resumesInDoubt[t.number]--
		}
		if err == nil && t.current() {
			c.model.checkRestated(r, commit)
		}
	})
}

func (c *clients) removeByID(t *term) { c.remove(t, payload.ByID(c.anyID())) }

func (c *clients) removeSome(t *term) {
	sel := c.anySelection(pick(c.world, append(payload.States(), "", "", "")...))
	if c.oneIn(3) {
		sel.AtMost = new(pick(c.world, 3, 100))
	}
	c.remove(t, sel)
}

func (c *clients) remove(t *term, sel payload.Selection) {
	m, asked := c.model, &removal{sweep: c.model.newSweep(t, sel), sentAt: c.sent + 1}
	m.removals = append(m.removals, asked)
	span := record.SpanOfSelection(sel)
	c.logf("remove %+v", sel)
	c.intake.withdraw(sel)
	r := &core.Remove{Removal: payload.Removal{Selection: sel, Interrupt: c.mayInterrupt(sel)}}
	running := t.observer.toInterrupt(sel.ID)
	c.send(t, r, func(err error) {
		if err == nil && sel.AtMost != nil && span.HasStoredState() && r.Reply.Removed > *sel.AtMost {
			failf("lost: %d were removed, where at most %d were to be", r.Reply.Removed, *sel.AtMost)
		}
		if err == nil {
			m.checkRemoved(asked)
		}
		if err == nil && r.Interrupt && sel == payload.ByID(sel.ID) && t.current() {
			c.expectInterrupts(t, sel.ID, running)
		}
		if !errors.Is(err, payload.ErrOutcomeUnknown) {
			m.removals = slices.DeleteFunc(m.removals, func(r *removal) bool { return r == asked })
		}
	})
}

func (c *clients) setStandby(t *term) {
	r := &core.SetStandby{Standby: c.oneIn(10), Target: pick(c.world, "", "", "work.*", plainSubject)}
	if r.Standby {
		r.Until = c.anyEnd()
	}
	c.send(t, r, ignore)
}

func (c *clients) register(t *term) {
	target := pick(c.world, "work.*", "work.a", plainSubject)
	if c.oneIn(3) {
		c.send(t, &core.Unregister{Target: target}, ignore)
		return
	}
	runner := payload.Runner{Target: target, MaxInFlight: c.rand.IntN(5), Rate: pick(c.world, 0.0, 50), MaxPerKey: c.rand.IntN(3), RatePerKey: pick(c.world, 0.0, 20)}
	runner.Ack, runner.StrictOrder = payload.Duration(c.settings.ack), pick(c.world, payload.On, payload.On, payload.Off)
	c.send(t, &core.Register{Registration: runner.Whole()}, ignore)
}
