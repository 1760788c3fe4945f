package scheduler

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

func TestMessageArrivesUnchanged(t *testing.T) {
	allBytes := make([]byte, 256)
	for i := range allBytes {
		allBytes[i] = byte(i)
	}
	for _, body := range [][]byte{nil, allBytes, make([]byte, 1<<20-8<<10)} {
		withRig(t, func(r *rig) {
			id := strings.Repeat("é", 128)
			r.add(payload.Spec{ID: id, Delay: time.Hour, Payload: body, Headers: payload.Header{"x-Tag": {"a", "b"}}})
			r.restart()
			r.script(answer(Dead))
			r.jump(time.Hour)
			a := r.takeOne()
			Equal(t, "payload", a.payload, string(body))
			Equal(t, "header", a.header, payload.Header{
				"x-Tag": {"a", "b"}, payload.HeaderMsgID: {a.ID()}, payload.HeaderFiredJob: {id},
				payload.HeaderFiredDue: {"2000-01-01T01:00:00.000Z"}, payload.HeaderFiredRun: {"1"},
			})
			Equal(t, "the dead firing's payload", string(Must(r.Get(r.ctx, payload.Ref{Firing: a.ID()})).Payload), string(body))
		}, compactEagerly)
	}
}

func TestConcurrentDeclarations(t *testing.T) {
	for policy, others := range map[payload.IfExists]string{"": "unchanged", payload.IfExistsKeep: "unchanged", payload.IfExistsFail: "exists"} {
		withRig(t, func(r *rig) {
			r.journal.with(func() { r.journal.latency = 5 * ms })
			answers := make([]string, 5)
			var wg sync.WaitGroup
			for i := range answers {
				wg.Go(func() {
					added, err := r.try(payload.Spec{Period: 10 * sec, IfExists: policy})
					if answers[i] = string(added.Status); err != nil {
						answers[i] = string(code(added, err))
					}
				})
			}
			wg.Wait()
			slices.Sort(answers)
			Equal(t, "answers", answers, []string{"created", others, others, others, others})
			r.wait(11 * sec)
			r.takeOne()
		})
	}
}

func TestDeclaringAgainKeepsThePlace(t *testing.T) {
	withRig(t, func(r *rig) {
		for range 8 {
			r.add(payload.Spec{Period: 10 * sec})
			r.wait(4 * sec)
			r.restart()
		}
		Equal(t, "sent at", sentAt(r.take()), seconds(10, 20, 30))

		Must(r.Pause(r.ctx, payload.ByID("job")).Wait(r.ctx))
		for _, same := range []payload.Spec{
			{Period: 10 * sec, Repeat: new(-5), Misfire: payload.MisfireOnce, Attempts: payload.DefaultAttempts, Zone: "utc"},
			{Period: 10 * sec, Headers: payload.Header{"Traceparent": {"00-ab-cd-01"}}},
		} {
			Equal(t, "status", r.add(same).Status, payload.StatusUnchanged)
		}
		Equal(t, "state", r.get("job").State, payload.StatePaused)
		for _, other := range []payload.Spec{
			{Period: 10 * sec, Payload: []byte("x")}, {Period: 10 * sec, Headers: payload.Header{"A": {"b"}}}, {Period: 10 * sec, Target: "other"},
			{Period: 10 * sec, Delay: sec}, {Period: 10 * sec, Jitter: sec}, {Period: 11 * sec},
		} {
			r.add(payload.Spec{Period: 10 * sec})
			Equal(t, "status", r.add(other).Status, payload.StatusReplaced)
		}
	})
}

func TestDeclaringAgainNearTheEnd(t *testing.T) {
	withRig(t, func(r *rig) {
		spec := payload.Spec{Period: 10 * sec, Until: epoch.Add(25 * sec)}
		first := spec
		first.RequestID = "r1"
		r.add(first)
		r.wait(16 * sec) // a new job would first be due after its end
		Equal(t, "again", r.add(spec), payload.Added{ID: "job", Status: payload.StatusUnchanged, Next: after(20 * sec)})
		Equal(t, "the same request", r.add(first).Status, payload.StatusDuplicate)
		other := spec
		other.Payload = []byte("x")
		Equal(t, "another payload", r.add(other).Next, after(20*sec))
		other.Period = 11 * sec
		Equal(t, "another period", code(r.try(other)), "invalid_until")
		other.IfExists = payload.IfExistsKeep
		Equal(t, "keep", r.add(other).Status, payload.StatusUnchanged)
		r.wait(time.Minute)
		Equal(t, "sent at", sentAt(r.take()), seconds(10, 20))
		Equal(t, "after the end", code(r.try(spec)), "invalid_until")
	})
}

func TestOneShotJobIsReplacedUnlessKept(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{Delay: 10 * sec})
		r.wait(4 * sec)
		Equal(t, "again", r.add(payload.Spec{Delay: 10 * sec}), payload.Added{ID: "job", Status: payload.StatusReplaced, Next: after(14 * sec)})
		Equal(t, "keep", r.add(payload.Spec{Delay: sec, IfExists: payload.IfExistsKeep}), payload.Added{ID: "job", Status: payload.StatusUnchanged, Next: after(14 * sec)})
		r.wait(time.Minute)
		Equal(t, "sent at", sentAt(r.take()), seconds(14))
	})
}

func TestDuplicateOutlivesJobRestartAndCompaction(t *testing.T) {
	withRig(t, func(r *rig) {
		spec := payload.Spec{Target: "work", Immediate: true, RequestID: "r1", IfExists: payload.IfExistsFail}
		first, commit := Must(r.Add(r.ctx, spec)), r.lastCommit()
		r.churn(100)
		if kept, _, _ := r.journal.Bounds(r.ctx); kept <= commit {
			t.Fatal("the request's commit is still there")
		}
		r.restart()
		Equal(t, "the same request", Must(r.Add(r.ctx, spec)), payload.Added{ID: first.ID, Status: payload.StatusDuplicate, FirstStatus: payload.StatusCreated})
		r.jump(payload.DuplicateWindow)
		Equal(t, "after the window", Must(r.Add(r.ctx, spec)).Status, payload.StatusCreated)
	}, compactEagerly, keepNoHistory)
}

func TestBatchIsAllOrNone(t *testing.T) {
	withRig(t, func(r *rig) {
		r.add(payload.Spec{ID: "taken", Delay: day})
		job := func(id string) payload.Spec {
			return payload.Spec{ID: id, Target: "work", Delay: day, IfExists: payload.IfExistsFail}
		}
		large := func(id string) payload.Spec {
			return payload.Spec{ID: id, Target: "work", Delay: day, Payload: make([]byte, 600<<10)}
		}
		for want, specs := range map[payload.Code][]payload.Spec{
			payload.CodeExists: {job("a"), job("taken")}, "invalid_id": {job("a"), job("a")}, "invalid_target": {job("a"), {Delay: sec}},
			payload.CodeFull: {job("a"), job("b"), job("c")}, payload.CodeTooLarge: {large("a"), large("b")}, payload.CodeInvalidRequest: {},
		} {
			Equal(t, "refusal", code(r.Batch(r.ctx, specs, "").Wait(r.ctx)), want)
			Equal(t, "jobs", r.stats().Jobs, 1)
		}
		before := r.lastCommit()
		first := Must(r.Batch(r.ctx, []payload.Spec{job(""), job("")}, "b1").Wait(r.ctx)).Jobs
		Equal(t, "commits", r.lastCommit(), before+1)
		for i, added := range Must(r.Batch(r.ctx, []payload.Spec{job(""), job("")}, "b1").Wait(r.ctx)).Jobs {
			Equal(t, "sent again", added, payload.Added{ID: first[i].ID, Status: payload.StatusDuplicate, Next: first[i].Next, FirstStatus: payload.StatusCreated})
		}
	}, func(c *Config) { c.MaxJobs = 3 })
}

func TestAddEachJudgesEachAlone(t *testing.T) {
	withRig(t, func(r *rig) {
		draft := func(id string) Draft {
			return Must(r.Prepare(&payload.Spec{ID: id, Target: "work", Delay: day, IfExists: payload.IfExistsFail}, epoch))
		}
		done := make(chan []Result, 1)
		r.AddEach(r.ctx, []Draft{draft("a"), draft("a"), draft("b")}, func(results []Result) { done <- results })
		Equal(t, "refusals", Each(<-done, func(r Result) payload.Code { return code(0, r.Err) }), []payload.Code{"", payload.CodeExists, ""})
	})
}

func TestSubmissionsAreTakenOnceAndWaitForRoom(t *testing.T) {
	withRig(t, func(r *rig) {
		var submissions []Submission
		for seq := range uint64(4) {
			submissions = append(submissions, submission(seq+1, payload.Spec{Target: "work", Delay: sec}))
		}
		submissions[1].Header["Sched-Delay"] = []string{"30"}
		Equal(t, "taken", len(Must(r.Take(r.ctx, submissions))), 3)
		r.wait(2 * sec)
		r.restart()
		Equal(t, "position", Must(r.Intake(r.ctx)), record.IntakePosition{Stream: "s", Sequence: 3})
		Equal(t, "taken", len(Must(r.Take(r.ctx, submissions))), 4)
		Equal(t, "firings", len(r.take()), 3)
	}, func(c *Config) { c.MaxJobs = 3 })
}

func submission(seq uint64, spec payload.Spec) Submission {
	return Submission{Position: record.IntakePosition{Stream: "s", Sequence: seq}, Header: spec.RequestHeader(), Payload: spec.Payload, Since: epoch}
}

func TestSubmissionThatCanNeverFitIsRejected(t *testing.T) {
	withRig(t, func(r *rig) {
		var submissions []Submission
		for i, size := range []int{2000, 10} {
			submissions = append(submissions, submission(uint64(i+1), payload.Spec{Target: "work", Delay: sec, Payload: make([]byte, size)}))
		}
		Equal(t, "refusals", Each(Must(r.Take(r.ctx, submissions)), func(r Result) payload.Code { return code(0, r.Err) }), []payload.Code{payload.CodeTooLarge, ""})
	}, func(c *Config) { c.MaxBytes = 1000 })
}

func TestDeclaringARunningJobAgainRepeatsNothing(t *testing.T) {
	withRig(t, func(r *rig) {
		r.script(answerAfter(sec, Delivered))
		r.add(payload.Spec{At: epoch})
		r.takeOne()
		Equal(t, "status", r.add(payload.Spec{At: epoch}).Status, payload.StatusUnchanged)
		Equal(t, "under another trace", r.add(payload.Spec{At: epoch, Headers: payload.Header{"traceparent": {"00-1"}}}).Status, payload.StatusUnchanged)
		r.wait(10 * sec)
		Equal(t, "sent again", len(r.take()), 0)
	})
}

func TestFiringOfAnEarlierDeclarationCostsNoTick(t *testing.T) {
	withRig(t, func(r *rig) {
		r.underWay(payload.Spec{})
		tick := r.add(payload.Spec{Cron: "0 * * * *"}).Next
		r.add(payload.Spec{Delay: day})
		Equal(t, "the first tick", r.add(payload.Spec{Cron: "0 * * * *"}).Next, tick)
	})
}

func TestSentTimesOutlastASpellAsAOneShotJob(t *testing.T) {
	withRig(t, func(r *rig) {
		daily := payload.Spec{At: epoch.Add(-3 * day), Period: day, Misfire: payload.MisfireAll}
		r.add(daily)
		r.wait(sec)
		Equal(t, "sent", len(r.take()), 4)
		r.add(payload.Spec{Delay: time.Hour})
		Equal(t, "next", r.add(daily).Next, after(day))
	})
}

func TestRepeatingAOneShotJobThatIsDueSendsNothingAnew(t *testing.T) {
	withRig(t, func(r *rig) {
		spec := payload.Spec{At: epoch, Backoff: time.Hour, Payload: []byte("a")}
		r.script(leaveRunning)
		r.add(spec)
		first := r.takeOne()
		Must(r.hold(true, ""))
		r.kill()
		r.start()
		Equal(t, "after a crash", r.add(spec).Status, payload.StatusUnchanged)
		Must(r.hold(false, ""))
		again := r.takeOne()
		Equal(t, "the firing's id", again.ID(), first.ID())
		again.end(Failed)
		r.wait(sec)
		Equal(t, "while it waits for a retry", r.add(spec).Status, payload.StatusUnchanged)
		Equal(t, "sent, and cached", []int{len(r.take()), r.audit().CachedBytes}, []int{0, 0})
		spec.Payload = []byte("b")
		Equal(t, "with another payload", r.add(spec).Status, payload.StatusReplaced)
		Equal(t, "its payload", r.takeOne().payload, "b")
	})
}

func TestAnotherNameOfAZoneIsNoChangeOfTiming(t *testing.T) {
	for zones, same := range map[[2]string]bool{{"", "Etc/UTC"}: true, {"Asia/Calcutta", "Asia/Kolkata"}: true, {"Europe/Berlin", "Europe/Oslo"}: true, {"Europe/London", "UTC"}: false} {
		withRig(t, func(r *rig) {
			spec := payload.Spec{Cron: "0 9 * * *", Zone: zones[0], Misfire: payload.MisfireAll, Paused: true}
			due := r.add(spec).Next
			r.jump(3 * day)
			spec.Zone = zones[1]
			Equal(t, "whether it keeps its place under "+spec.Zone, r.add(spec).Next == due, same)
		})
	}
}

func TestRepeatThatCannotBeComparedIsRefused(t *testing.T) {
	withOneRig(t, func(r *rig) {
		r.script(answer(Failed))
		spec := payload.Spec{At: epoch, Backoff: time.Hour}
		r.add(spec)
		r.wait(sec)
		r.journal.with(func() { r.journal.readErr = errors.New("no read") })
		Equal(t, "while reads fail", code(r.try(spec)), payload.CodeUnavailable)
		r.journal.with(func() { r.journal.readErr = nil })
		Equal(t, "afterwards", r.add(spec).Status, payload.StatusUnchanged)
	})
}
