package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// These tests script the scheduler's replies, to reach failures that a real one gives only by chance.

func bareServer(t *testing.T, config string) *embedded.Server {
	t.Helper()
	cfg := embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: slog.New(slog.DiscardHandler)}
	if config != "" {
		cfg.ConfigFile = filepath.Join(t.TempDir(), "nats.conf")
		if err := os.WriteFile(cfg.ConfigFile, []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server := Must(embedded.Start(cfg))
	t.Cleanup(server.Shutdown)
	return server
}

const silence = "silence"

// script answers requests in turn, each with a JSON body, an error code or silence. The last answer repeats.
type script struct {
	mu  sync.Mutex
	ids []string
}

func play(nc *nats.Conn, answers ...string) *script {
	s := &script{}
	Must(nc.Subscribe("sched.default.*", func(msg *nats.Msg) {
		s.mu.Lock()
		answer := answers[min(len(s.ids), len(answers)-1)]
		s.ids = append(s.ids, msg.Header.Get(payload.HeaderMsgID))
		s.mu.Unlock()
		reply := &nats.Msg{Subject: msg.Reply, Data: []byte(answer)}
		if answer[0] != '{' {
			reply.Header = nats.Header{payload.HeaderError: {answer}}
			reply.Data = Must(json.Marshal(payload.ErrorReply{Error: payload.Errorf(payload.Code(answer), "scripted")}))
		}
		if answer != silence {
			_ = nc.PublishMsg(reply)
		}
	}))
	return s
}

func (s *script) seen() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ids
}

func addPipelined(ctx context.Context, c *client.Client, spec client.Spec) (added client.Added, err error) {
	p := Must(c.Pipeline(client.PipelineConfig{OnResult: func(_ client.Spec, result client.Added, _ error) { added = result }}))
	defer p.Close()
	if err := p.Add(ctx, spec); err != nil {
		return added, err
	}
	err = p.Wait(context.WithoutCancel(ctx))
	return added, err
}

type adder func(context.Context, client.Spec) (client.Added, error)

// bothWays runs a test with Client.Add and with a pipeline.
func bothWays(t *testing.T, name string, test func(t *testing.T, adderOf func(*client.Client) adder)) {
	t.Run(name+"/waiting", func(t *testing.T) {
		t.Parallel()
		test(t, func(c *client.Client) adder { return c.Add })
	})
	t.Run(name+"/pipelined", func(t *testing.T) {
		t.Parallel()
		test(t, func(c *client.Client) adder {
			return func(ctx context.Context, spec client.Spec) (client.Added, error) { return addPipelined(ctx, c, spec) }
		})
	})
}

func TestAddIsResentUnderOneID(t *testing.T) {
	t.Parallel()
	const created, duplicate = `{"id":"a","status":"created"}`, `{"id":"a","status":"duplicate","next":"2030-01-01T00:00:00Z","first_status":"replaced"}`
	for name, test := range map[string]struct {
		answers   []string
		requestID string
		status    payload.Status
		err       error
	}{
		"failover":            {answers: []string{"unavailable", "overloaded", created}, status: payload.StatusCreated},
		"lost reply":          {answers: []string{silence, duplicate}, status: payload.StatusReplaced},
		"unknown outcome":     {answers: []string{"outcome_unknown", duplicate}, status: payload.StatusReplaced},
		"caller's own id":     {answers: []string{duplicate}, requestID: "mine", status: payload.StatusDuplicate},
		"refusal":             {answers: []string{"unavailable", "full"}, err: client.ErrFull},
		"refusal after doubt": {answers: []string{"outcome_unknown", "unavailable", "full"}, err: client.ErrOutcomeUnknown},
	} {
		bothWays(t, name, func(t *testing.T, adderOf func(*client.Client) adder) {
			nc := Must(bareServer(t, "").Connect())
			s := play(nc, test.answers...)
			spec := inAnHour("a")
			spec.RequestID = test.requestID
			added, err := adderOf(Must(client.New(nc, "default")))(t.Context(), spec)
			wantError(t, err, test.err)
			Equal(t, "status", added.Status, test.status)
			Equal(t, "claims that nothing changed", errors.Is(err, client.ErrFull), errors.Is(test.err, client.ErrFull))
			ids := s.seen()
			Equal(t, "tries", len(ids), len(test.answers))
			for _, id := range ids {
				if id == "" || id != ids[0] {
					t.Errorf("request ids = %q", ids)
				}
			}
		})
	}
}

func TestOnlyHarmlessRequestsAreResentInDoubt(t *testing.T) {
	t.Parallel()
	server := bareServer(t, "")
	for _, test := range []struct {
		op     payload.Op
		body   string
		resent bool
	}{
		{payload.OpGet, "", true}, {payload.OpStandby, "", true}, {payload.OpBatch, "", true},
		{payload.OpRemove, `{"dry_run":true}`, true}, {payload.OpRemove, "", false}, {payload.OpRun, `{"dry_run":true}`, false},
		{payload.OpUpdate, "", false}, {payload.OpPause, "", false}, {payload.OpResume, "", false}, {payload.OpRetry, "", false},
		{payload.OpReplay, "", false}, {payload.OpImport, "", false}, {payload.OpUnregister, "", false},
	} {
		nc := Must(server.Connect())
		play(nc, "unavailable", "outcome_unknown", "{}")
		_, err := Must(client.New(nc, "default")).Request(t.Context(), test.op, nil, []byte(test.body))
		if test.resent && err != nil || !test.resent && !errors.Is(err, client.ErrOutcomeUnknown) {
			t.Errorf("%s %s: %v", test.op, test.body, err)
		}
		nc.Close()
		Eventually(t, "the script has left", func() bool {
			return errors.Is(errOf(Must(server.Connect()).Request("sched.default.get", nil, time.Second)), nats.ErrNoResponders)
		})
	}
}

func TestContextEndingMidRequest(t *testing.T) {
	t.Parallel()
	nc := Must(bareServer(t, "").Connect())
	s := play(nc, silence)
	c := Must(client.New(nc, "default"))
	for i, test := range []struct {
		op   payload.Op
		want error
	}{{payload.OpAdd, client.ErrOutcomeUnknown}, {payload.OpRemove, client.ErrOutcomeUnknown}, {payload.OpGet, client.ErrUnavailable}} {
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- errOf(c.Request(ctx, test.op, nil, nil)) }()
		Eventually(t, "the request arrives", func() bool { return len(s.seen()) > i })
		cancel()
		err := receive(t, result)
		wantError(t, err, test.want)
		wantError(t, err, context.Canceled)
		wantError(t, errOf(c.Request(ctx, test.op, nil, nil)), client.ErrUnavailable)
	}
}

func TestSchedulingAFiringAgainGetsAnIDOfItsOwn(t *testing.T) {
	t.Parallel()
	nc := Must(bareServer(t, "").Connect())
	s := play(nc, "{}")
	header := client.Header{"sched-fired-job": {"a"}, payload.HeaderMsgID: {"firing-1"}}
	Must(Must(client.New(nc, "default")).Request(t.Context(), payload.OpAdd, header, nil))
	if id := s.seen()[0]; id == "" || id == "firing-1" || len(header) != 2 {
		t.Errorf("request id = %q, and the caller's headers are %v", id, header)
	}
}

func TestNobodyServesTheTenant(t *testing.T) {
	t.Parallel()
	wantError(t, errOf(client.New(nil, "")), client.ErrInvalid)
	bothWays(t, "unknown", func(t *testing.T, adderOf func(*client.Client) adder) {
		c := Must(client.New(Must(bareServer(t, "").Connect()), "shpo", client.WithTimeout(time.Hour)))
		_, err := adderOf(c)(t.Context(), inAnHour("a"))
		wantError(t, err, client.ErrNotServed)
		wantError(t, err, client.ErrUnavailable)
		if !strings.Contains(err.Error(), `"shpo"`) {
			t.Errorf("%q does not name the tenant", err)
		}
	})
	bothWays(t, "failing over", func(t *testing.T, adderOf func(*client.Client) adder) {
		nc := Must(bareServer(t, "").Connect())
		Must(nc.Subscribe(payload.PingSubject("default"), func(msg *nats.Msg) { _ = msg.Respond(nil) }))
		time.AfterFunc(2*time.Second, func() { play(nc, "{}") })
		Must(adderOf(Must(client.New(nc, "default")))(t.Context(), inAnHour("a")))
	})
}

func TestPermissionsGiveForbidden(t *testing.T) {
	t.Parallel()
	const config = `authorization { users: [
		{user: mute, password: x, permissions: {publish: {deny: "sched.>"}, subscribe: {deny: "sched.>"}}}
		{user: deaf, password: x, permissions: {subscribe: {deny: "_INBOX.>"}}}
	]}`
	connect := func(server *embedded.Server, user string) *client.Client {
		nc := Must(server.Connect(nats.UserInfo(user, "x"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
		return Must(client.New(nc, "default", client.WithTimeout(time.Hour)))
	}
	bothWays(t, "publish", func(t *testing.T, adderOf func(*client.Client) adder) {
		c := connect(bareServer(t, config), "mute")
		for range 2 {
			wantError(t, errOf(adderOf(c)(t.Context(), inAnHour("a"))), client.ErrForbidden)
		}
		wantError(t, errOf(c.Listen(t.Context(), func(client.Event) {})), client.ErrForbidden)
	})
	bothWays(t, "replies", func(t *testing.T, adderOf func(*client.Client) adder) {
		c := connect(bareServer(t, config), "deaf")
		_, err := adderOf(c)(t.Context(), inAnHour("a"))
		wantError(t, err, client.ErrOutcomeUnknown)
		if !strings.Contains(err.Error(), "forbid") {
			t.Errorf("%q does not give the cause", err)
		}
		wantError(t, errOf(c.Stats(t.Context())), client.ErrForbidden)
	})
}

func TestWhatHeadersCannotCarryIsNotSent(t *testing.T) {
	t.Parallel()
	bothWays(t, "add", func(t *testing.T, adderOf func(*client.Client) adder) {
		nc := Must(bareServer(t, "").Connect())
		s := play(nc, "{}")
		add := adderOf(Must(client.New(nc, "default")))
		for _, spoil := range []func(*client.Spec){
			func(s *client.Spec) { s.ID = "a\r\nSched-Delay: 1s" },
			func(s *client.Spec) { s.RequestID = "a\nb" },
			func(s *client.Spec) { s.Headers = client.Header{"Note": {"a\nb"}} },
			func(s *client.Spec) { s.Headers = client.Header{"sched-cron": {"* * * * *"}} },
			func(s *client.Spec) { s.Headers = client.Header{"a b": {"c"}} },
			func(s *client.Spec) { s.Delay, s.Cron = -time.Second, "@daily" },
		} {
			spec := inAnHour("a")
			spoil(&spec)
			wantError(t, errOf(add(t.Context(), spec)), client.ErrInvalid)
		}
		large := inAnHour("a")
		large.Payload = make([]byte, nc.MaxPayload()-10)
		wantError(t, errOf(add(t.Context(), large)), client.ErrTooLarge)
		Must(add(t.Context(), inAnHour("a")))
		Equal(t, "requests sent", len(s.seen()), 1)

		nc.Close()
		c := Must(client.New(nc, "default"))
		wantError(t, errOf(c.Stats(t.Context())), nats.ErrConnectionClosed)
	})
}

func TestPipelineBoundsAddsInFlight(t *testing.T) {
	t.Parallel()
	nc := Must(bareServer(t, "").Connect())
	play(nc, silence)
	p := Must(Must(client.New(nc, "default")).Pipeline(client.PipelineConfig{MaxInFlight: 2}))
	blocked := func(id string) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		wantError(t, p.Add(ctx, inAnHour(id)), context.DeadlineExceeded)
	}
	wantError(t, p.Add(t.Context(), inAnHour("a")), nil)
	blocked("a")
	wantError(t, p.Add(t.Context(), inAnHour("b")), nil)
	blocked("c")
	p.Close()
	wantError(t, p.Wait(t.Context()), client.ErrOutcomeUnknown)
	wantError(t, p.Add(t.Context(), inAnHour("d")), client.ErrClosed)
}

func TestClientDoesNotLinkTheServer(t *testing.T) {
	t.Parallel()
	deps := string(Must(exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()))
	if !strings.Contains(deps, "nats-io/nats.go\n") {
		t.Fatalf("go list printed %q", deps)
	}
	for _, heavy := range []string{"nats-server", "natsched/scheduler\n", "natsched/scheduler/internal/cron", "natsched/broker\n"} {
		if strings.Contains(deps, heavy) {
			t.Errorf("the client depends on %s", heavy)
		}
	}
}

// JetStream delivers a message to any reply subject, and the message keeps its own subject.
func TestPipelinePassesOverAMessageThatIsNoReply(t *testing.T) {
	t.Parallel()
	nc := Must(bareServer(t, "").Connect())
	t.Cleanup(nc.Close)
	js := Must(jetstream.New(nc))
	stream := Must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Subjects: []string{"s"}}))
	Must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "C"}))
	Must(js.Publish(t.Context(), "s", nil))
	adds := Must(nc.SubscribeSync("sched.default.add"))
	p := Must(Must(client.New(nc, "default")).Pipeline(client.PipelineConfig{}))
	defer p.Close()
	wantError(t, p.Add(t.Context(), inAnHour("a")), nil)

	add := Must(adds.NextMsgWithContext(t.Context()))
	// A second subscriber shows when the message has come.
	strays := Must(nc.SubscribeSync(add.Reply))
	wantError(t, nc.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.S.C", add.Reply, nil), nil)
	Equal(t, "subject", Must(strays.NextMsgWithContext(t.Context())).Subject, "s")
	wantError(t, add.Respond([]byte(`{"id":"a","status":"created"}`)), nil)
	wantError(t, p.Wait(t.Context()), nil)
}

func TestPipelineWindowCountsBytes(t *testing.T) {
	t.Parallel()
	nc := Must(nats.Connect(bareServer(t, "").URL()))
	defer nc.Close()
	play(nc, silence)
	pipeline := Must(Must(client.New(nc, payload.DefaultTenant)).Pipeline(client.PipelineConfig{}))
	defer pipeline.Close()
	large := client.Spec{Target: "a", Delay: time.Hour, Payload: make([]byte, 512<<10)}
	for range 32 {
		Check(pipeline.Add(t.Context(), large))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, pipeline.Add(ctx, large), context.DeadlineExceeded)
}
