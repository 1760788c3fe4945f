package console

import (
	"bufio"
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// follow opens an event stream. Each call of next gives an event, or "" at the end.
func (s *site) follow(query string) (next func() string, stop func()) {
	s.t.Helper()
	ctx, stop := context.WithTimeout(s.t.Context(), Patience)
	response := Must(http.DefaultClient.Do(s.request("GET", base+"events"+query, "").WithContext(ctx))) //nolint:bodyclose // closed when ctx ends
	s.t.Cleanup(stop)
	if response.Header.Get("Content-Type") != "text/event-stream" {
		s.t.Fatalf("the stream has status %s", response.Status)
	}
	lines := bufio.NewScanner(response.Body)
	return func() (event string) {
		for lines.Scan() && (event == "" || lines.Text() != "") {
			if line := lines.Text(); line != "" && line[0] != ':' {
				event += line + "\n"
			}
		}
		if err := lines.Err(); err != nil {
			s.t.Errorf("the stream broke off: %v", err)
		}
		return event
	}, stop
}

func (s *site) publishEvent(kind payload.EventKind, data string) {
	if err := s.nc.Publish(payload.EventSubject(payload.DefaultTenant, kind), []byte(data)); err != nil {
		s.t.Fatal(err)
	}
}

func TestEventsAreStreamedUntilShutdown(t *testing.T) {
	s := startSite(t, Config{})
	next, _ := s.follow("?kind=Removed,+dead")
	s.do("PUT", base+"jobs/7", someJob).want(201)
	s.do("DELETE", base+"jobs/7", "").want(200)
	if event := next(); !strings.HasPrefix(event, "event: removed\ndata: {") || !strings.Contains(event, `"id":"7"`) {
		t.Errorf("the first event is %q", event)
	}
	s.publishEvent(payload.EventDead, "not JSON\n\nevent: fired\ndata: {}")
	s.publishEvent(payload.EventDead, "{\n\n\"id\": \"8\"}")
	if event := next(); event != "event: dead\ndata: {\"id\":\"8\"}\n" {
		t.Errorf("line breaks in a message gave %q", event)
	}
	if err := s.server.Shutdown(t.Context()); err != nil || next() != "" {
		t.Errorf("Shutdown did not end the stream: %v", err)
	}
}

func TestFloodOfOneKindHidesNoOther(t *testing.T) {
	s := startSite(t, Config{})
	next, _ := s.follow("?rate=1")
	for range 1000 {
		s.publishEvent(payload.EventFired, "{}")
	}
	s.publishEvent(payload.EventDead, "{}")
	seen := map[string]int{}
	for seen["event: dead"] == 0 || seen["event: dropped"] == 0 {
		name, _, ok := strings.Cut(next(), "\n")
		if seen[name]++; !ok {
			t.Fatalf("the stream ended after %v", seen)
		}
	}
}

func TestSlowReaderHasABoundedBacklog(t *testing.T) {
	f := Must(newFeed("default", query{}))
	for range streamBacklog + 7 {
		f.offer(&nats.Msg{Subject: payload.EventSubject("default", payload.EventFired)})
	}
	if len(f.backlog) != streamBacklog || f.dropped.Load() != 7 {
		t.Errorf("%d events wait and %d were dropped", len(f.backlog), f.dropped.Load())
	}
}

func TestStreamsAreLimitedAndGivenBack(t *testing.T) {
	s := startSite(t, Config{})
	var stop func()
	for range maxStreamsPerTenant {
		_, stop = s.follow("")
	}
	s.do("GET", base+"events", "").want(429, "overloaded")
	s.do("GET", base+"stats", "").want(200)
	stop()
	Eventually(t, "a stream is free", func() bool { return s.do("HEAD", base+"events", "").status == 200 })
}
