package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/natsched/natsched/payload"
)

const (
	streamBacklog = 4096 // events that wait for a slow reader
	streamTick    = time.Second
	keepAlive     = 15 * time.Second
)

// feed holds the events that one reader has yet to get. What does not fit is
// counted and dropped, so a reader never holds up the NATS connection.
type feed struct {
	// By subject. Each kind has its own limit, so that a flood of one hides no other.
	limits  map[string]*rate.Limiter
	backlog chan *nats.Msg
	dropped atomic.Int64
}

func newFeed(tenant string, q query) (*feed, error) {
	limit, burst := rate.Inf, 0
	if text := q["rate"]; text != "" {
		var err error
		if burst, err = strconv.Atoi(text); err != nil || burst < 1 {
			return nil, payload.Invalid("rate", "%s is not a whole number from 1: give events a second", payload.Quote(text))
		}
		limit = rate.Limit(burst)
	}
	kinds, err := parseKinds(q["kind"])
	if err != nil {
		return nil, err
	}
	f := &feed{limits: map[string]*rate.Limiter{}, backlog: make(chan *nats.Msg, streamBacklog)}
	for _, kind := range kinds {
		f.limits[payload.EventSubject(tenant, kind)] = rate.NewLimiter(limit, burst)
	}
	return f, nil
}

func parseKinds(list string) ([]payload.EventKind, error) {
	if list == "" {
		return payload.EventKinds(), nil
	}
	var kinds []payload.EventKind
	for name := range strings.SplitSeq(list, ",") {
		kind := payload.EventKind(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(payload.EventKinds(), kind) {
			return nil, payload.Invalid("kind", "%s is not known: use any of %q, with commas between", payload.Quote(name), payload.EventKinds())
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}

func (f *feed) offer(msg *nats.Msg) {
	limit, wanted := f.limits[msg.Subject]
	if !wanted {
		return
	}
	if limit.Allow() {
		select {
		case f.backlog <- msg:
			return
		default:
		}
	}
	f.dropped.Add(1)
}

// events streams a tenant's events as server-sent events.
func (a *api) events(w http.ResponseWriter, c *call) error {
	feed, err := newFeed(c.tenant, c.query)
	if err != nil {
		return err
	}
	if err := a.streams.take(c.tenant); err != nil {
		return err
	}
	defer a.streams.release(c.tenant)
	sub, err := a.conn.get().Subscribe(payload.EventSubject(c.tenant, "*"), feed.offer)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only once the connection is closed
	// A misspelt tenant must not look like a quiet one. The reply also proves
	// that the server has the subscription.
	if _, err := a.request(c, payload.OpStats, nil, nil); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // Without this, nginx holds the events back.
	if c.Method != http.MethodHead {
		a.stream(w, c, feed)
	}
	return nil
}

func (a *api) stream(w http.ResponseWriter, c *call, feed *feed) {
	tick := time.NewTicker(streamTick)
	defer tick.Stop()
	var sent time.Time
	out := bytes.NewBufferString(": connected\n\n")
	for {
		if out.Len() > 0 {
			if sent = time.Now(); flush(w, out) != nil {
				return
			}
		}
		select {
		case <-c.Context().Done():
			return
		case <-a.closing.Done():
			return
		case msg := <-feed.backlog:
			appendEvent(out, msg)
			for range len(feed.backlog) {
				appendEvent(out, <-feed.backlog)
			}
		case <-tick.C:
			if dropped := feed.dropped.Swap(0); dropped > 0 {
				fmt.Fprintf(out, "event: dropped\ndata: {\"count\":%d}\n\n", dropped)
			} else if time.Since(sent) > keepAlive {
				out.WriteString(": still here\n\n")
			}
		}
	}
}

// appendEvent compacts the JSON, since any NATS client may publish on the
// subject and a line break would start an event of its own.
func appendEvent(out *bytes.Buffer, msg *nats.Msg) {
	start := out.Len()
	fmt.Fprintf(out, "event: %s\ndata: ", msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:])
	if json.Compact(out, msg.Data) != nil {
		out.Truncate(start)
		return
	}
	out.WriteString("\n\n")
}

// flush gives up on a reader that has stopped reading.
func flush(w http.ResponseWriter, out *bytes.Buffer) error {
	control := http.NewResponseController(w)
	if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	if _, err := out.WriteTo(w); err != nil {
		return err
	}
	return control.Flush()
}
