package console

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	. "github.com/natsched/natsched/broker/expect"

	"github.com/natsched/natsched/payload"
)

const someJob = `{"target":"orders.timeout","delay":"1h","payload":"aGk="}`

func TestAnyIDHasAResource(t *testing.T) {
	s := startSite(t, Config{})
	for _, id := range []string{"plain", "a/b", "/", "a//b/", "../stats", ".", "..", "50% off?#", "a+b c", "%2F", "日本語", `<b>"x"</b>`} {
		location := s.do("POST", base+"jobs", fmt.Sprintf(`{"id":%q,"target":"a","delay":"1h"}`, id)).want(201).header.Get("Location")
		if got := decode[payload.Job](s.do("GET", location, "").want(200)); got.ID != id {
			t.Errorf("%s is job %q, want %q", location, got.ID, id)
		}
		s.do("PUT", location, someJob).want(200, `"replaced"`)
		s.do("PATCH", location, `{"target":"b","payload":null}`).want(200, `"target":"b"`)
		if got := Must(s.client().Get(t.Context(), id)); got.Target != "b" || len(got.Payload) != 0 {
			t.Errorf("after the patch, job %q is %+v", id, got)
		}
		s.do("DELETE", location, "").want(200, `"removed":1`)
		s.do("GET", location, "").want(404, `"code":"not_found"`)
	}
}

func TestRefusalsNameTheCauseAndChangeNothing(t *testing.T) {
	s := startSite(t, Config{})
	s.do("PUT", base+"jobs/kept", someJob).want(201)
	for _, c := range []struct {
		method, path, body string
		status             int
		text               string
	}{
		{"POST", "add", `{"target":"a","cron":"61 * * * *"}`, 400, "invalid_cron"},
		{"POST", "submit", `{"target":"a","cron":"61 * * * *"}`, 400, "invalid_cron"},
		{"POST", "submit", `{"target":"a","cron":"0 0 30 2 *"}`, 400, "never fires"},
		{"POST", "add", `{"target":"a","dealy":"1h"}`, 400, "dealy"},
		{"POST", "add", `target=a&delay=1h`, 400, "not valid JSON"},
		{"POST", "add", `null`, 400, "invalid_"},
		{"POST", "add", `{"target":"a","delay":"1h","headers":{"Sched-Id":"kept"}}`, 400, "invalid_headers"},
		{"POST", "add", `{"target":"a","delay":"1h","headers":{"A":"b\r\nSched-Id: kept"}}`, 400, "line break"},
		{"POST", "add", `{"id":"kept","target":"a","delay":"1h","if_exists":"fail"}`, 409, "exists"},
		{"PUT", "jobs/kept", `{"id":"other","target":"a","delay":"1h"}`, 400, "differs"},
		{"PATCH", "jobs/kept", `{"id":"other","target":"a"}`, 400, "differs"},
		{"GET", "jobs/%FF", "", 400, "invalid_id"},
		{"GET", "jobs?limit=ten", "", 400, "invalid_limit"},
		{"GET", "jobs?state=asleep", "", 400, "invalid_state"},
		{"GET", "events?kind=fried", "", 400, "invalid_kind"},
		{"GET", "events?rate=0", "", 400, "invalid_rate"},
		{"GET", "remove", "", 405, "use POST"},
		{"POST", "explode", "{}", 404, "not_found"},
		{"GET", "../a.b/stats", "", 400, "invalid_tenant"},
		{"GET", "../%3E/events", "", 400, "invalid_tenant"},
		// Each of these would remove the job if a part of it were passed over.
		{"DELETE", "jobs", "", 400, "exactly one"},
		{"DELETE", "jobs/", "", 400, "invalid_id"},
		{"DELETE", "jobs?all=true&dryrun=true", "", 400, "dryrun"},
		{"DELETE", "jobs?all=true&dry_run", "", 400, "invalid_dry_run"},
		{"DELETE", "jobs?all=true&dry_run=null", "", 400, "invalid_dry_run"},
		{"DELETE", "jobs?all=true&dry_run=yes", "", 400, "invalid_dry_run"},
		{"DELETE", "jobs?all=true&target=", "", 400, "invalid_target"},
		{"DELETE", "jobs?all=true&target=>&target=b", "", 400, "twice"},
		{"DELETE", "jobs?all=true&target=b;x", "", 400, "percent-encode"},
		{"DELETE", "jobs/kept", `{"dry_run":true}`, 400, "no body"},
		{"POST", "remove?dry_run=true", `{"all":true}`, 400, "dry_run"},
	} {
		decode[payload.ErrorReply](s.do(c.method, base+c.path, c.body).want(c.status, c.text))
	}
	s.do("GET", base+"jobs", "").want(200, `"total":1`, `"id":"kept","target":"orders.timeout"`)
}

func TestQueriesSelectJobs(t *testing.T) {
	s := startSite(t, Config{})
	noon := time.Date(time.Now().Year()+2, 1, 1, 12, 0, 0, 0, time.UTC)
	for n := range 5 {
		s.add(payload.Spec{ID: fmt.Sprint("job-", n), Target: fmt.Sprint("a.", n%2), At: noon.Add(time.Duration(n) * time.Hour)})
	}
	day := noon.Format(time.DateOnly)
	for query, total := range map[string]int{
		"target=a.0":                      3,
		"target=a.*&search=-4&cursor=":    1,
		"search=4":                        1,
		"to=" + day + "T14:00:00+01:00":   2,
		"to=" + day + "T14:00:00%2B01:00": 2,
		"to=" + day + "+13:00Z":           2,
	} {
		s.do("GET", base+"jobs?"+query, "").want(200, fmt.Sprintf(`"total":%d`, total))
	}
	first := decode[payload.JobPage](s.do("GET", base+"jobs?limit=4", ""))
	s.do("GET", base+"jobs?limit=4&cursor="+first.Cursor, "").want(200, `"jobs":[{"id":"job-4"`)
	s.do("DELETE", base+"jobs?all=true&target=a.1&dry_run=True", "").want(200, `"removed":2`)
	s.do("DELETE", base+"jobs?from="+day+"T12:00:00Z&to="+day+"T14:00:00Z", "").want(200, `"removed":3`)
	s.do("GET", base+"stats", "").want(200, `"jobs":2`)
}

func TestIdempotencyKeyAddsOnce(t *testing.T) {
	s := startSite(t, Config{})
	for op, body := range map[string]string{"add": someJob, "batch": `{"jobs":[` + someJob + `]}`, "submit": someJob} {
		s.do("POST", base+op, body, "Idempotency-Key: "+op).want(200)
		s.do("POST", base+op, body, "Idempotency-Key: "+op).want(200, `"duplicate"`)
	}
	Eventually(t, "there are three jobs", func() bool { return s.stats().Jobs == 3 })
}

func TestTraceContextReachesTheSubscriber(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	s := startSite(t, Config{})
	sub := Must(s.nc.SubscribeSync("traced"))
	for _, c := range []struct{ op, body, parent, state string }{
		{"jobs", `{"target":"traced","delay":"0"}`, parent, "a=1"},
		{"submit", `{"target":"traced","delay":"0"}`, parent, "a=1"},
		{"batch", `{"jobs":[{"target":"traced","delay":"0"}]}`, parent, "a=1"},
		{"add", `{"target":"traced","delay":"0","headers":{"traceparent":"its own"}}`, "its own", ""},
	} {
		s.do("POST", base+c.op, c.body, "Traceparent: "+parent, "Tracestate: a=1", "Authorization: Bearer private")
		got := Must(sub.NextMsg(Patience)).Header
		if got.Get("traceparent") != c.parent || got.Get("tracestate") != c.state || got.Get("Authorization") != "" {
			t.Errorf("after %s the subscriber got %v", c.op, got)
		}
	}
}

func TestLargePayloads(t *testing.T) {
	s := startSite(t, Config{})
	jobOf := func(content []byte) string {
		return `{"target":"a","delay":"1h","payload":"` + base64.StdEncoding.EncodeToString(content) + `"}`
	}
	limit := int(s.nc.MaxPayload())
	content := bytes.Repeat([]byte("<html>\xff\n"), limit*9/10/8)
	s.do("PUT", base+"jobs/large", jobOf(content)).want(201)
	got := s.do("POST", base+"payload", `{"id":"large"}`).want(200)
	if got.body != string(content) || got.header.Get("Content-Type") != "application/octet-stream" {
		t.Errorf("got %d bytes of %s, want the %d that were sent", len(got.body), got.header.Get("Content-Type"), len(content))
	}
	s.do("POST", base+"add", jobOf(make([]byte, limit+1))).want(413, "too_large")

	unsized := s.request("POST", base+"add", "")
	unsized.Body, unsized.ContentLength = io.NopCloser(strings.NewReader(strings.Repeat(" ", limit*3/2+1))), -1
	s.send(unsized).want(413, "too_large")
}

func TestAnyInstanceAnswersForAnyTenant(t *testing.T) {
	here := startSite(t, Config{}, "shop")
	there := startInstance(t, here.nats, Config{}, "mail")
	here.do("PUT", "/v1/tenants/mail/jobs/1", `{"target":"mail.send","delay":"1h"}`).want(201)
	here.do("GET", "/v1/tenants/mail/stats", "").want(200, `"jobs":1`, there.svc.Instance())
	here.do("GET", "/v1/tenants/nobody/stats", "").want(503, "nobody")
	here.do("GET", "/v1/tenants/nobody/events", "").want(503, "nobody")
}

func TestHealthFollowsTheService(t *testing.T) {
	s := startSite(t, Config{})
	s.do("GET", "/healthz", "").want(200)
	s.do("GET", "/readyz", "").want(200)
	if err := s.svc.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.do("GET", "/healthz", "").want(503)
	s.do("GET", "/readyz", "").want(503)
}

func TestAStoppedTenantLeavesTheInstanceReady(t *testing.T) {
	first := startSite(t, Config{}, "default", "shop")
	if err := first.svc.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := Must(jetstream.New(first.nc)).DeleteStream(t.Context(), "KV_natsched-jobs-shop"); err != nil {
		t.Fatal(err)
	}
	s := startInstance(t, first.nats, Config{}, "default", "shop")
	s.do("GET", "/readyz", "").want(200)
	s.do("GET", "/metrics", "").want(200, `natsched_fault{tenant="shop"} 1`)
}

func TestConsoleOutlivesALoweredMaxPayload(t *testing.T) {
	opts := &server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true}
	broker := Must(server.NewServer(opts.Clone()))
	broker.Start()
	defer broker.Shutdown()
	if !broker.ReadyForConnections(Patience) {
		t.Fatal("the server did not start")
	}
	conn := connection{nc: Must(nats.Connect(broker.ClientURL()))}
	defer conn.close()
	opts.MaxPayload = 128 << 10
	Check(broker.ReloadOptions(opts))
	// The server closes the connection, during the write or after it.
	_ = conn.get().Publish("large", make([]byte, 200_000))
	Eventually(t, "a connection knows the new limit", func() bool { return conn.get().IsConnected() && conn.get().MaxPayload() == 128<<10 })
}
