package gateway_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

func TestAChangeFollowsTheSubmissionBeforeIt(t *testing.T) {
	r := start(t, service.Config{})
	later := "Sched-At:" + at(time.Hour)
	changes := []func(id string){
		func(id string) { r.add(id, "a", later).has("status=replaced") },
		func(id string) { r.add(id, "a", later, "Sched-If-Exists:keep").has("status=unchanged") },
		func(id string) {
			r.ask("update", fmt.Sprintf(`{"id":%q,"payload_text":"new"}`, id)).has("id=" + id)
		},
		func(id string) { r.ask("pause", fmt.Sprintf(`{"tag":%q}`, id)).has("changed=1") },
		func(id string) { r.ask("shift", fmt.Sprintf(`{"id":%q,"by":"1h"}`, id)).has("changed=1") },
		func(id string) { r.ask("remove", fmt.Sprintf(`{"tag":%q}`, id)).has("removed=1") },
		func(id string) {
			Equal(t, "the count", r.ask("remove", fmt.Sprintf(`{"tag":%q,"at_most":0}`, id)).field("error.count"), "1")
		},
	}
	for i := range 10 * len(changes) {
		id := fmt.Sprint("job", i)
		r.submit(id, later, "Sched-Tags:"+id)
		changes[i%len(changes)](id)
	}
}

func TestAnAddFollowsWhatWasSubmittedWhileNoSchedulerRan(t *testing.T) {
	r := start(t, service.Config{})
	r.Stop()
	for i := range 2000 {
		Check(r.nc.Publish("sched.default.submit", []byte(fmt.Sprint(i))))
	}
	r.submit("x", "Sched-Delay:1h", "Version:1")
	r.Restart()
	r.add("x", "a", "Sched-Delay:1h", "Version:2").has()
	r.submit("last", "Sched-Delay:1h")
	r.await("get", `{"id":"last"}`, "id", "last")
	r.get("x").has("headers.Version.0=2")
}

func TestChangesWhileSubmissionsWaitForRoom(t *testing.T) {
	r := start(t, service.Config{MaxJobs: 4})
	hour := "Sched-Delay:1h"
	for _, id := range []string{"filler", "added", "repeated", "kept"} {
		r.add(id, "a", hour).has()
	}
	r.submit("blocked", hour)
	r.add("repeated", "a", hour, "Nats-Msg-Id:once", "Version:0").has()
	for _, id := range []string{"added", "repeated", "kept"} {
		r.submit(id, hour, "Version:1")
	}
	removed := r.events("removed")
	r.add("added", "a", hour, "Version:2").has("status=replaced")
	r.add("repeated", "a", hour, "Nats-Msg-Id:once", "Version:0").has("status=duplicate")
	r.add("kept", "a", hour, "Sched-If-Exists:keep").has("status=unchanged")
	r.ask("pause", `{"id":"filler"}`).has("changed=1")
	r.ask("resume", `{"all":true}`).has("changed=1")
	r.ask("pause", `{"id":"kept"}`).has("changed=1")

	for _, change := range [][2]string{
		{"update", `{"id":"kept","payload_text":"new"}`}, {"pause", `{"id":"blocked"}`}, {"pause", `{"all":true}`},
		{"shift", `{"all":true,"by":"1h"}`}, {"apply", `{"name":"set","allow_empty":true}`},
	} {
		r.ask(change[0], change[1]).refused("full", "earlier submissions")
	}
	r.add("blocked", "a", hour, "Sched-If-Exists:keep").refused("full", "earlier submissions")
	Equal(t, "the jobs and submissions counted", r.ask("remove", `{"all":true,"at_most":7}`).field("error.count"), "8")
	r.ask("remove", `{"id":"filler","at_most":1}`).has("removed=1")

	r.Restart()
	r.await("get", `{"id":"kept"}`, "headers.Version.0", "1")
	r.get("kept").has("state=paused")
	r.get("added").has("headers.Version.0=2")
	r.get("repeated").has("headers.Version.0=1")
	// The submission that the add replaced is not announced as a removal.
	r.ask("remove", `{"id":"kept"}`).has()
	removed.next().has("id=filler")
	removed.next().has("id=kept")
}

func TestADeletedSubmissionHoldsNothingUpForGood(t *testing.T) {
	r := start(t, service.Config{})
	r.Stop()
	r.submit("kept", "Sched-Delay:1h")
	r.submit("deleted", "Sched-Delay:1h")
	Check(Must(r.js().Stream(t.Context(), intakeStream)).DeleteMsg(t.Context(), 2))
	r.Restart()
	r.await("pause", `{"all":true}`, "changed", "1")
}

func TestAddsAskNothingOfTheIntakeWhileNothingIsSubmitted(t *testing.T) {
	r := start(t, service.Config{})
	questions := Must(r.nc.SubscribeSync("$JS.API.STREAM.INFO." + intakeStream))
	asked := func() int {
		Check(r.nc.Flush())
		count, _, err := questions.Pending()
		Check(err)
		return count
	}
	// The intake has yet to be found empty at first, and is looked at now and then.
	Eventually(t, "a run of adds costs no question", func() bool {
		before := asked()
		for i := range 20 {
			r.add(fmt.Sprint(i), "a", "Sched-Delay:1h").has()
		}
		return asked() == before
	})
	r.submit("x", "Sched-Delay:1h")
	before := asked()
	r.add("x", "a", "Sched-Delay:1h").has()
	Equal(t, "an add after a submission asks", asked() > before, true)
}
