package console

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// restWorker is a worker that speaks REST, one request at a time.
type restWorker struct {
	*site
	request payload.Pull
}

func (w *restWorker) pull(running []string, results ...payload.Result) payload.Pulled {
	w.t.Helper()
	w.request.Received = w.request.Number
	w.request.Number++
	w.request.Free, w.request.Running, w.request.Results = 1-len(running), running, results
	return decode[payload.Pulled](w.do("POST", base+"pull", string(Must(json.Marshal(w.request)))).want(200))
}

// next reports some results, and pulls until a firing comes.
func (w *restWorker) next(results ...payload.Result) payload.PulledFiring {
	w.t.Helper()
	var firings []payload.PulledFiring
	Eventually(w.t, "a firing comes", func() bool {
		firings, results = w.pull(nil, results...).Firings, nil
		return len(firings) > 0
	})
	return firings[0]
}

func TestWorkerPullsOverREST(t *testing.T) {
	t.Parallel()
	s := startSite(t, Config{})
	s.do("POST", base+"pull", `{"worker":"w","subject":"mail.*","number":1}`).want(200, `{"firings":[],"interrupt":[]}`)
	w := restWorker{s, payload.Pull{Worker: "w", Subject: "mail.*", Number: 1}}
	due := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	s.add(payload.Spec{
		ID: "j", Target: "mail.send", At: due, Zone: "Asia/Tokyo", Key: "acme", Tags: []string{"a", "b"}, Attempts: 2,
		Headers: payload.Header{"Lang": {"de", "en"}}, Payload: []byte{0, 0xff},
	})

	first := w.next()
	Equal(t, "the firing", first, payload.PulledFiring{
		Ticket: first.Ticket, Subject: "mail.send", ID: first.ID, Job: "j", Due: payload.Time{Time: due}, Run: 1, Attempt: 1,
		Key: "acme", Tags: []string{"a", "b"}, Zone: "Asia/Tokyo", Ack: payload.Duration(payload.DefaultAck),
		Headers: payload.Header{"Lang": {"de", "en"}}, Payload: []byte{0, 0xff},
	})
	second := w.next(payload.Result{Ticket: first.Ticket, Error: "no stamp", RetryAfter: "1ms"})
	Equal(t, "the retry", []any{second.ID, second.Attempt, second.Last}, []any{first.ID, 2, true})

	s.add(payload.Spec{ID: "long", Target: "mail.send", Immediate: true})
	long := w.next(payload.Result{Ticket: second.Ticket})
	s.do("DELETE", base+"jobs/long?interrupt=true", "").want(200, `"in_flight":1`)
	Equal(t, "the interrupts", w.pull([]string{long.Ticket}).Interrupt, []string{long.Ticket})
	s.do("GET", base+"history?id=j", "").want(200, `"attempts":2,"outcome":"delivered","confirmed":true`)
}

func TestBadPullsAreRefused(t *testing.T) {
	t.Parallel()
	full, read := strings.Repeat("f", 32), strings.Repeat("r", 32)
	s := startSite(t, Config{Token: full, ReadToken: read})
	const sound = `{"worker":"w","subject":"a","number":1`
	s.do("POST", base+"pull", sound+"}", "Authorization: Bearer "+read).want(403, "read-only")
	s.do("POST", "/v1/tenants/absent/pull", sound+"}", "Authorization: Bearer "+full).want(503, "no scheduler serves")
	for body, want := range map[string]string{
		``:                             "invalid_worker",
		`{"worker":"w","number":1}`:    "invalid_subject",
		sound + `,"received":1}`:       "invalid_number",
		sound + `,"result":[]}`:        "result",
		sound + `,"running":["junk"]}`: "ticket",
	} {
		s.do("POST", base+"pull", body, "Authorization: Bearer "+full).want(400, want)
	}
}

func TestWaitingPullsHoldUpNeitherRequestsNorShutdown(t *testing.T) {
	s := startSite(t, Config{})
	// This tenant leaves every pull waiting.
	pulls := Must(s.nc.SubscribeSync(payload.Subject("mute", payload.OpPull)))
	Must(s.nc.Subscribe(payload.Subject("mute", payload.OpStats), func(msg *nats.Msg) { Check(msg.Respond([]byte("{}"))) }))
	var workers sync.WaitGroup
	var last answer
	for i := range maxRequestsPerTenant {
		workers.Go(func() {
			s.do("POST", "/v1/tenants/mute/pull", `{"worker":"`+strconv.Itoa(i)+`","subject":"a","number":1}`).want(504)
		})
	}
	for range maxRequestsPerTenant {
		Must(pulls.NextMsg(Patience))
	}
	s.do("GET", "/v1/tenants/mute/stats", "").want(200)

	workers.Go(func() { last = s.do("POST", "/v1/tenants/mute/pull", `{"worker":"last","subject":"a","number":1}`) })
	Must(pulls.NextMsg(Patience))
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	Check(s.server.Shutdown(ctx))
	workers.Wait()
	last.want(504, "shutting down")
}
