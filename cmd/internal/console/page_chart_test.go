package console

import (
	"fmt"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func findsJobsByChartAndSearch(p page) {
	var specs []payload.Spec
	now := time.Now()
	for n := range 60 {
		specs = append(specs, payload.Spec{ID: fmt.Sprintf("Job-%02d", n), Target: fmt.Sprint("a.", n%2), At: now.Add(time.Duration(1+n/10) * 24 * time.Hour)})
	}
	p.add(specs...)
	p.open("jobs?range=7d")
	p.counts(rows, 50)
	p.press("button", "Next")
	p.press(rows+" a", "Job-59")
	p.sees("#why", "Not due yet")
	p.back()
	p.sees(".foot", "Page 2")

	p.sees("#leader", "")
	const busy = `.span[aria-label$=": 10 jobs"]`
	p.counts(busy, 6)
	p.click(busy)
	p.sees(rows, "Job-00")
	p.counts(rows, 10)
	p.back()
	p.sees(rows, "Job-59")
	p.sees("#leader", "")
	p.counts(busy, 6)
	fromX, y := p.centre(busy)
	toX, _ := p.centre(busy + " ~ " + busy)
	p.run(chromedp.MouseEvent(chromedp.MousePressed, fromX, y, chromedp.ButtonLeft), chromedp.MouseEvent(chromedp.MouseMoved, toX, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(chromedp.MouseReleased, toX, y, chromedp.ButtonLeft))
	p.counts(rows, 20)
	p.run(chromedp.KeyEvent(kb.Home + "\r"))
	p.sees(".empty", "No job matches")
	p.run(chromedp.KeyEvent(kb.End, chromedp.KeyModifiers(chromedp.ModifierShift)))
	p.counts("[aria-selected=true]", 168)
	p.run(chromedp.KeyEvent(kb.Escape + "/"))
	p.fill("[name=search]:focus", "job-1")
	p.counts(".chip", 0)
	p.counts(busy, 1)
	p.sees("button[aria-disabled=true]", "Remove…")
	p.fill("[name=target]", "*.1")
	p.counts(rows, 5)
	p.counts(`.span[aria-label$=": 5 jobs"]`, 1)
	p.do("POST", base+"pause", `{"id":"Job-13"}`).want(200)
	p.choose("[name=state]", "paused")
	p.counts(rows, 1)
	p.run(chromedp.Reload())
	p.sees(rows, "Job-13")
	p.counts(rows, 1)
	p.fill("[name=target]", "a..b")
	p.sees(".empty", "empty token")
	p.fill("[name=target]", "a.")
	p.counts(rows, 1)
}

func zoomsInCalendarTime(p page) {
	// Berlin's clocks go forward on the last Sunday of March.
	sunday := time.Date(time.Now().Year()+2, time.March, 31, 0, 0, 0, 0, Must(time.LoadLocation("Europe/Berlin")))
	sunday = sunday.AddDate(0, 0, -int(sunday.Weekday()))
	monday := sunday.AddDate(0, 0, 1)
	p.add(payload.Spec{ID: "hourly", Target: "b", Cron: "0 * * * *"})
	p.addMany(3, payload.Spec{Target: "a", At: monday.Add(9 * time.Hour), Tags: []string{"peak"}})
	p.open("jobs?range=90d&start=" + payload.FormatTime(sunday.AddDate(0, 0, -40)))
	p.counts(`.span[aria-label*=", 00:00 – "]`, 90)
	p.counts(`.span[aria-label$="23 later ticks"]`, 1)
	p.sees("#leader", "")
	const peak = `.span[aria-label*=": 3 jobs"]`
	p.click(peak)
	p.press("button", "Zoom to it")
	p.counts(".span", 96)
	p.click(peak)
	for _, bars := range []int{72, 60} {
		p.run(chromedp.KeyEvent("+"))
		p.counts(".span", bars)
		p.click(peak)
	}
	p.click(`[value="1m"]`)
	p.sees(`.span[aria-label$="09:00:01: 3 jobs and 1 later tick"]`, "")
	p.press("button", "›")
	p.counts(peak, 0)

	p.press("button", "Pause…")
	p.press("dialog button", "Pause 3 jobs")
	p.sees(".toast", "Paused 3 jobs")
	p.press("button", "Shift…")
	p.fill("[name=by]", "-30m")
	p.press("dialog button", "Shift 3 jobs")
	p.sees(".empty", "No job matches")
	p.do("GET", base+"jobs?tag=peak&state=paused", "").want(200, `"total":3`, payload.FormatTime(monday.Add(510*time.Minute)))
}
