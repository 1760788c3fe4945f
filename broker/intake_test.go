package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/natsched/natsched/broker"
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
	check(stop(s.serve(service.Config{})))
	rejected := u.events("rejected")
	u.submit("x", "Sched-Delay:1h", "Nats-Expected-Stream:"+intakeStream)
	u.submit("bad", "Sched-Delay:soon")
	u.submit("y", "Sched-Delay:2h")
	u.submit("y", "Sched-Delay:3h")
	intake := must(u.js().Stream(t.Context(), intakeStream))
	storedAt := must(intake.GetMsg(t.Context(), 1)).Time
	time.Sleep(200 * time.Millisecond)

	started := time.Now()
	s.serve(service.Config{})
	rejected.next().has("id=bad", "code=invalid_delay")
	u.await("get", `{"id":"y"}`, "delay", "3h")
	due := must(time.Parse(time.RFC3339, u.get("x").has("payload=eA==").field("next")))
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
	equal(t, "the firings", in.arrived("Sched-Fired-Job"), strings.Join(ids, " "))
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
	r.ask("remove", `{"all":true}`).has("removed=2")
	r.await("list", "", "jobs.*.id", "d")
}

func TestDeletedIntakeComesBack(t *testing.T) {
	r := start(t, service.Config{})
	r.submit("a", "Sched-Delay:1h")
	r.await("stats", "", "jobs", "1")
	check(r.js().DeleteStream(t.Context(), intakeStream))
	eventually(t, "the intake is back", func() bool { _, err := r.js().Stream(t.Context(), intakeStream); return err == nil })
	r.submit("b", "Sched-Delay:1h").has("seq=1")
	r.await("stats", "", "jobs", "2")
}

func TestIntakeOutlivesItsConsumer(t *testing.T) {
	r := start(t, service.Config{})
	r.submit("a", "Sched-Delay:1h")
	r.await("stats", "", "jobs", "1")
	stream := must(r.js().Stream(t.Context(), intakeStream))
	check(stream.DeleteConsumer(t.Context(), <-stream.ConsumerNames(t.Context()).Name()))
	r.submit("b", "Sched-Delay:1h")
	r.await("stats", "", "jobs", "2")
}

func TestIntakeForgetsOnlyWhatWasTaken(t *testing.T) {
	t.Parallel()
	u := newSite(t, "").dial("default")
	intake := must(broker.OpenIntake(t.Context(), u.js(), "default", 1))
	for range 3 {
		u.submit("x")
	}
	stream := must(u.js().Stream(t.Context(), intakeStream))
	identity := stream.CachedInfo().Config.Metadata["natsched.id"]
	for _, c := range []struct {
		stream        string
		through, left uint64
	}{{"an earlier one", 2, 3}, {identity, 0, 3}, {identity, 4, 3}, {identity, 2, 1}} {
		check(intake.Forget(t.Context(), scheduler.IntakePosition{Stream: c.stream, Sequence: c.through}))
		equal(t, fmt.Sprint("what is left after ", c), stored(t, stream), c.left)
	}
}
