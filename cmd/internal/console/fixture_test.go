package console

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/payload"
)

const (
	base = "/v1/tenants/default/"
)

var silent = slog.New(slog.DiscardHandler)

// site is a console in front of a real scheduler and a real NATS server.
type site struct {
	t      *testing.T
	nats   *embedded.Server
	nc     *nats.Conn
	svc    *service.Service
	server *Server
}

func startBroker(t *testing.T) *embedded.Server {
	broker := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: silent}))
	t.Cleanup(broker.Shutdown)
	return broker
}

func startSite(t *testing.T, cfg Config, tenants ...string) *site {
	t.Helper()
	return startInstance(t, startBroker(t), cfg, tenants...)
}

func startInstance(t *testing.T, broker *embedded.Server, cfg Config, tenants ...string) *site {
	t.Helper()
	return startService(t, broker, cfg, service.Config{Tenants: Each(tenants, func(name string) service.Tenant { return service.Tenant{Name: name} })})
}

func startService(t *testing.T, broker *embedded.Server, cfg Config, serving service.Config) *site {
	t.Helper()
	if cfg.Addr == "" {
		cfg.Addr = "127.0.0.1:0"
	}
	cfg.Logger, cfg.Version = silent, "dev"
	metrics := NewMetrics()
	serving.Logger, serving.Observer = silent, metrics
	s := &site{t: t, nats: broker, nc: Must(broker.Connect()), server: Must(Listen(cfg))}
	s.svc = Must(service.Open(t.Context(), s.nc, serving))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		http.DefaultClient.CloseIdleConnections()
		if err := s.server.Shutdown(ctx); err != nil {
			t.Errorf("shut the console down: %v", err)
		}
		if err := s.svc.Shutdown(ctx); err != nil {
			t.Errorf("shut the service down: %v", err)
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	if err := s.svc.WaitReady(ctx); err != nil {
		t.Fatal(err)
	}
	s.server.Serve(s.nc, s.svc, metrics)
	return s
}

type answer struct {
	t       *testing.T
	request *http.Request
	status  int
	header  http.Header
	body    string
}

// request labels its body as a form, as plain curl -d does. Headers are written "Name: value".
func (s *site) request(method, path, body string, headers ...string) *http.Request {
	r := Must(http.NewRequestWithContext(s.t.Context(), method, s.server.URL()+path, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
		if name == "Host" {
			r.Host = value
		}
	}
	return r
}

func (s *site) do(method, path, body string, headers ...string) answer {
	return s.send(s.request(method, path, body, headers...))
}

func (s *site) send(r *http.Request) answer {
	s.t.Helper()
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return answer{s.t, r, response.StatusCode, response.Header, string(Must(io.ReadAll(response.Body)))}
}

// want checks the status, and that the body holds each of the texts.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Fatalf("%s %s: status %d, want %d: %.400s", a.request.Method, a.request.URL, a.status, status, a.body)
	}
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("%s %s: %.2000s\nlacks %s", a.request.Method, a.request.URL, a.body, text)
		}
	}
	return a
}

func decode[T any](a answer) (value T) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &value); err != nil {
		a.t.Fatalf("%s: %v", a.body, err)
	}
	return value
}

func (s *site) client() *client.Client { return Must(client.New(s.nc, payload.DefaultTenant)) }

func (s *site) add(specs ...payload.Spec) {
	s.t.Helper()
	if _, err := s.client().Batch(s.t.Context(), specs); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) stats() payload.Stats { return Must(s.client().Stats(s.t.Context())) }

// receive subscribes to a subject and confirms what arrives, or fails it with the given error.
func (s *site) receive(subject, failure string) *nats.Subscription {
	sub := Must(s.nc.Subscribe(subject, func(msg *nats.Msg) {
		reply := nats.NewMsg(msg.Reply)
		if failure != "" {
			reply.Header.Set(payload.HeaderError, failure)
		}
		_ = msg.RespondMsg(reply) // a lost reply shows as a wrong count
	}))
	Must(s.nc.RTT())
	return sub
}

// kill makes a dead firing, and returns the subscriber that fails it.
func (s *site) kill(id, target, failure string) *nats.Subscription {
	s.t.Helper()
	before := s.stats().Dead
	sub := s.receive(target, failure)
	s.add(payload.Spec{ID: id, Target: target, Immediate: true, Ack: Patience, Attempts: 1, Payload: []byte("last words")})
	Eventually(s.t, "the firing is dead", func() bool { return s.stats().Dead > before })
	return sub
}

// keepBusy starts a worker with two places, whose handlers run until they are cancelled. It tells of each that is.
func (s *site) keepBusy(subject string) (cancelled <-chan string) {
	jobs := make(chan string, 16)
	worker := Must(s.client().Work(s.t.Context(), subject, func(ctx context.Context, firing client.Firing) error {
		select {
		case <-ctx.Done():
			jobs <- firing.Job
		case <-s.t.Context().Done():
		}
		return nil
	}, client.WorkerConfig{Concurrency: 2}))
	s.t.Cleanup(func() { _ = worker.Drain(s.t.Context()) }) // The context has ended, so this does not wait.
	return jobs
}
