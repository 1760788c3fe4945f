package sim

import (
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// attempt is a firing that has left an instance.
type attempt struct {
	term       *term
	firing     *core.Firing
	id, jobKey string
	key        string
	declared   *declaration
	fenced     bool // Its leader had been replaced.

	groups   []string // Each of these had a live worker, and must do it.
	handouts []*handout
	// staggered says that its leader may have to wait for a suitable worker in some group, since it has been lost before.
	staggered bool
}

// handout is an attempt as one worker gets it.
type handout struct {
	*attempt
	worker     *worker
	ticket     string
	result     payload.Result
	isStubborn bool // Its handler takes no notice of an interrupt.

	succeeded bool     // A leader has heard so.
	lapsed    bool     // A leader has had the right to give it up.
	mustStop  bool     // A removal has promised to interrupt it.
	poison    *handout // This has killed its worker.
}

func (a *attempt) isDoneByAll() bool {
	lacks := func(group string) bool {
		return !slices.ContainsFunc(a.handouts, func(h *handout) bool { return h.worker.group == group && h.succeeded })
	}
	return !slices.ContainsFunc(a.groups, lacks) && !slices.ContainsFunc(a.handouts, func(h *handout) bool { return lacks(h.worker.group) })
}

// success is the latest time that a leader heard of a firing's success.
type success struct {
	commit uint64 // This was the journal's last.
	late   bool   // The firing may have been recorded as dead by then.
	term   *term  // This has no reason to send it again.
	// reopened says that a receiver has taken its answer back, which earns a retry even if the kept firing has been sent meanwhile.
	reopened bool
}

func (m *model) newAttempt(t *term, f *core.Firing) *attempt {
	header := payload.Header{}
	a := &attempt{term: t, firing: f, id: f.ID(), jobKey: f.JobID, declared: m.declarationOf(f.Message(header)), fenced: !t.current()}
	a.key = header.Get(payload.HeaderFiredKey)
	if f.OwnID != "" {
		a.jobKey = string(record.FiringKey(f.OwnID))
	}
	m.report.Firings++
	m.hash([]byte(a.id))
	return a
}

// checkSent is for each message that carries a firing. Delivery is at least once, so a leader that has been replaced may send what it knew of.
func (m *model) checkSent(a *attempt) {
	t, f, j := a.term, a.firing, m.jobs[a.jobKey]
	switch {
	case !t.current():
		return
	case j == nil || j.declared != a.declared || j.firingID() != a.id || j.target != f.Target || j.Is(record.FlagDead|record.FlagKept):
		failf("returned: %s of %v was sent, where the journal has %v", a.id, a.declared, j)
	case f.OwnID == "" && m.delivered[a.id].term == t && !m.delivered[a.id].reopened:
		failf("repeated: one leader delivered %v twice", j)
	case j.Is(record.FlagPaused) && (j.Resume == 0 || j.Is(record.FlagRunPaused)) && m.clients.resuming[t] == 0 && !m.pauseIsUp(j):
		failf("early: %v was sent while paused", j)
	}
	j.sentDue, j.sent = f.Due, a
}

// confirm allows a firing to end. If a term is given, that must not send it again.
func (m *model) confirm(a *attempt, final *term) {
	m.logf("%s is delivered", a.id)
	last := m.delivered[a.id]
	m.delivered[a.id] = success{commit: m.journal.Last(), late: last.late, term: final, reopened: last.reopened && a.firing.OwnID != ""}
}

// confirmLate allows a firing to end although its attempt may have been given up. A retry may have left already.
func (m *model) confirmLate(a *attempt) {
	m.logf("%s is confirmed late", a.id)
	m.delivered[a.id] = success{commit: m.journal.Last(), late: true}
}

// reopen allows a firing to come back, since its subscriber has reported a failure after all.
func (m *model) reopen(a *attempt) {
	m.logf("%s fails late", a.id)
	a.declared.mayStore++
	m.delivered[a.id] = success{commit: m.delivered[a.id].commit, reopened: true}
}

// blame allows a firing to use up an attempt.
func (m *model) blame(a *attempt) { m.blamed[a.id]++ }

// checkFailures requires a cause for each attempt that a job's firing uses: a receiver has failed, or its time has run out.
func (m *model) checkFailures(j *job, to *record.State, commit uint64) {
	if to.Failures <= j.Failures {
		return
	}
	id := j.firingID()
	if m.blamed[id] == 0 {
		failf("attempt: commit %d counts one against %v, which nothing had failed: %s", commit, j, to.LastError)
	}
	m.blamed[id]--
	if to.Is(record.FlagDead) && !j.recurs && strings.HasSuffix(to.LastError, "while it had the firing") {
		m.checkNotPoisoned(j)
	}
}

// poisoned comes just before a handler kills its worker.
func (m *model) poisoned(w *worker, poison *handout) {
	for _, h := range w.running {
		h.poison = poison
	}
}

// checkNotPoisoned is for a firing that dies with its worker. If another job has killed that, the
// leader must have given the firing a second chance, and have kept it away from that job then.
func (m *model) checkNotPoisoned(j *job) {
	o := m.leader.observer
	losses := o.losses[j.firingID()]
	if len(losses) == 0 {
		return
	}
	last := losses[len(losses)-1]
	if last.poison == nil || last.poison == last || last.poison.term != o.term || last.term != o.term || len(last.handouts) > 1 {
		return
	}
	metBefore := slices.ContainsFunc(losses[:len(losses)-1], func(h *handout) bool {
		return h.poison != nil && h.poison.id == last.poison.id && h.poison.term == o.term
	})
	if len(losses) == 1 || metBefore {
		failf("poison: %v has died because %s killed %s", j, last.poison.id, last.worker.name)
	}
}
