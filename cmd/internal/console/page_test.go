package console

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

const rows = ".list tbody tr"

func TestPage(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(page){
		"create":       createsAJobWithAPreview,
		"edit":         editsOnlyWhatChanged,
		"keys":         keepsKeysTagsAndBackoffs,
		"running":      interruptsAndReleases,
		"find":         findsJobsByChartAndSearch,
		"act":          pausesRunsAndRemoves,
		"remove range": countsBeforeRemovingARange,
		"dead":         retriesADeadFiring,
		"text":         showsUsersTextAsText,
		"flood":        keepsEventsBounded,
		"layout":       fitsWideAndNarrowWindows,
	} {
		t.Run(name, func(t *testing.T) { test(b.visit(startSite(t, Config{}))) })
	}
	t.Run("token", func(t *testing.T) {
		asksForAToken(b.visit(startSite(t, Config{TenantTokens: map[string]string{"shop": "right"}}, "default", "shop")))
	})
	t.Run("locked", func(t *testing.T) { b.visit(startSite(t, Config{RequireToken: true})).sees(".notice", "--http-token") })
}

func (p page) job(id string) payload.Job { return Must(p.client().Get(p.t.Context(), id)) }

func createsAJobWithAPreview(p page) {
	p.sees(".empty", "No jobs are scheduled")
	p.sees("#leader", p.svc.Instance())
	p.run(chromedp.KeyEvent("n"))
	p.fill("[name=target]", "reports.build")
	p.fill("[name=id]", "weekly")
	p.fill("[name=delay]", "5m")
	p.counts("#preview li", 1)
	p.click("[value=cron]")
	p.fill("[name=cron]", "61 9 * * MON")
	p.sees("#preview .bad", "61")
	p.press("button", "Create job")
	p.sees("[name=cron][aria-invalid=true]:focus", "")
	p.fill("[name=cron]", "30 9 * * MON")
	p.counts("#preview li", 6)
	p.sees("#preview li", "09:30:00")
	p.fill("[name=payload]", "é")
	p.fill("[name=headers]", "A: b:c")
	p.press("button", "Create job")
	p.sees("#payload", "é")
	p.counts(".ticks li", 6)
	job := p.job("weekly")
	if job.Cron != "30 9 * * MON" || job.Zone != "Europe/Berlin" || job.HasDelay() || string(job.Payload) != "é" || job.Headers.Get("A") != "b:c" {
		p.t.Errorf("the job is %+v", job)
	}

	p.open("new")
	p.fill("[name=target]", "other")
	p.fill("[name=id]", "weekly")
	p.fill("[name=delay]", "1h\r")
	p.sees("[name=id][aria-invalid=true]", "")
}

func editsOnlyWhatChanged(p page) {
	const content = "one\r\ntwo"
	p.add(payload.Spec{ID: "j", Target: "a", Delay: time.Hour, Period: time.Hour, Repeat: new(2), Jitter: time.Second, Payload: []byte(content)})
	before := p.job("j")
	p.open("job?id=j")
	p.counts(".ticks li", 3)
	p.press("a", "Edit")
	p.fill("[name=target]", "b")
	p.fill("[name=jitter]", "")
	p.do("PATCH", base+"jobs/j", `{"attempts":3,"headers":{"By":"someone else"}}`).want(200)
	p.press("button", "Save changes")
	p.sees(".toast", "Saved j")
	job := p.job("j")
	if job.Target != "b" || job.Jitter != 0 || job.Attempts != 3 || len(job.Headers) != 1 || string(job.Payload) != content || !job.Next.Equal(before.Next.Time) {
		p.t.Errorf("the job was %+v\nand is %+v", before, job)
	}

	p.press("a", "Edit")
	p.fill("[name=at]", "2090-01-01 09:00+01:00")
	p.sees("#preview li", "Jan 1, 2090, 11:00:00")
	p.click("[value=cron]")
	p.fill("[name=cron]", "@yearly\r")
	p.sees(".facts", "@yearly")
	if job := p.job("j"); job.Period != 0 || job.HasDelay() || job.Repeat != nil {
		p.t.Errorf("the old timing is left in %+v", job)
	}
}

func findsJobsByChartAndSearch(p page) {
	var specs []payload.Spec
	now := time.Now()
	for n := range 60 {
		specs = append(specs, payload.Spec{ID: fmt.Sprintf("job-%02d", n), Target: fmt.Sprint("a.", n%2), At: now.Add(time.Duration(1+n/10) * 24 * time.Hour)})
	}
	p.add(specs...)
	p.open("jobs?range=7d")
	p.counts(rows, 50)
	p.press("button", "Next")
	p.counts(rows, 10)
	p.sees(rows, "job-59")

	const busy = `.span[aria-label$=": 10 jobs"]`
	p.counts(busy, 6)
	p.click(busy)
	p.sees(rows, "job-00")
	p.counts(rows, 10)
	fromX, y := p.centre(busy)
	toX, _ := p.centre(busy + " ~ " + busy)
	p.run(chromedp.MouseEvent(chromedp.MousePressed, fromX, y, chromedp.ButtonLeft), chromedp.MouseEvent(chromedp.MouseMoved, toX, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(chromedp.MouseReleased, toX, y, chromedp.ButtonLeft))
	p.counts(rows, 20)
	p.run(chromedp.KeyEvent(kb.Home + "\r"))
	p.sees(".empty", "No job matches")
	p.run(chromedp.KeyEvent(kb.End, chromedp.KeyModifiers(chromedp.ModifierShift)))
	p.counts("[aria-selected=true]", 84)
	p.run(chromedp.KeyEvent(kb.Escape + "/"))
	p.fill("[name=search]:focus", "job-1")
	p.counts(".chip", 0)
	p.counts(rows, 10)
	p.fill("[name=target]", "*.1")
	p.counts(rows, 5)
	p.do("POST", base+"pause", `{"id":"job-13"}`).want(200)
	p.choose("[name=state]", "paused")
	p.counts(rows, 1)
	p.run(chromedp.Reload())
	p.sees(rows, "job-13")
	p.counts(rows, 1)
	p.fill("[name=target]", "a..b")
	p.sees("[role=alert]", "empty token")
}

func pausesRunsAndRemoves(p page) {
	p.receive("heard", "")
	p.add(payload.Spec{ID: "hourly", Target: "heard", Period: time.Hour})
	p.press("button", "Stand by")
	p.press("dialog button", "Stand by")
	p.press("#banner button", "Start")
	p.sees("h1", "started")
	p.press(rows+" button", "Pause")
	p.sees(rows+" button:focus", "Resume")
	p.run(chromedp.KeyEvent("\r"))
	p.sees(rows+" .badge", "pending")
	p.press(rows+" button", "Run now")
	Eventually(p.t, "the job has run", func() bool { return p.job("hourly").Runs == 1 })
	p.press(rows+" a", "hourly")
	p.sees("#history tbody tr", "delivered")
	p.press("button", "Remove")
	p.sees("dialog button:focus", "Cancel")
	p.run(chromedp.KeyEvent(kb.Escape))
	p.counts("dialog", 0)
	p.job("hourly")
	p.press("button", "Remove")
	p.press("dialog button", "Remove")
	p.sees(".empty", "No jobs are scheduled")
	p.open("job?id=hourly")
	p.sees(".empty", "not scheduled")
	p.sees("#history tbody tr", "delivered")
}

func countsBeforeRemovingARange(p page) {
	from := time.Now().Truncate(time.Second).Add(time.Hour)
	to := from.Add(time.Hour - time.Millisecond)
	for _, due := range []time.Time{from.Add(-time.Millisecond), from, to, to.Add(time.Millisecond)} {
		p.add(payload.Spec{Target: "a", At: due})
	}
	p.open("jobs?from=" + payload.FormatTime(from) + "&to=" + payload.FormatTime(to))
	p.counts(rows, 2)
	p.press("button", "Remove a range")
	p.sees("dialog .notice", "2 jobs will be removed")
	p.until(`!document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true, cancelable: true}))`)
	p.add(payload.Spec{Target: "a", At: from})
	p.press("dialog button", "Remove 2 jobs")
	p.sees("dialog .notice", "3 jobs will be removed")
	if jobs := p.stats().Jobs; jobs != 5 {
		p.t.Errorf("%d jobs are left before the new count was confirmed, want 5", jobs)
	}
	p.press("dialog button", "Remove 3 jobs")
	p.sees(".toast", "Removed 3 jobs")
	if jobs := p.stats().Jobs; jobs != 2 {
		p.t.Errorf("%d jobs are left, want 2", jobs)
	}
}

func retriesADeadFiring(p page) {
	for _, failure := range []string{"card declined", "out of stock", "no such user"} {
		if err := p.kill("same-id", "work", failure).Unsubscribe(); err != nil {
			p.t.Fatal(err)
		}
	}
	p.receive("work", "")
	p.press("nav a", "Dead firings")
	p.counts(rows, 3)
	p.sees(rows, "out of stock")
	p.press(rows+" a", "same-id")
	p.sees(".notice", "card declined")
	p.sees("#payload", "last words")
	p.press("button", "Retry")
	p.counts(rows, 2)
	p.press(rows+" button", "Remove")
	p.press("dialog button", "Remove")
	p.counts(rows, 1)
	p.sees(rows, "no such user")
	p.press("button", "Retry all")
	p.press("dialog button", "Retry")
	p.sees(".empty", "No dead firings")
	Eventually(p.t, "both retries are delivered", func() bool { return strings.Count(p.do("GET", base+"history", "").body, `"delivered"`) == 2 })
}

func showsUsersTextAsText(p page) {
	const markup = `<i class="made">&amp;/../?#%</i>`
	p.open("events")
	p.sees("#stream", "Live")
	p.kill(markup, "failing", markup)
	p.add(payload.Spec{ID: markup, Target: "a", Delay: time.Hour, Headers: payload.Header{"X": {markup}}, Payload: []byte(markup)})
	id := url.QueryEscape(markup)
	for _, view := range [][2]string{
		{"events", rows + " .bad"}, {"dead", rows + " .bad"}, {"history", rows + " .muted"}, {"jobs", rows + " a"},
		{"job?id=" + id, "#payload"}, {"job?id=" + id, "dd code"}, {"edit?id=" + id, "h1"},
	} {
		p.open(view[0])
		p.sees(view[1], markup)
		p.counts(".made", 0)
	}
}

func keepsEventsBounded(p page) {
	p.open("events")
	p.sees("#stream", "Live")
	for n := range 20000 {
		p.publishEvent(payload.EventKinds()[n%7], fmt.Sprintf(`{"time":"2030-01-01T00:00:00Z","due":"2030-01-01T00:00:00Z","id":"flood-%d"}`, n))
	}
	p.publishEvent(payload.EventRejected, `{"time":"2030-01-01T00:00:00Z","error":"the last one"}`)
	p.sees(rows, "the last one")
	p.sees("#stream", "too quick to show")
	p.counts(rows, 200)

	if err := p.server.http.Close(); err != nil {
		p.t.Fatal(err)
	}
	p.sees("#stream", "Reconnecting")
	p.sees("#banner", "does not answer")
}

func asksForAToken(p page) {
	p.fill("[name=token]", "wrong\r")
	p.sees(".notice", "not one of this console's")
	p.fill("[name=token]", "right\r")
	p.sees("h1", "shop")
	p.press("nav a", "Live events")
	p.sees("#stream", "Live")
	p.open("jobs")
	p.sees("#banner", "does not open")
	p.press("button", "Sign out")
	p.sees("h1", "needs a token")
}
