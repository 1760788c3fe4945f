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
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

const rows = ".list tbody tr"

func TestPage(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(page){
		"create":       createsAJobWithAPreview,
		"edit":         editsOnlyWhatChanged,
		"kinds":        keepsBoundsAcrossKinds,
		"preview":      previewsARunningJob,
		"calendars":    editsCalendars,
		"keys":         keepsKeysTagsAndBackoffs,
		"workers":      showsWorkersAndHolds,
		"find":         findsJobsByChartAndSearch,
		"zoom":         zoomsInCalendarTime,
		"act":          pausesRunsAndRemoves,
		"double click": actsOnceOnADoubleClick,
		"remove range": removesNoMoreThanItCounted,
		"costs":        saysWhatAClickCosts,
		"lost reply":   saysWhenAReplyIsLost,
		"outage":       warnsAndRecovers,
		"dead":         retriesADeadFiring,
		"replay":       filtersAndReplaysHistory,
		"text":         showsUsersTextAsText,
		"flood":        keepsEventsBounded,
	} {
		t.Run(name, func(t *testing.T) { test(b.visit(startSite(t, Config{}))) })
	}
	t.Run("layout", func(t *testing.T) {
		fitsWideAndNarrowWindows(b.visit(startService(t, startBroker(t), Config{}, service.Config{Instance: "sched-1"})))
	})
	t.Run("token", func(t *testing.T) {
		asksForAToken(b.visit(startSite(t, Config{ReadToken: "look", TenantTokens: map[string]string{"shop": "right"}}, "default", "shop")))
	})
	t.Run("locked", func(t *testing.T) { b.visit(startSite(t, Config{RequireToken: true})).sees(".notice", "--http-token") })
	t.Run("standby", func(t *testing.T) {
		saysWhyItCannotStart(b.visit(startService(t, startBroker(t), Config{}, service.Config{Standby: true})))
	})
	t.Run("failover", func(t *testing.T) {
		leader := startSite(t, Config{})
		savesAcrossAFailover(b.visit(startInstance(t, leader.nats, Config{})), leader)
	})
	t.Run("callback", func(t *testing.T) {
		receiver, calls := startReceiver(t)
		s := startService(t, startBroker(t), Config{}, service.Config{CallbackHosts: []string{receiver.Listener.Addr().String()}})
		keepsACallbacksSecrets(b.visit(s), receiver.URL, calls)
	})
}

func (p page) job(id string) payload.Job { return Must(p.client().Get(p.t.Context(), id)) }

func pausesRunsAndRemoves(p page) {
	p.receive("heard", "")
	p.add(payload.Spec{ID: "hourly", Target: "heard", Period: time.Hour})
	p.press("button", "Stand by")
	p.press("dialog button", "Stand by")
	p.press("#banner button", "Start")
	p.sees("h1", "started")
	p.press(rows+" button", "Pause")
	p.sees(rows+" .badge", "paused")
	p.press(rows+" button", "Resume")
	p.sees(rows+" .badge", "pending")
	p.press(rows+" button", "Run now")
	Eventually(p.t, "the job has run", func() bool { return p.job("hourly").Runs == 1 })
	p.press(rows+" a", "hourly")
	p.sees("#story tr", "delivered")
	p.press("button", "Remove")
	p.sees("dialog button:focus", "Cancel")
	p.run(chromedp.KeyEvent(kb.Escape))
	p.counts("dialog", 0)
	p.job("hourly")
	p.press("button", "Remove")
	p.press("dialog button", "Remove")
	p.sees(".empty", "No jobs are scheduled")
	p.open("job?id=hourly")
	p.sees("#why", "Removed")
	p.sees("#story tr", "delivered")
}

func retriesADeadFiring(p page) {
	for _, failure := range []string{"card declined", "out of stock", "no such user"} {
		if err := p.kill("same-id", "work", failure).Unsubscribe(); err != nil {
			p.t.Fatal(err)
		}
	}
	p.receive("work", "")
	p.kill("same-id-too", "lone", "gave up")
	p.open("job?id=same-id")
	p.sees("#story tr:has(button)", "out of stock")
	p.press("#why a", "3 dead firings")
	p.counts(rows, 3)
	p.sees(rows, "out of stock")
	p.press(rows+" a", "same-id")
	p.sees(".notice", "card declined")
	p.sees("#payload", "last words")
	p.press(".heading button", "Retry")
	p.sees("h1", "Dead firings")
	p.counts(rows, 3)
	p.press(rows+" button", "Remove")
	p.press("dialog button", "Remove")
	p.counts(rows, 2)
	p.sees(rows, "no such user")
	p.fill("[name=target]", "work")
	p.counts(rows, 1)
	p.press("button", "Retry…")
	p.press("dialog button", "Retry 1 dead firing")
	p.sees(".empty", "No dead firing matches")
	p.open("job?id=same-id-too")
	p.sees("#why", "gave up")
	p.sees("#why button", "Retry")
	Eventually(p.t, "both retries are delivered", func() bool { return strings.Count(p.do("GET", base+"history", "").body, `"delivered"`) == 2 })
}

func filtersAndReplaysHistory(p page) {
	p.kill("doomed", "failing", "no")
	p.receive("heard", "")
	p.add(payload.Spec{ID: "old", Target: "heard", At: time.Now().Add(-3 * time.Hour)}, payload.Spec{ID: "plain", Target: "heard", Immediate: true})
	p.addMany(2, payload.Spec{Target: "heard", Immediate: true, Tags: []string{"vip"}})
	Eventually(p.t, "all have fired", func() bool { return p.stats().Jobs == 0 })
	p.open("history")
	p.choose("[name=outcome]", "delivered")
	p.counts(rows, 4)
	p.fill("[name=to]", "-1h")
	p.counts(rows, 1)
	p.press(rows+" button", "Replay")
	p.press("dialog button", "Replay 1 firing")
	p.sees(".toast", "Replaying 1 firing")
	p.fill("[name=to]", "now")
	p.fill("[name=tag]", "vip")
	p.counts(rows, 2)
	p.press("button", "Replay a range")
	p.press("dialog button", "Replay 2 firings")
	Eventually(p.t, "three are replayed", func() bool { return strings.Count(p.do("GET", base+"history", "").body, `"replayed"`) == 3 })
}

func showsUsersTextAsText(p page) {
	const markup = `<i class="made">&amp;/../?#%</i>`
	p.open("events")
	p.sees("#stream", "Live")
	p.kill(markup, "failing", markup)
	p.add(payload.Spec{ID: markup, Target: "a", Delay: time.Hour, Headers: payload.Header{"X": {markup}}, Payload: []byte(markup)})
	id := url.QueryEscape(markup)
	for _, view := range [][2]string{
		{"events", rows + " .bad"}, {"dead", rows + " .bad"}, {"history", rows + " .muted"}, {"jobs", rows + " a"}, {"workers", rows + " small"},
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
}
