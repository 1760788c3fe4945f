package bench

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

const (
	inFlight     = 1024
	payloadBytes = 256
	tag          = "customer-42"
	silence      = time.Minute // with nothing heard for this long, the rest is lost
)

// load is jobs to add. Each payload begins with the job's number and due time.
type load struct {
	jobs     int
	target   string             // the last token
	spread   bool               // Each job has a subject of its own, beneath the target.
	key      func(i int) string // Nil means that jobs have no key.
	tagged   func(i int) bool
	ack      time.Duration // If set, each firing must be confirmed within this long.
	due      func(i int) time.Time
	id       func(i int) string     // Nil means that each job gets a new one.
	expect   string                 // Each reply must hold this. Empty means that the job was created.
	op       payload.Op             // Empty means add.
	request  func(id string) []byte // This gives the JSON of an operation that takes it.
	every    int                    // If set, only one job in so many is to be received, and they are numbered among themselves.
	inFlight int                    // zero means 1,024
	size     int                    // zero means 256
	until    time.Time              // if set, adding stops then
}

// pattern matches the subjects of the load, without the contender's prefix.
func (l load) pattern() string {
	if l.spread {
		return l.target + ".*"
	}
	return l.target
}

func allAt(t time.Time) func(int) time.Time { return func(int) time.Time { return t } }

func farOff() func(int) time.Time {
	start := time.Now().Add(24 * time.Hour)
	return func(i int) time.Time { return start.Add(time.Duration(i) * 10 * time.Microsecond) }
}

// scattered spreads jobs over a span in a random order, which is the same each time.
func scattered(start time.Time, span time.Duration) func(int) time.Time {
	random := rand.New(rand.NewPCG(1, 1))
	return func(int) time.Time { return start.Add(time.Duration(random.Int64N(int64(span)))) }
}

// add sends a load, checks every reply, and returns the jobs accepted a second.
func (c *contender) add(l load) (float64, error) {
	window := make(chan struct{}, cmp.Or(l.inFlight, inFlight))
	var refusal atomic.Pointer[nats.Msg]
	expected := []byte(cmp.Or(l.expect, `"created"`))
	replies, err := c.nc.Subscribe(c.nc.NewInbox(), func(msg *nats.Msg) {
		if !bytes.Contains(msg.Data, expected) && (!bytes.Contains(msg.Data, []byte(`"seq"`)) || bytes.Contains(msg.Data, []byte(`"error"`))) {
			refusal.Store(msg)
		}
		<-window
	})
	if err != nil {
		return 0, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	enter := func() error {
		select {
		case window <- struct{}{}:
			return nil
		default:
		}
		select {
		case window <- struct{}{}:
			return nil
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-time.After(silence):
			return errors.New("adds went unanswered")
		}
	}
	msg, fill := c.addMessage(l)
	msg.Reply = replies.Subject
	began, sent := time.Now(), 0
	for ; sent < l.jobs && refusal.Load() == nil && (l.until.IsZero() || time.Now().Before(l.until)); sent++ {
		if err := enter(); err != nil {
			return 0, err
		}
		if fill(sent); sent%1_000_000 == 999_999 && l.jobs > 1_000_000 {
			c.say("added %d of %d", sent+1, l.jobs)
		}
		if err := c.nc.PublishMsg(msg); err != nil {
			return 0, err
		}
	}
	for range cap(window) {
		if err := enter(); err != nil {
			return 0, err
		}
	}
	if msg := refusal.Load(); msg != nil {
		return 0, fmt.Errorf("a request was refused: %s%s", msg.Header.Get("Status"), msg.Data)
	}
	return float64(sent) / time.Since(began).Seconds(), nil
}

// addMessage returns a request, and a function that makes it the one for a job.
func (c *contender) addMessage(l load) (*nats.Msg, func(i int)) {
	if l.request != nil {
		msg := &nats.Msg{Subject: payload.Subject(c.tenant, l.op)}
		return msg, func(i int) { msg.Data = l.request(l.id(i)) }
	}
	if l.id == nil {
		l.id = func(int) string { return uuid.NewString() }
	}
	msg := &nats.Msg{Data: make([]byte, cmp.Or(l.size, payloadBytes))}
	id, at, key, target := make([]string, 1), make([]string, 1), make([]string, 1), []string{c.prefix + "." + l.target}
	if c.ours {
		msg.Subject = payload.Subject(c.tenant, cmp.Or(l.op, payload.OpAdd))
		msg.Header = nats.Header{"Sched-Id": id, "Sched-At": at, "Sched-Target": target}
		if l.key != nil {
			msg.Header["Sched-Key"] = key
		}
		if l.ack != 0 {
			msg.Header.Set("Sched-Ack", payload.FormatDuration(l.ack))
		}
	} else {
		msg.Header = nats.Header{"Nats-Schedule": at, "Nats-Schedule-Target": {"fired." + l.target}}
	}
	return msg, func(i int) {
		due := l.due(i).Truncate(time.Millisecond)
		number := uint64(i)
		if l.every > 1 {
			if number /= uint64(l.every); i%l.every != 0 {
				number = math.MaxUint64
			}
		}
		binary.LittleEndian.PutUint64(msg.Data, number)
		binary.LittleEndian.PutUint64(msg.Data[8:], uint64(due.UnixNano()))
		if l.key != nil {
			key[0] = l.key(i)
		}
		if l.tagged != nil && l.tagged(i) {
			msg.Header.Set("Sched-Tags", tag)
		} else if l.tagged != nil {
			msg.Header.Del("Sched-Tags")
		}
		if l.spread {
			target[0] = fmt.Sprint(c.prefix, ".", l.target, ".", i)
		}
		if id[0], at[0] = l.id(i), payload.FormatTime(due); !c.ours {
			msg.Subject, at[0] = "schedule."+id[0], "@at "+at[0]
		}
	}
}

// timeToAdd guesses, generously, how long so many adds will take. The jobs that
// it tries with stay pending.
func (c *contender) timeToAdd(jobs int) (guess time.Duration, added int, err error) {
	added = min(max(jobs/10, 10), 30_000)
	rate, err := c.add(load{jobs: added, target: "later", due: farOff()})
	return time.Second + time.Duration(1.6*float64(jobs)/rate*float64(time.Second)), added, err
}

// errTooSlow spoils a measurement, since jobs fired before it could begin.
var errTooSlow = errors.New("the jobs came due before they had all been added: run it again on an idle machine")
