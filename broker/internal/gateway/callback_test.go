package gateway_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

var loopbackOnly = service.Config{CallbackHosts: []string{"127.0.0.1"}}

func serveHTTP(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestCallbackRequests(t *testing.T) {
	r := start(t, service.Config{CallbackHosts: []string{"127.0.0.1"}, CallbackSecret: "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3"})
	calls := make(chan string, 1)
	url := serveHTTP(t, func(_ http.ResponseWriter, req *http.Request) {
		id := req.Header.Get("Nats-Msg-Id")
		if id == "" || req.Header.Get("Idempotency-Key") != id || req.Header.Get("Webhook-Signature") == "" || req.Header.Get("Sched-Fired-Run") != "1" {
			t.Errorf("the headers are %v", req.Header)
		}
		calls <- req.Method + " " + req.RequestURI + " " + string(Must(io.ReadAll(req.Body))) + " " + req.Header.Get("Trace")
	})
	for _, c := range [][3]string{{"hi", "Trace:1", "POST /p?q=1 hi 1"}, {"", "Trace:2", "GET /p?q=1  2"}, {"hi", "Sched-Method:put", "PUT /p?q=1 hi "}} {
		r.ask("add", c[0], "Sched-Target:"+url+"/p?q=1", "Sched-Delay:0", c[1]).has()
		Equal(t, "the call", <-calls, c[2])
	}
	r.await("stats", "", "jobs", "0")
	r.add("x", url, "Sched-Delay:1s", "Host:elsewhere").refused("invalid_headers", "Host")
}

func TestCallbackHostIsCheckedAtEveryStep(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	allowed := serveHTTP(t, func(http.ResponseWriter, *http.Request) { t.Error("a host that is no longer allowed was called") })
	other := serveHTTP(t, func(http.ResponseWriter, *http.Request) { t.Error("another port was called") })
	running, u := s.serve(service.Config{CallbackHosts: []string{strings.TrimPrefix(allowed, "http://")}}), s.dial("default")
	u.add("x", other, "Sched-Delay:0").refused("forbidden", "--allow-callback")
	u.ask("batch", `{"jobs":[{"delay":"0","target":"`+other+`"}]}`).refused("forbidden")
	u.ask("import", `{"jobs":[{"delay":"0","target":"`+other+`"}]}`).refused("forbidden")
	u.add("x", allowed, "Sched-Delay:1h", "Sched-Attempts:1").has()
	u.ask("update", `{"id":"x","target":"`+other+`"}`).refused("forbidden")
	Check(stop(running))
	s.serve(service.Config{})
	dead := u.events("dead")
	u.ask("run", `{"id":"x"}`).has()
	Equal(t, "the cause is named", strings.Contains(dead.next().field("error"), "not allowed"), true)
}

func TestCallbackFollowsNoRedirectAndHonoursRetryAfter(t *testing.T) {
	r := start(t, loopbackOnly)
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		switch req.URL.Path {
		case "/moved":
			http.Redirect(w, req, "/elsewhere", http.StatusTemporaryRedirect)
		case "/busy":
			w.Header().Set("Retry-After", "120")
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			t.Error("a redirect was followed")
		}
	})
	r.add("moved", url+"/moved", "Sched-Delay:0").has()
	r.add("busy", url+"/busy", "Sched-Delay:0").has()
	r.Advance(0)
	r.get("moved").has("state=retrying", "retry_at="+at(time.Second))
	r.get("busy").has("state=retrying", "retry_at="+at(2*time.Minute))
}

func TestSlowCallbackNeverOverlapsItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	var running, calls atomic.Int32
	ticks := make(chan struct{})
	url := serveHTTP(t, func(http.ResponseWriter, *http.Request) {
		if running.Add(1) > 1 {
			t.Error("two calls at once")
		}
		// Another job with the same period shows that this one has come due again.
		for range 3 {
			<-ticks
		}
		running.Add(-1)
		calls.Add(1)
	})
	s.serve(loopbackOnly)
	u := s.dial("default")
	u.handle("tick", func(*nats.Msg) {
		select {
		case ticks <- struct{}{}:
		default:
		}
	})
	u.add("tick", "tick", "Sched-Period:20ms").has()
	u.add("x", url, "Sched-Period:20ms", "Sched-Limit:5").has()
	u.await("stats", "", "jobs", "1")
	Equal(t, "calls", calls.Load(), 5)
}

func TestHangingCallbackDelaysNothingElse(t *testing.T) {
	r := start(t, loopbackOnly)
	release, hanging := make(chan struct{}), make(chan struct{}, 2)
	defer close(release)
	url := serveHTTP(t, func(_ http.ResponseWriter, req *http.Request) {
		if strings.HasPrefix(req.Header.Get("Sched-Fired-Job"), "hangs") {
			hanging <- struct{}{}
			<-release
		}
	})
	r.add("hangs", url, "Sched-Delay:0", "Sched-Ack:1h").has()
	<-hanging
	r.listen("a")
	r.add("same URL", url, "Sched-Delay:0").has()
	r.add("subject", "a", "Sched-Delay:0").has()
	r.await("list", "", "jobs.*.id", "hangs")

	r.add("hangs briefly", url, "Sched-Delay:0", "Sched-Ack:50ms").has()
	r.await("get", `{"id":"hangs briefly"}`, "state", "retrying")
}

func TestCallbackCredentialsStayHidden(t *testing.T) {
	r := start(t, loopbackOnly)
	const secret = "hunter2Hunter2hunter2"
	var authorized atomic.Int32
	url := serveHTTP(t, func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password == secret && req.Header.Get("X-Api-Key") == secret && req.RequestURI == "/hook/"+secret+"?key="+secret {
			authorized.Add(1)
		}
		http.Error(w, secret, http.StatusInternalServerError)
	})
	target := strings.Replace(url, "//", "//me:"+secret+"@", 1) + "/hook/" + secret + "?key=" + secret
	events := r.events("*")
	r.add("x", target, "Sched-Period:1m", "Sched-Attempts:1", "X-Api-Key:"+secret).has()
	Check(r.nc.PublishMsg(r.message("add", "", "Sched-Target:"+target+" x", "Sched-Delay:1s")))
	Check(r.nc.PublishMsg(r.message("add", "", "Sched-Target:"+strings.Replace(target, "http", "ftp", 1), "Sched-Delay:1s")))
	shown := r.get("x").has()
	// An edit that sends back what it was shown keeps the credentials.
	updated := r.ask("update", `{"id":"x","target":"`+shown.field("target")+`","headers":`+shown.field("headers")+`}`).has()
	r.Advance(time.Minute)
	Equal(t, "calls with every credential", authorized.Load(), 1)

	seen := []reply{
		shown, updated, r.ask("list", "").has("total=1"), r.ask("list", `{"state":"dead"}`).has("total=1"),
		r.ask("history", "").has("firings.#=1"), r.ask("run", `{"id":"x"}`).has(),
	}
	for len(seen) == 6 || seen[len(seen)-1].field("kind") != "dead" {
		seen = append(seen, events.next())
	}
	for _, message := range seen {
		if strings.Contains(string(message.Data), secret) {
			t.Errorf("a credential shows in %s", message.Data)
		}
	}
	Equal(t, "a credential is in the log", strings.Contains(r.log.String(), secret), false)
	r.ask("export", `{"limit":1}`).has("jobs.0.target=" + target)
}
