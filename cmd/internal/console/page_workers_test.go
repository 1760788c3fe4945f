package console

import (
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func keepsKeysTagsAndBackoffs(p page) {
	waits := []time.Duration{time.Hour, 3 * time.Hour}
	p.add(payload.Spec{ID: "j", Target: "a", Delay: time.Hour, Key: "<b>k</b>", Priority: -3, Tags: []string{"x", "y"}, Backoffs: waits})
	p.open("job?id=j")
	p.sees(".facts", "<b>k</b>")
	p.sees(".facts", "1h,3h")
	p.press("a", "Edit")
	p.fill("[name=target]", "moved\r")
	p.sees(".facts", "moved")
	job := p.job("j")
	Equal(p.t, "after an edit of another field", []any{job.Key, job.Priority, job.Tags, job.Backoffs}, []any{"<b>k</b>", -3, []string{"x", "y"}, waits})

	p.press("a", "Edit")
	p.fill("[name=key]", "")
	p.fill("[name=priority]", "7")
	p.fill("[name=tags]", "z, x\r")
	p.sees(".facts", "x,z")
	job = p.job("j")
	Equal(p.t, "after their own edit", []any{job.Key, job.Priority, job.Tags}, []any{"", 7, []string{"x", "z"}})
}

func showsWorkersAndHolds(p page) {
	cancelled := p.keepBusy("slow")
	p.do("POST", base+"register", `{"target":"limited","rate":"100/h","rate_per_key":"15/m"}`).want(200)
	Must(p.nc.SubscribeSync("silent"))
	p.add(payload.Spec{Target: "silent", Immediate: true})
	p.press("nav a", "Workers")
	p.sees(rows+":first-child", "1 unconfirmed")
	for _, text := range []string{"1 worker", "limit 100/h", "limit 15/m", "strict order"} {
		p.sees(rows, text)
	}
	p.press("[aria-label='Hold slow']", "")
	p.press("dialog button", "Hold")
	p.sees("#banner", "slow, which is held")
	p.add(payload.Spec{ID: "now", Target: "slow", Immediate: true}, payload.Spec{ID: "later", Target: "slow", Delay: time.Hour})
	p.open("job?id=now")
	p.sees("#why", "In standby")
	p.press("#why a", "See the workers")
	p.sees(rows, "oldest due")
	p.press("[role=switch][aria-checked=true]", "")
	p.press("dialog button", "Release")
	p.sees(rows, "1 running")
	p.open("jobs?state=running")
	p.press(rows+" button", "Remove")
	p.click("[name=interrupt]")
	p.press("dialog button", "Remove")
	p.sees(".toast", "Removed now")
	Eventually(p.t, "the handler is cancelled", func() bool { return len(cancelled) == 1 })

	replier := Must(p.nc.SubscribeSync("limited"))
	p.add(payload.Spec{ID: "published", Target: "limited", Immediate: true})
	firing := Must(replier.NextMsg(Patience))
	p.open("job?id=published")
	p.press("button", "Remove")
	p.click("[name=interrupt]")
	p.press("dialog button", "Remove")
	p.sees(".toast", "cannot be stopped")
	Check(firing.Respond(nil)) // The scheduler would wait for this when it stops.
}
