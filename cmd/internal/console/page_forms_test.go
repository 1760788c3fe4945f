package console

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

func createsAJobWithAPreview(p page) {
	p.sees(".empty", "No jobs are scheduled")
	p.sees("#leader", p.svc.Instance())
	p.run(chromedp.KeyEvent("n"))
	p.fill("[name=target]", "reports.build")
	p.fill("[name=id]", "weekly")
	p.fill("[name=at]", "2090-07-02 09:00")
	p.sees("#preview time[datetime^='2090-07-02T07:00']", "09:00")
	p.fill("[name=at]", "soon")
	p.sees("#preview .bad", `Start time "soon"`)
	p.fill("[name=delay]", "5m")
	p.counts("#preview li", 1)
	p.click("[value=cron]")
	p.fill("[name=cron]", "61 9 * * MON")
	p.press("button", "Create job")
	p.sees("[name=cron][aria-invalid=true]:focus", "")
	p.until("!" + element("[name=dialect]", ""))
	p.fill("[name=cron]", "0 30 9 13 * 1")
	p.sees("#preview .bad", "Dialect is needed")
	p.until(`!document.body.innerText.includes("Sched-")`)
	p.choose("[name=dialect]", "spring")
	p.counts("#preview li", 6)
	p.fill("[name=cron]", "30 9 * * MON")
	p.sees("#preview .description", "Monday")
	p.until("!" + element("[name=dialect]", ""))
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

func (p page) edit(id string) {
	p.t.Helper()
	p.open("edit?id=" + id)
	p.sees("#preview li", "")
}

func (p page) save(id string) payload.Job {
	p.t.Helper()
	p.press("button", "Save changes")
	p.sees("#why", "")
	return p.job(id)
}

func editsOnlyWhatChanged(p page) {
	const content = "one\r\ntwo"
	p.add(payload.Spec{ID: "j", Target: "a", Delay: time.Hour, Period: time.Hour, Repeat: new(2), Jitter: time.Second, Payload: []byte(content)})
	before := p.job("j")
	p.edit("j")
	p.fill("[name=headers]", "Mine: 1")
	p.do("PATCH", base+"jobs/j", `{"headers":{"By":"someone else"}}`).want(200)
	p.press("button", "Save changes")
	p.sees("#refusal", "has changed since you opened it")
	p.press("#refusal button", "Start again")
	p.sees("[name=headers]", "someone else")
	p.fill("[name=target]", "b")
	p.fill("[name=jitter]", "")
	p.sees(".changes", "Jitter")
	p.counts("#preview li", 3)
	job := p.save("j")
	if job.Target != "b" || job.Jitter != 0 || job.Headers.Get("By") == "" || string(job.Payload) != content || !job.Due.Equal(before.Due.Time) {
		p.t.Errorf("the job was %+v\nand is %+v", before, job)
	}

	p.edit("j")
	p.fill("[name=payload]", "/wA=")
	p.choose(".card header select", "text")
	p.click("[value=cron]")
	p.fill("[name=cron]", "@yearly")
	if job := p.save("j"); job.Period != 0 || job.HasDelay() || job.Repeat != nil || string(job.Payload) != "\xff\x00" {
		p.t.Errorf("the job is %+v", job)
	}
}

func keepsBoundsAcrossKinds(p page) {
	start := time.Now().Truncate(time.Second).Add(48 * time.Hour)
	p.add(payload.Spec{ID: "cron", Target: "a", Cron: "@hourly", Until: start, Limit: 5}, payload.Spec{ID: "once", Target: "a", At: start})
	for _, id := range []string{"cron", "once"} {
		p.edit(id)
		p.click("[value=period]")
		p.fill("[name=period]", "10m")
		p.sees(".changes", "10m")
		p.save(id)
	}
	cron, once := p.job("cron"), p.job("once")
	Equal(p.t, "the cron job", []any{cron.Cron, cron.Period, cron.Until.Unix(), cron.Limit}, []any{"", 10 * time.Minute, start.Unix(), 5})
	Equal(p.t, "the one-off", []any{once.Period, once.Next.Unix()}, []any{10 * time.Minute, start.Unix()})
}

func previewsARunningJob(p page) {
	p.receive("heard", "")
	next := time.Now().Truncate(time.Second).Add(30 * time.Minute)
	p.add(payload.Spec{ID: "j", Target: "heard", At: next.Add(-5 * time.Hour), Period: time.Hour})
	Eventually(p.t, "it has run", func() bool { return p.job("j").Runs == 1 })
	first := "li:first-child [datetime='" + payload.FormatTime(next) + "']"
	p.open("job?id=j")
	p.press("button", "Run now")
	p.sees("#story .badge", "run")
	p.sees(".ticks "+first, "")
	p.edit("j")
	p.fill("[name=until]", "+2h")
	p.counts("#preview li", 2)
	p.sees("#preview "+first, "")
}

func editsCalendars(p page) {
	p.press("nav a", "Calendars")
	p.press("button", "New calendar")
	p.fill("[name=name]", "office")
	p.click("[value=SAT]")
	p.fill("[name=windows]", "all night")
	p.press("dialog button", "Save")
	p.sees("dialog .bad", "Hours off")
	p.fill("[name=windows]", "18:00-08:00")
	p.press("dialog button", "Save")
	p.sees(rows, "Sat · 18:00-08:00")

	p.open("new")
	p.fill("[name=target]", "a")
	p.click("[value=every]")
	p.fill("[name=every]", "1 day")
	p.fill("[name=at]", "2090-07-01 07:00")
	p.press("summary", "calendar")
	p.fill("[name=calendar]", "office")
	p.choose("[name=off_day]", "next")
	p.sees("#preview li:first-child", "Sun Jul 2, 2090, 08:00")
	p.press("button", "Create job")
	p.sees(".job .description", "calendar office")

	p.open("calendars")
	p.press(rows+" button", "Edit")
	p.sees("dialog .notice", "1 job")
	p.do("POST", base+"set_calendar", `{"name":"office","weekdays":["MON"]}`).want(200)
	p.press("dialog button", "Save")
	p.sees("dialog .bad", "has changed since")
}

// startReceiver serves HTTPS with a certificate that this process trusts, and tells of each call's path and credential.
func startReceiver(t *testing.T) (*httptest.Server, <-chan string) {
	calls := make(chan string, 8)
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		calls <- r.URL.Path + " " + r.Header.Get("Authorization")
	}))
	t.Cleanup(receiver.Close)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", roots)
	return receiver, calls
}

func keepsACallbacksSecrets(p page, url string, calls <-chan string) {
	p.add(payload.Spec{ID: "j", Target: url + "/hush", Period: time.Hour, Headers: payload.Header{"Authorization": {"hush"}}})
	p.edit("j")
	p.fill("[name=headers]", "X-Key: REDACTED")
	p.sees("#preview .bad", `"X-Key"`)
	p.fill("[name=headers]", "Authorization: REDACTED\rAuthorization: more")
	p.sees("#preview .bad", `"Authorization"`)
	p.fill("[name=headers]", "Authorization: REDACTED\rX: y")
	p.fill("[name=target]", "a.subject\r")
	p.sees("#refusal", "would show and send")
	p.fill("[name=target]", url+"/REDACTED")
	p.save("j")
	p.press("button", "Run now")
	p.sees("#story .badge", "delivered")
	Equal(p.t, "the call", <-calls, "/hush hush")
	p.until(`!document.body.innerText.includes("hush")`)
	p.open("workers")
	p.sees(rows, url)
}
