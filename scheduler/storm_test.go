package scheduler

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// storm is the model test's opposite: nothing is left to settle. Requests,
// firings and compaction overlap on a slow journal, so it checks only invariants.
type storm struct {
	*rig
	mu        sync.Mutex
	rand      *rand.Rand
	underWay  map[string]bool   // by the job's payload, which names its incarnation
	removed   map[string]bool   // the same
	delivered map[string]string // firing ids, with their payloads
	owed      map[string]bool   // one-shot jobs that nothing disturbs
}

func (s *storm) intN(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rand.IntN(n)
}

func (s *storm) upTo(d time.Duration) time.Duration { return time.Duration(1+s.intN(int(d/ms))) * ms }

func TestStorm(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*modelSeeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			withRig(t, func(r *rig) {
				s := &storm{
					rig: r, rand: rand.New(rand.NewPCG(seed, 1)),
					underWay: map[string]bool{}, removed: map[string]bool{}, delivered: map[string]string{}, owed: map[string]bool{},
				}
				r.journal.with(func() { r.journal.latency = s.upTo(20 * ms) })
				r.script(func(a *arrival) { go s.receive(a) })
				Must(r.Register(r.ctx, payload.Registration{Runner: payload.Runner{Target: "wild.1", MaxInFlight: 2, Rate: 50}}).Wait(r.ctx))
				var clients sync.WaitGroup
				for client := range 4 {
					clients.Go(func() { s.client(client) })
				}
				clients.Wait()
				s.calm()
			}, compactEagerly, func(c *Config) { c.KeepFired = []time.Duration{-1, 0}[seed%2] })
		})
	}
}

func (s *storm) receive(a *arrival) {
	time.Sleep(s.upTo(5 * ms))
	verdict := []Verdict{Delivered, Delivered, Delivered, Failed, Dead, Unsent, NoSubscriber}[s.intN(7)]
	if a.Target == "quiet" && verdict == Dead {
		verdict = Delivered
	}
	s.mu.Lock()
	begun, ownFiring := a.Begin(), a.OwnID == ""
	if begun && ownFiring {
		_, again := s.delivered[a.ID()]
		if early := a.Attempt == 1 && a.Sent < a.Due; early || again || s.underWay[a.payload] || s.removed[a.payload] {
			s.t.Errorf("%s: early %v, again %v, overlapping %v, removed %v", a.payload, early, again, s.underWay[a.payload], s.removed[a.payload])
		}
		s.underWay[a.payload] = true
	}
	s.mu.Unlock()
	if !begun {
		a.end(Unsent)
		return
	}
	time.Sleep(s.upTo(40 * ms))
	s.mu.Lock()
	if ownFiring {
		delete(s.underWay, a.payload)
	}
	if verdict == Delivered {
		s.delivered[a.ID()] = a.payload
	}
	s.mu.Unlock()
	a.end(verdict)
}

func (s *storm) wildSpec() payload.Spec {
	spec := []payload.Spec{
		{Delay: s.upTo(sec)}, {Immediate: true}, {Period: s.upTo(sec)}, {Period: s.upTo(sec), Spacing: payload.SpacingDelay},
		{Cron: "* * * * * *"}, {Cron: "*/2 * * * * *", Period: s.upTo(sec), Repeat: new(2)},
	}[s.intN(6)]
	spec.Target, spec.Misfire = fmt.Sprint("wild.", s.intN(3)), []payload.Misfire{payload.MisfireOnce, payload.MisfireAll, payload.MisfireSkip}[s.intN(3)]
	if spec.Misfire == payload.MisfireSkip {
		spec.Grace = s.upTo(sec / 4)
	} else if spec.Period == 0 && spec.Cron == "" {
		spec.Misfire = ""
	}
	spec.Backoff, spec.Jitter = s.upTo(sec/4), time.Duration(s.intN(2))*s.upTo(sec/4)
	return spec
}

// client has ids of its own, but its selections reach every wild job.
func (s *storm) client(client int) {
	latest := map[string]string{}
	for n := range 250 {
		time.Sleep(s.upTo(60 * ms))
		id, token := fmt.Sprint(client, "/", s.intN(8)), fmt.Sprint(client, "/", n, strings.Repeat(".", s.intN(300)))
		some := payload.Selection{All: true, Target: fmt.Sprint("wild.", s.intN(3)), State: []payload.State{"", "", "held", "pending", "retrying", "paused"}[s.intN(6)]}
		var refusal payload.Code
		switch s.intN(14) {
		case 0, 1:
			s.add(payload.Spec{ID: "quiet" + token[:min(len(token), 50)], Target: "quiet", Delay: s.upTo(2 * sec), Backoff: ms, Attempts: 1000, Payload: []byte(token)})
			s.mu.Lock()
			s.owed[token] = true
			s.mu.Unlock()
		case 2:
			s.remove(payload.ByID(id))
			s.mu.Lock()
			s.removed[latest[id]] = true
			s.mu.Unlock()
		case 3:
			refusal = code(s.Update(s.ctx, payload.Update{ID: id, Set: []payload.Spec{{Target: some.Target}, {Delay: s.upTo(sec)}}[s.intN(2)]}).Wait(s.ctx))
		case 4:
			refusal = code(s.Run(s.ctx, payload.Ref{ID: id}).Wait(s.ctx))
		case 5:
			s.setPaused(some, s.intN(3) == 0)
		case 6:
			Must(s.Retry(s.ctx, payload.ByID(id)).Wait(s.ctx))
		case 7:
			s.remove(some)
		case 8:
			Must(s.SetStandby(s.ctx, s.intN(6) == 0).Wait(s.ctx))
			s.skew.Add(int64([]time.Duration{0, 0, 0, 3 * sec, -sec, -15 * sec}[s.intN(6)]))
		case 9:
			refusal = code(s.Get(s.ctx, payload.Ref{ID: id}))
		default:
			spec := s.wildSpec()
			spec.ID, spec.Payload, latest[id] = id, []byte(token), token
			s.add(spec)
		}
		if refusal != "" && refusal != payload.CodeNotFound && refusal != "invalid_state" {
			s.t.Errorf("a request for %s got %s", id, refusal)
		}
	}
}

func (s *storm) calm() {
	Must(s.SetStandby(s.ctx, true).Wait(s.ctx))
	s.checkIdle()
	s.checkReplay()
	s.remove(payload.Selection{All: true, Target: "wild.*"})
	s.remove(payload.Selection{All: true, State: payload.StateDead})
	Must(s.SetStandby(s.ctx, false).Wait(s.ctx))
	s.jump(time.Hour)
	s.wait(2 * time.Minute)
	Equal(s.t, "jobs left beside kept firings", s.remove(payload.All()).Removed, 0)
	s.checkEmpty()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, token := range s.delivered {
		delete(s.owed, token)
	}
	Equal(s.t, "jobs that were lost", s.owed, nil)
}
