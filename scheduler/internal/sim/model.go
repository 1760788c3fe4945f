package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// declaration is what one add, update or submission says of a job. Its payload begins with its number.
type declaration struct {
	number    int
	id        string
	notBefore int64 // This is a one-shot job's due time, if the client knows it.
	poisonous bool  // Its handler kills the worker.

	submitted bool // It is acknowledged at once, so it may pass a request that is under way.
	sentAt    int  // This orders its latest request among all requests.
	mayStore  int  // This counts the requests and late failures that may still store it.
	stored    bool // It has been in the journal.
	removed   bool // A removal that came after it has been acknowledged.
}

func (d *declaration) String() string { return fmt.Sprintf("declaration %d of %s", d.number, d.id) }

// job is a job or a firing that stands alone, as the journal has it. A replacement changes it in place.
type job struct {
	record.State
	key, target, tags string
	declared          *declaration
	recurs, skips     bool

	createdIn, recordIn, changedIn uint64
	sent                           *attempt // This is the latest.
	sentDue                        int64    // This is the due time of the latest attempt.
	hasCalendar                    bool

	spec      payload.Spec
	accepted  int     // This orders it among all the jobs that the journal has taken.
	gridPoint int64   // Its schedule gave this due time when it was last declared.
	changes   changes // These are the commits that have changed or dropped it.
}

func (j *job) String() string {
	return fmt.Sprintf("%q (%v, firing %s, flags %#x)", j.key, j.declared, j.firingID(), j.Flags)
}

func (j *job) firingID() string {
	if j.Is(record.FlagAlone) {
		return j.key[1:]
	}
	firing := record.Identity{Serial: j.Serial, Generation: j.Generation, Run: j.Runs + 1, Due: j.Due}
	return firing.ID(tenant)
}

// model reads each commit as it lands into a plain map, with none of the index's code. It
// requires a cause for every change: a client asked for it, or a worker's answer allows it.
type model struct {
	*world
	jobs        map[string]*job
	term, floor uint64
	pastTerms   map[uint64]bool

	declarations []*declaration
	removals     []*removal         // These have not been acknowledged.
	delivered    map[string]success // The key is the firing's id.
	blamed       map[string]int     // So many more attempts may each firing use.

	rules
	timeOff        timeOff
	accepted       map[uint64]int // This numbers the serials in the order that the journal has taken them.
	leader         *term          // This wrote the last commit, unless its successor has yet to hear that it leads.
	resumesInDoubt map[uint64]int // This counts, by term, the requests to resume that have not been acknowledged.

	latestWall int64 // No leader has seen a later time.

	shifts     []*shift // These have not been acknowledged.
	begunShift *record.Shift
}

func newModel(w *world) *model {
	return &model{
		world: w, jobs: map[string]*job{}, floor: 1, accepted: map[uint64]int{}, pastTerms: map[uint64]bool{},
		resumesInDoubt: map[uint64]int{}, delivered: map[string]success{}, blamed: map[string]int{},
	}
}

// declare gives a declaration the payload by which the model will know it.
func (m *model) declare(id string) (*declaration, []byte) {
	d := &declaration{number: len(m.declarations), id: id}
	m.declarations = append(m.declarations, d)
	return d, append(strconv.AppendInt(nil, int64(d.number), 10), bytes.Repeat([]byte{' '}, m.rand.IntN(200))...)
}

func (m *model) declarationOf(data []byte) *declaration {
	n, err := strconv.Atoi(string(bytes.TrimRight(data, " ")))
	if err != nil || n >= len(m.declarations) {
		failf("no client sent the payload %q", data)
	}
	return m.declarations[n]
}

// where lists jobs by key, so that nothing depends on the order of the map.
func (m *model) where(match func(*job) bool) (jobs []*job) {
	var keys []string
	for key, j := range m.jobs {
		if match(j) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		jobs = append(jobs, m.jobs[key])
	}
	return jobs
}

func (m *model) applyCommit(seq uint64, body []byte) {
	p, err := record.ReadPreamble(seq, body)
	if m.pastTerms[p.Term] {
		failf("fence: commit %d is from a leader that had been replaced", seq)
	}
	if p.Term != m.term {
		m.pastTerms[m.term], m.term = true, p.Term
	}
	if err == nil {
		err = record.EachCommand(seq, body, record.PreambleSize, m.apply)
	}
	if err != nil {
		failf("%v", err)
	}
	if p.Floor != m.floor {
		m.floor = p.Floor
		m.report.Compactions++
		for _, j := range m.where(func(j *job) bool { return j.recordIn < p.Floor }) {
			failf("lost: the floor rose to %d, past %v in commit %d", p.Floor, j, j.recordIn)
		}
	}
}

func (m *model) apply(op record.Op, content []byte, at record.Location) error {
	r := record.NewReader(content)
	switch op {
	case record.OpPut, record.OpCreate, record.OpCopy:
		var rec record.Job
		if err := rec.Decode(content); err != nil {
			return err
		}
		if j := m.jobs[string(rec.Key)]; op == record.OpCreate && j != nil {
			failf("diverged: commit %d creates a job in place of %v", at.Commit, j)
		}
		if op != record.OpCopy {
			return m.put(&rec, at.Commit)
		}
		m.copy(&rec, at.Commit)
	case record.OpState:
		var s record.State
		j := m.jobs[string(r.Bytes())]
		if r.State(&s); j != nil && j.Serial == s.Serial {
			m.setState(j, &s, at.Commit)
		}
	case record.OpDrop:
		if j := m.jobs[string(r.Bytes())]; j != nil && j.Serial == r.Fixed() {
			m.drop(j, at.Commit)
		}
	case record.OpDropSpan:
		span := r.Span()
		for _, j := range m.where(func(j *job) bool { return covers(span, j) }) {
			m.drop(j, at.Commit)
		}
	case record.OpSettings:
		return m.applySettings(content, at.Commit)
	case record.OpCalendar:
		return m.applyCalendar(content, at.Commit)
	}
	return nil
}

// covers leaves aside the states that only a leader knows.
func covers(span record.Span, j *job) bool {
	if j.Is(record.FlagKept) && span.State != "" {
		return false
	}
	return span.Covers(j.Next(), j.target, j.tags) && j.Is(record.FlagDead) == (span.State == payload.StateDead) && (span.State != payload.StatePaused || j.Is(record.FlagPaused))
}

func (m *model) put(rec *record.Job, commit uint64) error {
	spec, err := rec.Declaration()
	if err != nil {
		return err
	}
	d, s := m.declarationOf(spec.Payload), &rec.State
	isNew := !d.stored
	switch {
	case s.Is(record.FlagAlone) && !s.Is(record.FlagRejected):
		if dying := m.jobs[s.JobID]; dying != nil && s.Is(record.FlagDead) && dying.firingID() == string(rec.Key[1:]) {
			m.checkFailures(dying, s, commit)
		}
	case d.mayStore == 0 || d.removed && !s.Is(record.FlagRejected):
		failf("returned: commit %d stores %v again", commit, d)
	case !d.stored && s.Due < d.notBefore:
		failf("early: %v is stored as due at %d, and not %d", d, s.Due, d.notBefore)
	default:
		d.mayStore, d.stored = d.mayStore-1, true
	}
	j := m.jobs[string(rec.Key)]
	if j == nil {
		j = &job{key: string(rec.Key), createdIn: commit}
		m.jobs[j.key] = j
	} else if !j.Is(record.FlagAlone) {
		m.noteReplacing(j, d)
	}
	if j.Serial != s.Serial {
		// One that comes back after a late failure keeps its place.
		if m.accepted[s.Serial] == 0 {
			m.accepted[s.Serial] = len(m.accepted) + 1
		}
		j.accepted = m.accepted[s.Serial]
	}
	j.spec, j.gridPoint = spec, cmp.Or(s.Unshifted, s.Resume, s.Due)
	j.changes.note(commit)
	j.State, j.declared, j.target, j.recordIn, j.changedIn = *s, d, spec.Target, commit, commit
	j.tags = strings.Join(spec.Tags, ",")
	j.recurs, j.skips = spec.Period > 0 || spec.Cron != "", spec.Misfire == payload.MisfireSkip
	j.hasCalendar = spec.Calendar != ""
	m.logf("commit %d stores %v to %s, key %q: %+v", commit, j, j.target, spec.Key, j.State)
	if isNew {
		m.checkFirstDue(j)
	}
	return nil
}

func (m *model) copy(rec *record.Job, commit uint64) {
	_, data := record.Message(rec.Body)
	j, d := m.jobs[string(rec.Key)], m.declarationOf(data)
	if j == nil || j.declared != d || j.State != rec.State {
		failf("returned: commit %d copies %v, where the journal has %v", commit, d, j)
	}
	j.recordIn = commit
}

func (m *model) setState(j *job, s *record.State, commit uint64) {
	switch {
	case s.Revised > j.Revised && s.Runs == j.Runs: // It has been shifted, and no shift can do so twice.
		m.checkShifted(j, s, commit)
	case s.Due == j.sentDue && s.Runs == j.Runs: // The shift came too late for a firing that had left.
	case s.Runs == j.Runs && s.Due == j.Due, s.Runs == j.Runs && s.Resume != 0:
	case s.Runs == j.Runs && j.followsCalendar(s):
	case s.Due < j.Due && s.Runs == j.Runs:
		if !j.recurs {
			failf("early: commit %d brings %v forward to %d", commit, j, s.Due)
		}
	case !m.mayMoveOn(j):
		failf("lost: commit %d moves %v past a firing that was not delivered, to %+v", commit, j, *s)
	}
	m.checkSchedule(j, s, commit)
	m.checkPauseEnd(j, s, commit)
	m.checkFailures(j, s, commit)
	j.State, j.changedIn = *s, commit
	j.changes.note(commit)
	m.logf("commit %d changes %v: %+v", commit, j, j.State)
}

func (m *model) drop(j *job, commit uint64) {
	asked := func(r *removal) bool {
		return r.term.number == m.term && (r.covers(j) || j.Is(record.FlagAlone) && !j.Is(record.FlagDead) && slices.Contains(r.recurring, j.JobID))
	}
	for _, r := range m.removals {
		if j.recurs && !j.Is(record.FlagAlone) && r.covers(j) {
			r.recurring = append(r.recurring, j.key)
		}
	}
	if !j.Is(record.FlagKept) && !m.mayMoveOn(j) && !slices.ContainsFunc(m.removals, asked) {
		failf("lost: commit %d drops %v, which was neither delivered nor removed", commit, j)
	}
	delete(m.jobs, j.key)
	j.changes.note(commit)
	m.logf("commit %d drops %v", commit, j)
}

// mayMoveOn reports whether a job's present firing was delivered, has a dead record, or may be skipped.
func (m *model) mayMoveOn(j *job) bool {
	id := j.firingID()
	if last, ok := m.delivered[id]; ok && (last.late || last.commit >= j.createdIn) {
		return true
	}
	return !j.Is(record.FlagAlone) && (j.skips || m.jobs[string(record.FiringKey(id))] != nil)
}

// mayBeUnderWay reports whether the leader may take a job's firing for one that a receiver has.
func (m *model) mayBeUnderWay(j *job) bool {
	last := m.leader.observer.latest[j.key]
	return m.leader.observer.isBusy(j) || last != nil && (last.id == j.firingID() || last.firing.IsOf(&j.State) && last.fate != done)
}

func (m *model) keys() []string { return slices.Sorted(maps.Keys(m.jobs)) }
