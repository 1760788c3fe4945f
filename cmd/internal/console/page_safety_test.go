package console

import (
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func (p page) addMany(n int, spec payload.Spec) {
	specs := make([]payload.Spec, n)
	for i := range specs {
		specs[i] = spec
	}
	p.add(specs...)
}

func (p page) hasJobs(when string, n int) {
	p.t.Helper()
	Equal(p.t, "jobs "+when, p.stats().Jobs, n)
}

func removesNoMoreThanItCounted(p page) {
	from := time.Now().Truncate(time.Second).Add(time.Hour)
	to := from.Add(time.Hour - time.Millisecond)
	for _, due := range []time.Time{from.Add(-time.Millisecond), to, to.Add(time.Millisecond)} {
		p.add(payload.Spec{Target: "a", At: due})
	}
	p.add(payload.Spec{Target: "a", At: from, Period: time.Hour})
	inRange := payload.Spec{Target: "a", At: from}
	p.addMany(50, inRange)
	p.open("jobs?from=" + payload.FormatTime(from) + "&to=" + payload.FormatTime(to))
	p.press("button", "Remove…")
	p.sees("dialog .notice", "1 recurs, and its whole schedule goes")
	p.until(`!document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true, cancelable: true}))`)
	p.addMany(500, inRange)
	x, y := p.doubleClick("dialog button", "Remove 52 jobs")
	p.sees("dialog .notice", "552 match now, and you agreed to 52")
	p.run(chromedp.MouseClickXY(x, y))
	p.press("dialog button", "Count again")
	p.sees("dialog button", "Remove 552 jobs")
	p.hasJobs("after three clicks", 554)

	p.click("[name=growing]")
	p.sees("dialog button", "Remove 552 jobs or more")
	p.add(inRange)
	p.press("dialog button", "or more")
	p.sees(".toast", "Removed 553 jobs")
	p.hasJobs("in the end", 2)
}

func saysWhatAClickCosts(p page) {
	p.add(payload.Spec{ID: "j", Target: "a", Cron: "0 9 1 6 *", Limit: 1})
	p.open("job?id=j")
	p.press("button", "Run now")
	p.sees("dialog", "will not fire again")
	p.press("dialog button", "Cancel")

	p.press("button", "Remove")
	p.sees("dialog", "cannot be undone")
	p.add(payload.Spec{ID: "j", Target: "b", Period: time.Hour})
	p.press("dialog button", "Remove")
	p.sees(".toast", "Nothing was removed")
	p.hasJobs("after the refusal", 1)

	p.open("history?outcome=dead")
	p.press("button", "Replay a range…")
	p.sees(".toast", "Only delivered firings")
}

func actsOnceOnADoubleClick(p page) {
	p.kill("first", "failing", "no")
	p.kill("second", "failing", "no").Unsubscribe() //nolint:errcheck // A firing that fails again shows in the count.
	p.receive("heard", "")
	p.add(payload.Spec{ID: "j", Target: "heard", Period: time.Hour})
	p.sees("#leader", "") // The figures and the chart must have taken their room.
	p.sees(".legend", "")
	p.sees(rows+":only-child", "heard")
	p.doubleClick(rows+" button", "Run now")
	p.sees(".toast", "j is due now")
	Eventually(p.t, "the job has run", func() bool { return p.job("j").Runs > 0 })
	p.doubleClick(rows+" button", "Pause")
	p.sees(rows+" .badge", "paused")
	p.sees(rows+" button", "Run now")
	job := p.job("j")
	Equal(p.t, "state and runs", []any{job.State, job.Runs}, []any{payload.StatePaused, int64(1)})

	p.do("POST", base+"standby", `{"target":"failing"}`).want(200)
	p.open("dead")
	p.sees("#banner", "failing")
	p.counts(rows, 2)
	x, y := p.doubleClick(rows+" button", "Retry")
	p.sees(rows+".gone", "first")
	p.run(chromedp.MouseClickXY(x, y), chromedp.MouseEvent(chromedp.MouseMoved, 1, 1))
	p.counts(rows, 1)
	Equal(p.t, "dead firings", p.stats().Dead, 1)

	// The banner goes, and the row's button comes to where the pointer rests.
	_, before := p.centre(rows + " button")
	shift := evaluate[float64](p, `document.getElementById("banner").offsetHeight`)
	p.run(chromedp.MouseEvent(chromedp.MouseMoved, x, before-shift))
	evaluate[bool](p, `document.getElementById("banner").hidden = true`)
	p.run(chromedp.MouseClickXY(x, before-shift))
	p.sees(".toast", "only just come under the pointer")
	Equal(p.t, "dead firings in the end", p.stats().Dead, 1)
}

func saysWhenAReplyIsLost(p page) {
	p.open("new")
	p.fill("[name=target]", "a")
	p.fill("[name=at]", "+1d")
	p.line.become("add")
	p.press("button", "Create job")
	p.sees("#refusal", "may have happened")
	p.line.become(sound)
	p.press("button", "Create job")
	p.sees(".toast", "first try had created")
	p.hasJobs("after a second try", 1)

	due := p.stats().Next
	p.open("jobs")
	p.press("button", "Shift…")
	p.fill("[name=by]", "2h")
	p.line.become("shift")
	p.press("dialog button", "Shift 1 job")
	p.sees("dialog .notice", "may have happened")
	p.line.become(sound)
	p.press("dialog button", "Count again")
	p.press("dialog button", "Shift 1 job")
	p.sees(".toast", "Shifted 1 job")
	Equal(p.t, "shifted by", p.stats().Next.Sub(due.Time), 2*time.Hour)

	p.line.become("remove")
	p.press(rows+" button", "Remove")
	p.press("dialog button", "Remove")
	p.sees(".toast", "may have happened")
	p.sees(".empty", "No jobs are scheduled")
}

func warnsAndRecovers(p page) {
	p.add(payload.Spec{Target: "a", Delay: time.Hour})
	p.counts(rows, 1)
	p.line.become(hung)
	p.sees("#alarm", "does not answer")
	p.line.become(down)
	p.press("button", "Remove…")
	p.sees("dialog .notice", "does not answer")
	p.line.become(sound)
	p.sees("dialog button", "Remove 1 job")
	p.counts("#alarm *", 0)

	p.open("events")
	p.sees("#stream", "Live")
	p.line.become(down)
	p.sees(rows, "events may be missing")
	p.open("edit?id=absent")
	p.sees("main", "does not answer")
	p.line.become(sound)
	p.sees("main", "No job has the id")
}

// savesAcrossAFailover is for a page whose instance follows the leader's.
func savesAcrossAFailover(p page, leader *site) {
	p.add(payload.Spec{ID: "j", Target: "a", Cron: "@daily"})
	p.open("edit?id=j")
	p.fill("[name=cron]", "@hourly")
	p.sees("#preview", "@hourly")
	Equal(p.t, "the first leader", p.stats().Leader, leader.svc.Instance())
	if err := leader.svc.Shutdown(p.t.Context()); err != nil {
		p.t.Fatal(err)
	}
	p.press("button", "Save changes")
	p.sees(".toast", "Saved j")
	Equal(p.t, "entry and leader", []string{p.job("j").Cron, p.stats().Leader}, []string{"@hourly", p.svc.Instance()})
}

func saysWhyItCannotStart(p page) {
	p.press("#banner button", "Start")
	p.sees(".toast.bad", "runs with --standby")
}

func asksForAToken(p page) {
	p.add(payload.Spec{ID: "j", Target: "a", Delay: time.Hour})
	p.fill("[name=token]", "wrong\r")
	p.sees(".notice", "not one of this console's")
	p.line.become(down)
	p.fill("[name=token]", "right\r")
	p.sees("main", "does not answer")
	p.line.become(sound)
	p.sees("h1", "shop")
	p.open("jobs")
	p.sees("#alarm", "does not open")
	p.press("button", "Sign out")

	p.fill("[name=token]", "look\r")
	p.sees("#tools", "read-only")
	for _, place := range []string{"jobs", "job?id=j"} {
		p.open(place)
		p.sees("main code", "j")
		p.until(`!document.body.innerText.includes("Loading…")`)
		if text := evaluate[string](p, "document.body.innerText"); strings.Contains(text, "Remove") || strings.Contains(text, "Edit") {
			p.t.Errorf("%s offers changes: %s", place, text)
		}
	}
}
