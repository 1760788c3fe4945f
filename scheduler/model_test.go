package scheduler

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/store/memory"
)

var (
	modelSeeds = flag.Uint64("seeds", 4, "how many seeds the seeded tests try")
	firstSeed  = flag.Uint64("seed", 1, "the first of them")
)

// modelJob is a job, or with alone set one firing that has died.
type modelJob struct {
	id, target, payload string
	due, period         int64
	order               int
	runs, left          int64 // left is negative for no end
	catchesUp           bool
	paused, alone, dead bool
	attempts, failures  int
	retryAt             int64
	firing              string // the id of its current firing, once seen
	flight              *flight
	declared            payload.Spec
}

func (j *modelJob) recurs() bool {
	return j.period != 0 && (j.declared.Repeat == nil || *j.declared.Repeat != 0)
}

type flight struct {
	*arrival
	job *modelJob
}

// model is what the scheduler should hold, in a plain map. Its clock stands still between steps.
type model struct {
	*rig
	rand     *rand.Rand
	clock    *atomic.Int64
	jobs     map[string]*modelJob
	flights  []*flight
	seen     map[string]bool // firing ids
	requests map[string]modelRequest
	standby  bool
	counter  int
	follower *Scheduler
}

type modelRequest struct {
	at int64
	id string
}

// Only the first target is never held and has no runner.
var modelTargets = []string{"free", "absent", "runner"}

func TestModel(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*modelSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			clock := new(atomic.Int64)
			withRig(t, func(r *rig) {
				r.script(leaveRunning)
				m := &model{
					rig: r, rand: rand.New(rand.NewPCG(seed, 0)), clock: clock, follower: r.instance(new(memory.Engine)),
					jobs: map[string]*modelJob{}, seen: map[string]bool{}, requests: map[string]modelRequest{},
				}
				m.run(400)
			}, compactEagerly, func(c *Config) {
				clock.Store(epoch.UnixMilli())
				c.Now = func() time.Time { return time.UnixMilli(clock.Load()) }
				c.KeepFired = []time.Duration{-1, 20 * sec, 0}[seed%3]
			})
		})
	}
}

func (m *model) run(steps int) {
	actions := []func(){
		m.addJob, m.addJob, m.addJob, m.addJob, m.tick, m.tick, m.tick, m.endFirings, m.endFirings, m.endFirings, m.endFirings,
		m.updateJob, m.pauseOrResume, m.removeSome, m.retryDead, m.changeSettings, m.bounce,
	}
	for step := range steps {
		pick(m, actions...)()
		m.settle()
		m.compare()
		if m.rand.IntN(4) == 0 {
			m.checkReplay(m.follower)
		} else {
			m.checkReplay()
		}
		if m.t.Failed() {
			m.t.Fatalf("at step %d", step)
		}
	}
	if m.audit().Index.Floor == 1 {
		m.t.Error("nothing was ever compacted")
	}
	m.remove(payload.All())
	Must(m.SetStandby(m.ctx, false, payload.Hold{}).Wait(m.ctx))
	m.remove(payload.Selection{All: true, State: payload.StateDead})
	for _, f := range m.flights {
		f.end(Delivered)
	}
	m.checkEmpty()
	m.checkIdle()
}

func pick[T any](m *model, choices ...T) T { return choices[m.rand.IntN(len(choices))] }

func (m *model) now() int64 { return m.clock.Load() }
func (m *model) tick()      { m.clock.Add(m.rand.Int64N(pick[int64](m, 50, 3000, 3000, 30_000))) }

func (m *model) next() int {
	m.counter++
	return m.counter
}

func (m *model) anyID() string {
	n := m.rand.IntN(24)
	return fmt.Sprint(strings.Repeat("long", n%3*20), n)
}

func (m *model) newPayload() string {
	return fmt.Sprint(m.next(), strings.Repeat(".", m.rand.IntN(200)))
}

// mayCrash now and then makes one of the next writes fail. It reports whether the very next is lost.
func (m *model) mayCrash() (lost bool, revive func()) {
	if m.rand.IntN(10) > 0 {
		return false, func() {}
	}
	n, lands := 1+m.rand.IntN(3), pick(m, true, false)
	m.journal.crashAt(n, lands)
	return n == 1 && !lands, func() {
		m.wait(50 * ms)
		m.crash()
	}
}

func (m *model) crash() {
	m.kill()
	m.take()
	for _, j := range m.jobs {
		j.flight = nil
	}
	m.flights = nil
	if pick(m, true, false) {
		m.Scheduler, m.follower = m.follower, m.Scheduler
		m.lead()
	} else {
		m.start()
	}
}

func (m *model) bounce() {
	if len(m.flights) > 0 {
		m.crash()
		return
	}
	Equal(m.t, "stop", m.stop(), nil)
	m.lead()
}

func (m *model) addJob() {
	j := &modelJob{id: m.anyID(), target: pick(m, modelTargets...), payload: m.newPayload(), order: m.next(), attempts: 3, catchesUp: true}
	spec := payload.Spec{ID: j.id, Target: j.target, Payload: []byte(j.payload), Misfire: payload.MisfireAll, RequestID: pick(m, "", "", fmt.Sprint(m.rand.IntN(20)))}
	switch m.rand.IntN(4) {
	case 0:
		j.period, j.left = 1+m.rand.Int64N(9000), m.rand.Int64N(6)-1
		j.due, spec.Period, spec.Repeat = m.now()+j.period, time.Duration(j.period)*ms, new(int(j.left))
	case 1:
		j.period, j.left = 10_000, -1
		j.due, spec.Cron = m.now()/j.period*j.period+j.period, "*/10 * * * * *"
	default:
		j.due = m.now()/500*500 + 500*m.rand.Int64N(pick[int64](m, 4, 40, 4000)) - 1000
		spec.At = time.UnixMilli(j.due)
	}
	if pick(m, true, false) {
		j.catchesUp, j.attempts, spec.Misfire = false, 1, ""
	} else if j.period == 0 {
		spec.Misfire = ""
	}
	spec.Attempts = j.attempts
	want, old := payload.StatusCreated, m.jobs[j.id]
	again := old != nil && old.recurs() && (pick(m, true, false) || spec.Cron != "" && old.declared.Cron != "" || spec.Period == old.declared.Period)
	if again {
		requestID := spec.RequestID
		spec = old.declared
		spec.Target, spec.Payload, spec.RequestID = j.target, []byte(j.payload), requestID
	}
	j.declared = spec
	if earlier, ok := m.requests[spec.RequestID]; ok && m.now() < earlier.at+index.DuplicateWindow {
		added := m.add(spec)
		Equal(m.t, "a repeated request", []string{string(added.Status), added.ID}, []string{"duplicate", earlier.id})
		return
	}
	lost, revive := m.mayCrash()
	defer revive()
	added, err := m.try(spec)
	if old != nil {
		want = payload.StatusReplaced
	}
	if err != nil || lost {
		Equal(m.t, "an add that met a crash", code(added, err), payload.CodeOutcomeUnknown)
	} else {
		Equal(m.t, "status", added.Status, want)
	}
	if lost {
		return
	}
	if old != nil {
		if j.flight, j.paused = old.flight, old.paused; j.due == old.due {
			j.order = old.order
		}
	}
	if again {
		if old.target != j.target {
			old.retryAt = 0
		}
		old.target, old.payload, j = j.target, j.payload, old
	}
	if m.jobs[j.id] = j; spec.RequestID != "" {
		m.requests[spec.RequestID] = modelRequest{m.now(), j.id}
	}
}

func (m *model) updateJob() {
	u := payload.Update{ID: m.anyID(), Set: payload.Spec{Payload: []byte(m.newPayload())}}
	j := m.jobs[u.ID]
	if j != nil && j.period == 0 && j.flight == nil && pick(m, true, false) {
		u.Set.Delay = time.Duration(1+m.rand.IntN(5000)) * ms
		due := m.now() + u.Set.Delay.Milliseconds()
		if due != j.due {
			j.order = m.next()
		}
		j.due, j.failures, j.retryAt, j.firing = due, 0, 0, ""
	}
	got := code(m.Update(m.ctx, u).Wait(m.ctx))
	if j == nil {
		Equal(m.t, "update", got, payload.CodeNotFound)
		return
	}
	Equal(m.t, "update", got, "")
	j.payload = string(u.Set.Payload)
}

// selection makes a random selection, and gives the keys that it should pick.
func (m *model) selection(state payload.State) (sel payload.Selection, keys []string) {
	from := m.now() + m.rand.Int64N(20_000) - 15_000
	to := from + m.rand.Int64N(10_000)
	between := payload.DueBetween(time.UnixMilli(from), time.UnixMilli(to))
	sel = pick(m, payload.ByID(m.anyID()), payload.ByID(m.anyID()), between, between, payload.All())
	if sel.State = state; sel.All || pick(m, true, false) {
		sel.Target = pick(m, modelTargets...)
	}
	for key, j := range m.jobs {
		if (sel.All || sel.ID == j.id || !sel.From.IsZero() && from <= j.due && j.due <= to) && cmp.Or(sel.Target, j.target) == j.target &&
			j.dead == (state == payload.StateDead) && (state != payload.StatePaused || j.paused) {
			keys = append(keys, key)
		}
	}
	return sel, keys
}

func (m *model) removeSome() {
	sel, keys := m.selection(pick(m, "", "", payload.StatePaused, payload.StateDead))
	want := payload.Removed{Removed: len(keys)}
	// A recurring job takes with it its firings that are being tried again.
	for key, j := range m.jobs {
		if job := m.jobs[j.id]; j.alone && !j.dead && job != nil && job.recurs() && sel.ID == "" && slices.Contains(keys, j.id) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if m.jobs[key].flight != nil {
			want.InFlight++
		}
		delete(m.jobs, key)
	}
	Equal(m.t, "remove", m.remove(sel), want)
}

func (m *model) pauseOrResume() {
	sel, keys := m.selection("")
	pause, changed := pick(m, true, false), 0
	for _, key := range keys {
		if j := m.jobs[key]; j.paused != pause {
			j.paused, changed = pause, changed+1
		}
	}
	Equal(m.t, "pause", m.setPaused(sel, pause), changed)
}

func (m *model) retryDead() {
	sel, keys := m.selection(payload.StateDead)
	for _, key := range keys {
		m.jobs[key].dead, m.jobs[key].failures = false, 0
	}
	Equal(m.t, "retry", Must(m.Retry(m.ctx, sel).Wait(m.ctx)).Changed, len(keys))
}

func (m *model) changeSettings() {
	m.standby = m.rand.IntN(5) == 0
	Must(m.SetStandby(m.ctx, m.standby, payload.Hold{}).Wait(m.ctx))
	Must(m.Register(m.ctx, payload.Registration{Runner: payload.Runner{Target: "runner", MaxInFlight: 1 + m.rand.IntN(3)}}).Wait(m.ctx))
}

func (m *model) endFirings() {
	for n := 1 + m.rand.IntN(6); n > 0 && len(m.flights) > 0; n-- {
		i := m.rand.IntN(len(m.flights))
		f, verdict := m.flights[i], pick(m, Delivered, Delivered, Delivered, Failed, Failed, Dead, Unsent, NoSubscriber)
		m.flights = slices.Delete(m.flights, i, i+1)
		if verdict == NoSubscriber && f.Target != "absent" {
			verdict = Unsent
		}
		key := cmp.Or(f.OwnID, f.JobID)
		j := m.jobs[key]
		if j != nil && j.flight == f {
			j.flight = nil
		}
		if j != f.job || verdict == Unsent || verdict == NoSubscriber {
			f.end(verdict)
			continue
		}
		lost, revive := m.mayCrashAlone(n)
		if f.end(verdict); !lost {
			m.applyVerdict(key, f, verdict)
		}
		revive()
	}
}

// mayCrashAlone is mayCrash for the last of some firings, once the others are recorded.
func (m *model) mayCrashAlone(left int) (lost bool, revive func()) {
	if left > 1 {
		return false, func() {}
	}
	m.wait(300 * ms)
	return m.mayCrash()
}

func (m *model) applyVerdict(key string, f *flight, verdict Verdict) {
	j := f.job
	if verdict != Delivered {
		j.failures++
		if j.retryAt = m.now() + 1000<<(j.failures-1); verdict == Failed && j.failures < j.attempts {
			return
		}
		dead := *j
		dead.alone, dead.dead, dead.paused, dead.retryAt, dead.left = true, true, false, 0, 0
		if m.jobs[j.firing] = &dead; j.alone {
			return
		}
		dead.order = m.next()
	}
	if j.left == 0 {
		delete(m.jobs, key)
		return
	}
	for j.due += j.period; !j.catchesUp && j.due <= f.Sent; {
		j.due += j.period
	}
	j.runs, j.left, j.failures, j.retryAt, j.firing = j.runs+1, j.left-1, 0, 0, ""
}

func (m *model) mayFire(j *modelJob) bool {
	return !m.standby && !j.paused && !j.dead && j.flight == nil && max(j.due, j.retryAt) <= m.now()
}

// settle lets the scheduler come to rest, and checks all that it has sent and left unsent.
func (m *model) settle() {
	m.wait(1100 * ms)
	for _, a := range m.take() {
		j := m.jobs[cmp.Or(a.OwnID, a.JobID)]
		if j == nil || !m.mayFire(j) {
			m.t.Fatalf("%s was sent at %d, and the model has %+v", a.ID(), m.now(), j)
		}
		Equal(m.t, "the firing", fmt.Sprint(a.Target, a.payload, a.Due, a.Run, a.Attempt), fmt.Sprint(j.target, j.payload, j.due, j.runs+1, j.failures+1))
		if j.firing == "" && !m.seen[a.ID()] {
			j.firing, m.seen[a.ID()] = a.ID(), true
		}
		Equal(m.t, "the firing's id", a.ID(), j.firing)
		j.flight = &flight{arrival: a, job: j}
		m.flights = append(m.flights, j.flight)
	}
	for _, j := range m.jobs {
		waitsItsTurn := j.target != "free" && slices.ContainsFunc(m.flights, func(f *flight) bool { return f.Target == j.target })
		if m.mayFire(j) && !waitsItsTurn {
			m.t.Fatalf("%+v has not been sent by %d", j, m.now())
		}
	}
}

// compare checks the listings, whose order is also the order of sending.
func (m *model) compare() {
	// Firings that die together may wait for the disk in any order, so those that stand alone are compared apart.
	var got, want, gotAlone, wantAlone []string
	note := func(jobs, firings *[]string, alone bool, line string) {
		if alone {
			jobs = firings
		}
		*jobs = append(*jobs, line)
	}
	for _, job := range append(m.list(""), m.list(payload.StateDead)...) {
		note(&got, &gotAlone, job.Firing != "", fmt.Sprintln(job.ID, job.Target, job.Next.UnixMilli(), job.Runs, job.Failures, job.State == payload.StatePaused, job.State == payload.StateDead))
	}
	for _, j := range slices.SortedFunc(maps.Values(m.jobs), func(a, b *modelJob) int { return cmp.Or(cmp.Compare(a.due, b.due), a.order-b.order) }) {
		note(&want, &wantAlone, j.alone, fmt.Sprintln(j.id, j.target, j.due, j.runs, j.failures, j.paused, j.dead))
	}
	slices.Sort(gotAlone)
	slices.Sort(wantAlone)
	got, want = append(got, gotAlone...), append(want, wantAlone...)
	if !slices.Equal(got, want) {
		m.t.Fatalf("the scheduler lists\n%s\nand the model\n%s", got, want)
	}
}
