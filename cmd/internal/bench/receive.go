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
	ctx context.Context
	sub *nats.Subscription
	all chan struct{}

	mu           sync.Mutex
	due, arrived []int64 // by job; nanoseconds
	count, early int
	last         int64
}

func (c *contender) receive(target string, jobs int, confirm bool) (*receiver, error) {
	r := &receiver{ctx: c.ctx, all: make(chan struct{}), due: make([]int64, jobs), arrived: make([]int64, jobs)}
	var err error
	r.sub, err = c.nc.Subscribe(c.prefix+"."+target, func(msg *nats.Msg) {
		if len(msg.Data) >= 16 {
			r.note(binary.LittleEndian.Uint64(msg.Data), int64(binary.LittleEndian.Uint64(msg.Data[8:])))
		}
		if confirm {
			_ = msg.Respond(nil) // If this fails, the job comes again.
		}
	})
	if err == nil {
		err = r.sub.SetPendingLimits(-1, -1)
	}
	if err == nil {
		err = c.nc.Flush()
	}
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
	defer r.sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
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

// p99 is the lateness, in milliseconds, of the jobs due in a span. Call it after wait.
func (r *receiver) p99(from, to time.Time) (float64, error) {
	var late []int64
	for i, due := range r.due {
		if from.UnixNano() <= due && due <= to.UnixNano() {
			late = append(late, r.arrived[i]-due)
		}
	}
	if len(late) == 0 {
		return 0, fmt.Errorf("no job was due in the %s to be measured", to.Sub(from))
	}
	slices.Sort(late)
	return float64(late[len(late)*99/100]) / 1e6, nil
}
