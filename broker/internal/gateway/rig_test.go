package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
)

// These tests speak plain NATS and JSON, as a program in any language would.

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// at is the time so long after the epoch, as replies write it.
func at(d time.Duration) string { return epoch.Add(d).Format("2006-01-02T15:04:05.000Z") }

// newLog keeps everything, and shows it if the test fails.
func newLog(t testing.TB) (*Buffer, *slog.Logger) {
	log := new(Buffer)
	t.Cleanup(func() {
		if text := log.String(); t.Failed() {
			t.Log(text[max(0, len(text)-3000):])
		}
	})
	return log, slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// rig is a scheduler whose clock stands at the epoch until it is moved.
type rig struct {
	*brokertest.Broker
	user
	log *Buffer
}

func start(t *testing.T, cfg service.Config, opts ...brokertest.Option) *rig {
	t.Parallel()
	r := new(rig)
	r.log, cfg.Logger = newLog(t)
	cfg.ExactBackoff = true
	r.Broker = brokertest.Start(t, append(opts, brokertest.WithService(cfg), brokertest.StartingAt(epoch))...)
	r.user = user{t, r.Conn, r.Service().Tenants()[0]}
	return r
}

// site is a server on the real clock, for tests that set it up or start the scheduler themselves.
type site struct {
	t      testing.TB
	server *embedded.Server
	store  string
	log    *Buffer
	logger *slog.Logger
}

func newSite(t testing.TB, natsConfig string) *site {
	s := &site{t: t, store: t.TempDir()}
	s.log, s.logger = newLog(t)
	file := filepath.Join(t.TempDir(), "nats.conf")
	Check(os.WriteFile(file, []byte("server_name: test\n"+natsConfig), 0o600))
	_, measuring := t.(*testing.B)
	s.server = Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: s.store, ConfigFile: file, NoSync: !measuring, Logger: s.logger}))
	t.Cleanup(s.server.Shutdown)
	return s
}

func (s *site) dial(tenant string, opts ...nats.Option) user {
	nc := Must(nats.Connect(s.server.URL(), append(opts, nats.Timeout(Patience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...))
	s.t.Cleanup(nc.Close)
	return user{s.t, nc, tenant}
}

func (s *site) tryServing(nc *nats.Conn, cfg service.Config) (*service.Service, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cfg.Logger, cfg.Instance, cfg.Reclaim = s.logger, "only", true
	running, err := service.Open(ctx, nc, cfg)
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(func() { _ = stop(running) }) // a test that expects an error has had it
	return running, running.WaitReady(ctx)
}

func (s *site) serve(cfg service.Config) *service.Service {
	return Must(s.tryServing(Must(s.server.Connect()), cfg))
}

func stop(running *service.Service) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return running.Shutdown(ctx)
}

// user makes one tenant's requests.
type user struct {
	t      testing.TB
	nc     *nats.Conn
	tenant string
}

func (u user) in(tenant string) user { u.tenant = tenant; return u }

func (u user) js() jetstream.JetStream { return Must(jetstream.New(u.nc)) }

func (u user) stream(cfg jetstream.StreamConfig) jetstream.Stream {
	return Must(u.js().CreateOrUpdateStream(u.t.Context(), cfg))
}

// message takes headers as the nats command does: "Name:value".
func (u user) message(op, body string, headers ...string) *nats.Msg {
	msg := nats.NewMsg("sched." + u.tenant + "." + op)
	msg.Data = []byte(body)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ":")
		msg.Header.Add(name, value)
	}
	return msg
}

func (u user) send(msg *nats.Msg) reply {
	u.t.Helper()
	answer, err := u.nc.RequestMsg(msg, Patience)
	if err != nil {
		u.t.Fatalf("%s: %v", msg.Subject, err)
	}
	return reply{u.t, answer}
}

func (u user) ask(op, body string, headers ...string) reply {
	u.t.Helper()
	return u.send(u.message(op, body, headers...))
}

func (u user) add(id, target string, headers ...string) reply {
	u.t.Helper()
	return u.ask("add", id, append(headers, "Sched-Id:"+id, "Sched-Target:"+target)...)
}

func (u user) get(id string) reply {
	u.t.Helper()
	return u.ask("get", fmt.Sprintf(`{"id":%q}`, id))
}

// await repeats a request until a field of its reply has a value.
func (u user) await(op, body, path, want string) {
	u.t.Helper()
	Eventually(u.t, fmt.Sprintf("%s %s has %s=%s", op, body, path, want), func() bool {
		answer, err := u.nc.RequestMsg(u.message(op, body), Patience)
		return err == nil && reply{u.t, answer}.field(path) == want
	})
}

// reply is a message with a JSON body.
type reply struct {
	t testing.TB
	*nats.Msg
}

// field follows a path such as jobs.0.id. A last step of # counts a list, and * takes all its items.
func (r reply) field(path string) string { return follow(r.Data, path) }

func follow(value json.RawMessage, path string) string {
	step, rest, _ := strings.Cut(path, ".")
	var text string
	var members map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case path == "" && json.Unmarshal(value, &text) == nil:
		return text
	case path == "":
		return string(value)
	case json.Unmarshal(value, &members) == nil:
		return follow(members[step], rest)
	case json.Unmarshal(value, &items) != nil:
		return ""
	case step == "#":
		return strconv.Itoa(len(items))
	}
	var found []string
	for i, item := range items {
		if step == "*" || step == strconv.Itoa(i) {
			found = append(found, follow(item, rest))
		}
	}
	return strings.Join(found, " ")
}

// has checks for success, and for fields given as "path=value".
func (r reply) has(fields ...string) reply {
	r.t.Helper()
	if failure := r.Header.Get("Nats-Service-Error"); failure != "" {
		r.t.Fatalf("refused with %s: %s", r.field("error.code"), failure)
	}
	for _, field := range fields {
		if path, want, _ := strings.Cut(field, "="); r.field(path) != want {
			r.t.Errorf("want %s in %.600s", field, r.Data)
		}
	}
	return r
}

var statuses = map[string]string{"forbidden": "403", "not_found": "404", "exists": "409", "too_large": "413", "overloaded": "429", "full": "507"}

// refused checks a failure's code, its headers, and that its message holds some words.
func (r reply) refused(code string, words ...string) {
	r.t.Helper()
	status, ok := statuses[code]
	if !ok {
		status = "400"
	}
	message := r.field("error.message")
	if r.field("error.code") != code || r.Header.Get("Nats-Service-Error-Code") != status || r.Header.Get("Nats-Service-Error") != message {
		r.t.Errorf("got %v %.400s, want %s with status %s", r.Header, r.Data, code, status)
	}
	for _, word := range words {
		if !strings.Contains(message, word) {
			r.t.Errorf("%q does not mention %q", message, word)
		}
	}
}

// inbox is a subscriber that never replies by itself.
type inbox struct {
	user
	*nats.Subscription
}

func (u user) listen(subject string) inbox {
	sub := Must(u.nc.SubscribeSync(subject))
	Check(u.nc.Flush())
	return inbox{u, sub}
}

func (u user) events(kind string) inbox { return u.listen("sched." + u.tenant + ".events." + kind) }

func (u user) handle(subject string, handler nats.MsgHandler) *nats.Subscription {
	sub := Must(u.nc.Subscribe(subject, handler))
	Check(u.nc.Flush())
	return sub
}

func (in inbox) next() reply {
	in.t.Helper()
	msg, err := in.NextMsg(Patience)
	if err != nil {
		in.t.Fatalf("waiting on %s: %v", in.Subject, err)
	}
	return reply{in.t, msg}
}

// arrived takes all that the server has for the subscriber, and joins one header of each.
func (in inbox) arrived(header string) string {
	Check(in.nc.Flush())
	var values []string
	for waiting, _, _ := in.Pending(); waiting > 0; waiting-- {
		values = append(values, in.next().Header.Get(header))
	}
	return strings.Join(values, " ")
}
