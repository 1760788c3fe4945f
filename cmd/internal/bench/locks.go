package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/lock"
)

const lockContenders = 50

var (
	rowLockRate = &measure{"A lock with 50 contenders", perSecond, "", 764}
	rowLockWait = &measure{"The longest wait for it", milliseconds, "", 0}
)

func measureLock(r *run) error {
	return r.with(func(c *contender) error {
		lockers := make([]*lock.Locker, lockContenders)
		for i := range lockers {
			nc, err := nats.Connect(c.address, nats.NoReconnect())
			if err != nil {
				return err
			}
			defer nc.Close()
			js, err := jetstream.New(nc)
			if err != nil {
				return err
			}
			if lockers[i], err = lock.Open(c.ctx, js, lock.Config{}); err != nil {
				return err
			}
		}
		return c.contend(lockers, c.count(5000))
	}, natsched)
}

// contend has each locker take one lock again and again, and fails if two ever hold it.
func (c *contender) contend(lockers []*lock.Locker, grants int) error {
	var (
		holding   sync.Mutex
		granted   int
		lastToken uint64
		longest   time.Duration
		all       sync.WaitGroup
	)
	failures, began := make([]error, len(lockers)), time.Now()
	for i, locker := range lockers {
		all.Go(func() {
			for more := true; more && failures[i] == nil; {
				asked := time.Now()
				failures[i] = locker.Do(c.ctx, "bench", "contended", func(_ context.Context, token uint64) error {
					if !holding.TryLock() {
						return errors.New("two hold the lock")
					}
					defer holding.Unlock()
					if token <= lastToken {
						return fmt.Errorf("token %d came after %d", token, lastToken)
					}
					granted, lastToken, longest = granted+1, token, max(longest, time.Since(asked))
					more = granted < grants
					return nil
				})
			}
		})
	}
	all.Wait()
	if err := errors.Join(failures...); err != nil {
		return err
	}
	c.record(rowLockRate, true, float64(granted)/time.Since(began).Seconds())
	c.record(rowLockWait, true, longest.Seconds()*1000)
	return nil
}
