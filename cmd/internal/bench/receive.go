package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// receiver is a subscriber that checks off each job of a load.
type receiver struct {
	ctx  context.Context
	stop func()
	all  chan struct{}

	mu           sync.Mutex
	due, arrived []int64 // by job; nanoseconds
	count, early int
	last         int64
}

// A consumer passes the payload of each firing on a subject to handle, until it is stopped.
type consumer func(c *contender, subject string, handle func(body []byte)) (stop func(), err error)

// listening is a plain subscriber.
func listening(c *contender, subject string, handle func(body []byte)) (stop func(), err error) {
	return subscribe(c.nc, subject, func(msg *nats.Msg) { handle(msg.Data) })
}

// confirming is a subscriber that replies to each firing.
func confirming(c *contender, subject string, handle func(body []byte)) (stop func(), err error) {
	return subscribe(c.nc, subject, func(msg *nats.Msg) {
		handle(msg.Data)
		_ = msg.Respond(nil) // If this fails, the job comes again.
	})
}

func subscribe(nc *nats.Conn, subject string, handle nats.MsgHandler) (stop func(), err error) {
	sub, err := nc.Subscribe(subject, handle)
	if err == nil {
		err = sub.SetPendingLimits(-1, -1)
	}
	if err == nil {
		err = nc.Flush()
	}
	return func() { _ = sub.Unsubscribe() }, err // That fails only on a closed connection.
}

func (c *contender) receive(target string, jobs int, consume consumer) (*receiver, error) {
	r := &receiver{ctx: c.ctx, all: make(chan struct{}), due: make([]int64, jobs), arrived: make([]int64, jobs)}
	var err error
	r.stop, err = consume(c, c.prefix+"."+target, func(body []byte) {
		if len(body) >= 16 {
			r.note(binary.LittleEndian.Uint64(body), int64(binary.LittleEndian.Uint64(body[8:])))
		}
	})
	return r, err
}

func (r *receiver) note(job uint64, due int64) {
	now := time.Now().UnixNano()
	r.mu.Lock()
	defer r.mu.Unlock()
	if job >= uint64(len(r.due)) || r.arrived[job] != 0 {
		return
	}
	if r.due[job], r.arrived[job], r.last = due, now, now; now < due {
		r.early++
	}
	if r.count++; r.count == len(r.due) {
		close(r.all)
	}
}

// wait returns when the last job arrived, or an error if any is missing. Only
// natsched promises that none is early.
func (r *receiver) wait(lastDue time.Time, neverEarly bool) (time.Time, error) {
	defer r.stop()
	for seen := 0; ; {
		select {
		case <-r.ctx.Done():
			return time.Time{}, context.Cause(r.ctx)
		case <-r.all:
			if neverEarly && r.early > 0 {
				return time.Time{}, fmt.Errorf("%d jobs arrived early by this machine's clock", r.early)
			}
			return time.Unix(0, r.last), nil
		case <-time.After(max(time.Until(lastDue), 0) + silence):
		}
		r.mu.Lock()
		count := r.count
		r.mu.Unlock()
		if count == seen {
			return time.Time{}, fmt.Errorf("only %d of %d jobs arrived", count, len(r.due))
		}
		seen = count
	}
}

// delays says how late each of some jobs was, in milliseconds. It is sorted, and never empty.
type delays []float64

func (d delays) p99() float64   { return d[len(d)*99/100] }
func (d delays) worst() float64 { return d[len(d)-1] }

// delays covers the jobs due in a span. Call it after wait.
func (r *receiver) delays(from, to time.Time) (delays, error) {
	var late delays
	for i, due := range r.due {
		if from.UnixNano() <= due && due <= to.UnixNano() {
			late = append(late, float64(r.arrived[i]-due)/1e6)
		}
	}
	if len(late) == 0 {
		return nil, fmt.Errorf("no job was due in the %s to be measured", to.Sub(from))
	}
	slices.Sort(late)
	return late, nil
}
