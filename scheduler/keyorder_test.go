package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// addToKey adds jobs that are due at once under the key "k".
func (r *rig) addToKey(ids ...string) {
	for _, id := range ids {
		r.add(payload.Spec{ID: id, Key: "k", Immediate: true})
	}
}

// firstOfKey leaves "booked" with a worker, and "moved" and "cancelled" waiting behind it.
func (r *rig) firstOfKey(spec payload.Spec) *arrival {
	r.worker("work", 4)
	spec.ID, spec.Key = "booked", "k"
	a := r.underWay(spec)
	r.addToKey("moved", "cancelled")
	return a
}

func TestNothingPassesAnEarlierFiringOfItsKey(t *testing.T) {
	for name, c := range map[string]struct {
		trouble func(*rig, *arrival)
		want    string
	}{
		"it fails once": {func(_ *rig, a *arrival) { a.end(Failed) }, "booked#2 moved#1 cancelled#1"},
		"it fails, and then the leader": {func(r *rig, a *arrival) {
			a.end(Failed)
			r.wait(2 * sec)
			r.failOver()
		}, "booked#2 moved#1 cancelled#1"},
		"it fails with no leader": {func(r *rig, a *arrival) {
			r.kill()
			a.end(Failed)
			r.startForWorkers()
		}, "booked#2 moved#1 cancelled#1"},
		"it fails, and is changed": {func(r *rig, a *arrival) {
			a.end(Failed)
			r.wait(sec)
			Must(r.Update(r.ctx, payload.Update{ID: "booked", Set: payload.Spec{Payload: []byte("new")}}).Wait(r.ctx))
		}, "booked#2 moved#1 cancelled#1"},
		"its worker is killed": {func(r *rig, a *arrival) {
			r.worker("work", 4)
			a.worker.disconnect()
		}, "booked#2 moved#1 cancelled#1"},
		"it is returned":  {func(_ *rig, a *arrival) { a.end(Unsent) }, "booked#1 moved#1 cancelled#1"},
		"it is throttled": {func(_ *rig, a *arrival) { a.endWithWait(Throttled, 5*sec) }, "booked#1 moved#1 cancelled#1"},
		"it dies":         {func(_ *rig, a *arrival) { a.end(Dead) }, "moved#1 cancelled#1"},
		"it fails, and is removed": {func(r *rig, a *arrival) {
			a.end(Failed)
			r.wait(sec)
			r.remove(payload.ByID("booked"))
		}, "moved#1 cancelled#1"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				c.trouble(r, r.firstOfKey(payload.Spec{Backoff: 10 * sec}))
				r.wait(20 * sec)
				Equal(t, "sent", runs(r.take()), c.want)
				r.remove(payload.Selection{All: true, State: payload.StateDead})
				r.checkEmpty()
			})
		})
	}
}

func TestRetryHoldsUpOnlyItsOwnKey(t *testing.T) {
	withRig(t, func(r *rig) {
		r.firstOfKey(payload.Spec{Backoff: day}).end(Failed)
		r.add(payload.Spec{ID: "other", Key: "other", Immediate: true})
		r.add(dueNow("plain"))
		r.add(payload.Spec{ID: "earlier", Key: "k", At: epoch.Add(-sec)})
		r.checkIdle()
		Equal(t, "sent", runs(r.take()), "other#1 plain#1 earlier#1")
		reason, _ := r.why("moved")
		Equal(t, "why, and idle", []any{reason, r.WaitIdle(r.ctx)}, []any{payload.ReasonKey, nil})
	})
}

func TestFiringsThatHoldUpNobody(t *testing.T) {
	// Each leaves "booked" waiting for an hour or more.
	for name, putOff := range map[string]func(*rig){
		"paused": func(r *rig) {
			r.underWay(payload.Spec{ID: "booked", Key: "k", Backoff: day}).end(Failed)
			r.wait(sec)
			r.setPaused(payload.ByID("booked"), true)
		},
		"snoozed": func(r *rig) { r.underWay(payload.Spec{ID: "booked", Key: "k"}).endWithWait(Snoozed, day) },
		"snoozed after a failure": func(r *rig) {
			r.underWay(payload.Spec{ID: "booked", Key: "k"}).end(Failed)
			r.script(func(a *arrival) { a.endWithWait(Snoozed, day) })
		},
		"waiting out quiet hours": func(r *rig) {
			Must(r.SetCalendar(r.ctx, payload.Calendar{Name: "off", Windows: []string{"00:01-08:00"}}).Wait(r.ctx))
			r.underWay(payload.Spec{ID: "booked", Key: "k", Calendar: "off", Backoff: 2 * time.Minute}).end(Failed)
		},
		"replayed": func(r *rig) {
			r.underWay(payload.Spec{ID: "booked", Key: "k", Backoff: day}).end(Delivered)
			r.wait(sec)
			r.script(answer(Failed))
			Must(r.Replay(r.ctx, payload.ReplayQuery{From: after(0), To: after(sec)}))
		},
		"retried from the dead": func(r *rig) {
			r.underWay(payload.Spec{ID: "booked", Key: "k", Backoff: day}).end(Dead)
			r.wait(sec)
			r.script(answer(Failed))
			Must(r.Retry(r.ctx, payload.ByID("booked")).Wait(r.ctx))
		},
	} {
		for how, then := range map[string]func(*rig){
			"at once":          func(*rig) {},
			"after a failover": (*rig).failOver,
			"after an import": func(r *rig) {
				jobs := r.exportAll()
				r.remove(payload.All())
				Must(r.Import(r.ctx, payload.Import{Jobs: jobs}).Wait(r.ctx))
			},
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				withRig(t, func(r *rig) {
					r.worker("work", 4)
					putOff(r)
					r.wait(5 * sec)
					then(r)
					r.take()
					r.script(answer(Delivered))
					r.addToKey("moved", "cancelled")
					r.wait(sec)
					Equal(t, "sent", runs(r.take()), "moved#1 cancelled#1")
					Equal(t, "still waiting", r.stats().Jobs, 1)
				})
			})
		}
	}
}

func TestFiringHasItsTurnAgainOnceItsSnoozeEnds(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 1)
		booked := r.underWay(payload.Spec{ID: "booked", Key: "k"})
		r.add(dueNow("other"))
		r.script(leaveRunning)
		booked.endWithWait(Snoozed, 5*sec)
		other := r.takeOne()
		r.addToKey("moved")
		r.wait(10 * sec)
		r.setPaused(payload.ByID("booked"), true)
		// The place comes free while the firing waits, outside its lane, for its resumption to be written.
		r.script(answer(Delivered))
		r.journal.with(func() { r.journal.latency = sec })
		r.Resume(r.ctx, payload.ByID("booked"))
		r.wait(500 * ms)
		other.end(Delivered)
		r.wait(10 * sec)
		Equal(t, "sent", runs(r.take()), "booked#1 moved#1")
	})
}

func TestJitterKeepsAKeysOrder(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 4)
		var want []string
		for i := range 20 {
			want = append(want, fmt.Sprint(i))
			r.add(payload.Spec{ID: want[i], Key: "k", Delay: time.Duration(1+i/2) * sec, Jitter: 30 * sec})
		}
		r.wait(5 * sec)
		r.failOver()
		r.wait(40 * sec)
		sent := r.take()
		Equal(t, "order", jobIDs(sent), want)
		for _, a := range sent {
			r.checkSentBetween(a, time.UnixMilli(a.Next).Sub(epoch), 41*sec)
		}
	})
}

func TestLaterFiringsPassARetryWithoutStrictOrder(t *testing.T) {
	for name, setUp := range map[string]func(*rig){
		"turned off":    func(r *rig) { r.setRunner(payload.Runner{Target: "work", StrictOrder: payload.Off}) },
		"two for a key": func(r *rig) { r.setRunner(payload.Runner{Target: "work", MaxPerKey: 2}) },
		"stored before it existed": func(r *rig) {
			r.storeRunner(payload.Runner{Target: "work", Ack: payload.Duration(payload.DefaultAck), MaxInFlight: payload.DefaultMaxInFlight})
			r.setRunner(payload.Runner{Target: "work"}) // A worker does this as it starts.
			Equal(r.t, "strict order", r.onlyRunner().StrictOrder, payload.Off)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				setUp(r)
				r.restart()
				r.firstOfKey(payload.Spec{Backoff: 10 * sec}).end(Failed)
				r.wait(20 * sec)
				Equal(t, "sent", runs(r.take()), "moved#1 cancelled#1 booked#2")
			})
		})
	}
}

// storeRunner puts a runner into the journal as it is, with no defaults filled in.
func (r *rig) storeRunner(runner payload.Runner) {
	Check(r.stop())
	last := r.journal.commits[len(r.journal.commits)-1]
	commit := record.Writer(slices.Clone(last[:record.PreambleSize])).Settings(record.Settings{Runners: []payload.Runner{runner}})
	Check(r.journal.Append(r.ctx, r.lastCommit()+1, commit))
	r.start()
}

func TestTurningStrictOrderOffFreesAKey(t *testing.T) {
	withRig(t, func(r *rig) {
		r.firstOfKey(payload.Spec{Backoff: day}).end(Failed)
		r.wait(sec)
		Equal(t, "by default", []any{r.onlyRunner().StrictOrder, runs(r.take())}, []any{payload.On, ""})
		r.setRunner(payload.Runner{Target: "work", StrictOrder: payload.Off})
		r.wait(sec)
		Equal(t, "sent", runs(r.take()), "moved#1 cancelled#1")
	})
}

// A firing may be repeated after a crash, but not once the next of its key has begun.
func TestKeysNeverGoBackAfterACrash(t *testing.T) {
	const keys = 10
	for crashAt := 1; crashAt <= 5; crashAt++ {
		withRig(t, func(r *rig) {
			r.worker("work", keys)
			r.script(answerAfter(150*ms, Delivered))
			for _, letter := range "ABCDE" {
				for key := range keys {
					r.add(payload.Spec{ID: fmt.Sprint(string(letter), key), Key: fmt.Sprint(key), Delay: sec + time.Duration(key%2)*70*ms})
				}
			}
			r.wait(sec)
			r.journal.with(func() { r.journal.latency = 40 * ms })
			r.journal.crashAt(crashAt, false)
			<-r.ended
			r.journal.crashAt(0, false)
			r.startForWorkers()
			r.wait(10 * sec)
			letters := map[string][]string{}
			for _, a := range r.take() {
				letters[a.Profile.Key] = append(letters[a.Profile.Key], a.JobID[:1])
			}
			Equal(t, "keys", len(letters), keys)
			for key, got := range letters {
				Equal(t, "the order of key "+key, strings.Join(slices.Compact(got), ""), "ABCDE")
			}
		})
	}
}

func TestKeyHasThePriorityOfItsHighestFiring(t *testing.T) {
	withRig(t, func(r *rig) {
		r.setRunner(payload.Runner{Target: "work", Rate: 10})
		r.worker("work", 4)
		for i := range 150 {
			r.add(payload.Spec{ID: fmt.Sprint("low", i), Key: fmt.Sprint("p", i), Priority: -9, Immediate: true})
		}
		r.take()
		r.add(payload.Spec{ID: "urgent", Key: "p149", Priority: 9, Immediate: true})
		r.wait(350 * ms)
		Equal(t, "sent", jobIDs(r.take()), []string{"low149", "urgent", "low1"})
	})
}

func TestWhyNamesHigherPriorities(t *testing.T) {
	withRig(t, func(r *rig) {
		r.worker("work", 1)
		r.underWay(payload.Spec{})
		r.add(payload.Spec{ID: "low", Immediate: true})
		r.add(payload.Spec{ID: "low in a key", Key: "k", Immediate: true})
		r.add(payload.Spec{ID: "high", Priority: 5, Immediate: true})
		r.wait(ms)
		for id, words := range map[string]string{"low": "a higher priority", "low in a key": "a higher priority", "high": "a free place with its workers"} {
			if why := Must(r.Why(r.ctx, payload.Ref{ID: id})); !strings.Contains(why.Summary, words) {
				t.Errorf("%s: %s", id, why.Summary)
			}
		}
	})
}

func TestImportKeepsASnoozeApartFromABackoff(t *testing.T) {
	withRig(t, func(r *rig) {
		r.underWay(payload.Spec{}).end(Failed)
		r.script(func(a *arrival) { a.endWithWait(Snoozed, day) })
		r.wait(5 * sec)
		jobs := r.exportAll()
		r.remove(payload.All())
		Must(r.Import(r.ctx, payload.Import{Jobs: jobs}).Wait(r.ctx))
		reason, _ := r.why("job")
		Equal(t, "why", reason, payload.ReasonSnoozed)
	})
}
