package gateway_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/internal/gateway"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/scheduler"
)

const intakeStream = "natsched-submit-default"

func (u user) submit(id string, headers ...string) reply {
	u.t.Helper()
	return u.ask("submit", id, append(headers, "Sched-Id:"+id, "Sched-Target:a")...).has("stream=" + intakeStream)
}

func TestSubmissionsWaitForAScheduler(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	u := s.dial("default")
	Check(stop(s.serve(service.Config{})))
	rejected := u.events("rejected")
	u.submit("x", "Sched-Delay:1h", "Nats-Expected-Stream:"+intakeStream)
	u.submit("bad", "Sched-Delay:soon")
	u.submit("y", "Sched-Delay:2h")
	u.submit("y", "Sched-Delay:3h")
	intake := Must(u.js().Stream(t.Context(), intakeStream))
	storedAt := Must(intake.GetMsg(t.Context(), 1)).Time
	Eventually(t, "the start can be told from the submission", func() bool { return time.Since(storedAt) > 200*time.Millisecond })

	started := time.Now()
	s.serve(service.Config{})
	rejected.next().has("id=bad", "code=invalid_delay")
	u.await("get", `{"id":"y"}`, "delay", "3h")
	due := Must(time.Parse(time.RFC3339, u.get("x").has("payload=eA==").field("next")))
	if from := due.Add(-time.Hour); from.Before(storedAt) || !from.Before(started) {
		t.Errorf("the delay counts from %v, and the job was stored at %v", from, storedAt)
	}
}

func TestSubmissionsAreTakenInOrderAndOnceAcrossRestarts(t *testing.T) {
	r := start(t, service.Config{})
	in := r.listen("a")
	var ids []string
	for i := range 900 {
		ids = append(ids, fmt.Sprint(i))
		r.submit(ids[i], "Sched-At:"+at(0))
		if i%200 == 199 {
			r.Restart()
		}
	}
	r.submit("last", "Sched-Delay:1h")
	r.await("get", `{"id":"last"}`, "id", "last")
	r.Advance(0)
	Equal(t, "the firings", in.arrived("Sched-Fired-Job"), strings.Join(ids, " "))
}

func TestSubmissionsWaitWhileTheTenantIsFull(t *testing.T) {
	r := start(t, service.Config{MaxJobs: 2})
	for _, id := range []string{"a", "b", "c", "d"} {
		r.submit(id, "Sched-At:"+at(time.Hour))
	}
	r.await("list", "", "jobs.*.id", "a b")
	r.Restart()
	r.ask("remove", `{"id":"a"}`).has("removed=1")
	r.await("list", "", "jobs.*.id", "b c")
	r.ask("remove", `{"id":"b"}`).has("removed=1")
	r.ask("remove", `{"id":"c"}`).has("removed=1")
	r.await("list", "", "jobs.*.id", "d")
}

func TestDeletedIntakeComesBack(t *testing.T) {
	r := start(t, service.Config{})
	r.submit("a", "Sched-Delay:1h")
	r.await("stats", "", "jobs", "1")
	Check(r.js().DeleteStream(t.Context(), intakeStream))
	Eventually(t, "the intake is back", func() bool {
		stream, err := r.js().Stream(t.Context(), intakeStream)
		return err == nil && stream.CachedInfo().State.Consumers == 1
	})
	r.submit("b", "Sched-Delay:1h").has("seq=1")
	r.await("stats", "", "jobs", "2")
}

func TestIntakeOutlivesItsConsumer(t *testing.T) {
	r := start(t, service.Config{})
	r.submit("a", "Sched-Delay:1h")
	r.await("stats", "", "jobs", "1")
	stream := Must(r.js().Stream(t.Context(), intakeStream))
	Check(stream.DeleteConsumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name()))
	r.submit("b", "Sched-Delay:1h")
	r.await("stats", "", "jobs", "2")
}

func TestIntakeForgetsOnlyWhatWasTaken(t *testing.T) {
	t.Parallel()
	u := newSite(t, "").dial("default")
	Must(gateway.OpenIntake(t.Context(), u.js(), gateway.IntakeConfig{Tenant: "default", MaxBytes: 1 << 20, Share: 4, MaxMessage: 1 << 10}))
	for range 3 {
		u.submit("x")
	}
	stream := Must(u.js().Stream(t.Context(), intakeStream))
	identity := stream.CachedInfo().Config.Metadata["natsched.id"]
	for _, c := range []struct {
		stream        string
		through, left uint64
	}{{"an earlier one", 2, 3}, {identity, 0, 3}, {identity, 4, 3}, {identity, 2, 1}} {
		Check(gateway.ForgetSubmissions(t.Context(), u.js(), "default", scheduler.IntakePosition{Stream: c.stream, Sequence: c.through}))
		Equal(t, fmt.Sprint("what is left after ", c), stored(t, stream), c.left)
	}
}

func TestNoSubmissionBlocksAnother(t *testing.T) {
	r := startOn(t, "max_payload: 32MB\njetstream { limits { max_request_batch: 10 } }")
	r.Stop()
	var want []string
	submit := func(id, body string, headers ...string) {
		r.ask("submit", body, append(headers, "Sched-Id:"+id, "Sched-Target:a", "Sched-At:"+at(time.Hour))...).has("stream=" + intakeStream)
		want = append(want, id)
	}
	submit("status", "", "Status:pending")
	submit("timeout", "", "Status:408", "Description:Request Timeout")
	submit("heartbeat", "", "Status:100", "Nats-Sequence:1", "Nats-Stream:other")
	submit("large", strings.Repeat("x", 17<<20))
	for i := range 30 {
		submit(fmt.Sprint(i), "")
	}
	r.Restart()
	r.await("list", "", "jobs.*.id", strings.Join(want, " "))
	r.get("status").has("headers.Status.0=pending")
}

func TestInvalidSubmissionBecomesADeadRecord(t *testing.T) {
	r := start(t, service.Config{})
	r.ask("submit", "hi", "Sched-Id:x", "Sched-Target:a", "Sched-Delay:30", "Trace:1").has()
	r.ask("submit", "bare").has()
	r.ask("submit", "", "Sched-Id:hook", "Sched-Target:https://u:sesame@hooks.test/sesame", "Sched-Delay:1s", "X-Odd:sesame").has()
	r.ask("submit", strings.Repeat("x", 1<<20-4200), "Sched-Id:large", "Sched-Target:a", "Sched-Delay:1s").has("seq=4")
	// One that could not be kept whole is not acknowledged.
	Equal(t, "the refusal", r.ask("submit", strings.Repeat("x", 1<<20-100), "Sched-Target:a", "Sched-Delay:1s").field("error.err_code"), "10054")
	r.await("stats", "", "dead", "4")
	r.Restart()
	r.Advance(time.Hour)

	firing := func(id string) string {
		return fmt.Sprintf(`{"firing":%q}`, r.ask("list", fmt.Sprintf(`{"state":"dead","search":%q}`, id)).field("jobs.0.firing"))
	}
	dead := r.ask("get", firing("x")).has("payload=aGk=", "rejected=true", "target=a", "headers.Sched-Delay.0=30", "headers.Trace.0=1")
	if why := dead.field("last_error"); !strings.HasPrefix(why, "invalid_delay: ") {
		t.Errorf("the reason is %q", why)
	}
	if hook := r.ask("get", firing("hook")).has(); strings.Contains(string(hook.Data), "sesame") {
		t.Errorf("a credential shows in %s", hook.Data)
	}
	Equal(t, "the large payload", len(r.ask("payload", firing("large")).Data), 1<<20-4200)
	r.ask("retry", firing("x")).refused("invalid_state", "rejected submission")
	r.ask("retry", `{"all":true}`).has("changed=0")

	r.ask("remove", firing("large")).has("removed=1")
	exported := r.ask("export", "").field("jobs")
	r.ask("remove", `{"all":true,"state":"dead"}`).has("removed=3")
	r.ask("import", `{"jobs":`+exported+`}`).has("imported=3")
	r.ask("get", firing("x")).has("payload=aGk=", "rejected=true")
}

func TestRemovalCoversWaitingSubmissions(t *testing.T) {
	for name, selection := range map[string]string{"id": `{"id":"x"}`, "time": `{"at":"` + at(2*time.Hour) + `"}`} {
		t.Run(name, func(t *testing.T) {
			r := start(t, service.Config{MaxJobs: 1})
			r.add("filler", "a", "Sched-Delay:1h").has()
			r.submit("first", "Sched-At:"+at(time.Hour))
			r.submit("x", "Sched-At:"+at(2*time.Hour))
			r.ask("remove", selection).has("removed=0", "waiting=2")
			r.submit("x", "Sched-At:"+at(2*time.Hour), "Later:yes")
			// Enough waste for compaction to pass the removal.
			for range 20 {
				r.ask("add", strings.Repeat("x", 500_000), "Sched-Id:filler", "Sched-Target:a", "Sched-Delay:1h").has()
			}
			r.Restart()
			scheduled := r.events("scheduled")
			for _, id := range []string{"filler", "first"} {
				r.await("list", "", "jobs.*.id", id)
				r.ask("remove", fmt.Sprintf(`{"id":%q}`, id)).has("removed=1")
			}
			r.await("get", `{"id":"x"}`, "headers.Later.0", "yes")
			scheduled.next().has("id=first")
			scheduled.next().has("id=x")
			Equal(t, "further jobs", scheduled.arrived("none"), "")
		})
	}
}

func TestRemovalRightAfterASubmission(t *testing.T) {
	r := start(t, service.Config{})
	for i := range 200 {
		r.submit(fmt.Sprint(i), "Sched-Delay:1h")
		r.ask("remove", fmt.Sprintf(`{"id":"%d"}`, i)).has()
	}
	r.submit("last", "Sched-Delay:1h")
	r.await("get", `{"id":"last"}`, "id", "last")
	r.ask("stats", "").has("jobs=1")
}

func TestIntakeHasAByteLimit(t *testing.T) {
	r := start(t, service.Config{MaxJobs: 1, MaxBytes: 8 << 20})
	var err error
	for sent := 0; err == nil && sent < 100; sent++ {
		_, err = r.Client.Submit(t.Context(), client.Spec{Target: "a", Delay: time.Hour, Payload: make([]byte, 500_000)})
	}
	if !errors.Is(err, client.ErrFull) {
		t.Errorf("submitting without end gave %v", err)
	}
}
