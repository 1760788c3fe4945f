//go:build unix

package conformance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// goDriver is the twin of ../typescript/test/driver.ts.
type goDriver struct {
	client *client.Client

	mu      sync.Mutex
	worker  *client.Worker
	running map[string]chan command
}

func runGoDriver(url string) {
	nc := Must(nats.Connect(url, nats.ReconnectWait(50*time.Millisecond), nats.MaxReconnects(-1)))
	d := &goDriver{client: Must(client.New(nc, payload.DefaultTenant)), running: map[string]chan command{}}
	for commands := json.NewDecoder(os.Stdin); ; {
		var c command
		if commands.Decode(&c) != nil {
			return
		}
		go func() {
			a, err := d.obey(context.Background(), c)
			if a.N = c.N; err != nil {
				a.Code, a.Message = payload.AsError(err, "other").Code, err.Error()
			}
			d.say(line{answer: a})
		}()
	}
}

func (d *goDriver) say(l line) {
	d.mu.Lock()
	defer d.mu.Unlock()
	Check(json.NewEncoder(os.Stdout).Encode(l))
}

func (d *goDriver) obey(ctx context.Context, c command) (answer, error) {
	switch c.Do {
	case "add":
		j := c.Job
		added, err := d.client.Add(ctx, client.Spec{
			ID: j.ID, Target: j.Target, Delay: j.Delay.duration(), Key: j.Key, Tags: j.Tags, Zone: j.Zone, Attempts: j.Attempts,
			Backoff: j.Backoff.duration(), IfExists: j.IfExists, Headers: j.Headers, Payload: []byte(j.Payload),
		})
		return answer{ID: added.ID, Status: added.Status}, err
	case "remove":
		remove := d.client.Remove
		if c.Interrupt {
			remove = d.client.Interrupt
		}
		removed, err := remove(ctx, payload.ByID(c.ID))
		return answer{Removed: removed.Removed}, err
	case "work":
		worker, err := d.client.Work(ctx, c.Subject, d.handle, client.WorkerConfig{Concurrency: c.Concurrency, Ack: c.Ack.duration(), Timeout: c.Timeout.duration()})
		d.mu.Lock()
		defer d.mu.Unlock()
		d.worker = worker
		return answer{}, err
	case "stall":
		// A Go program stands still only if it is stopped from outside.
		return answer{}, exec.Command("sh", "-c", fmt.Sprintf("kill -STOP $PPID; sleep %g; kill -CONT $PPID", c.Wait.duration().Seconds())).Run()
	}
	d.mu.Lock()
	worker, end := d.worker, d.running[c.ID]
	d.mu.Unlock()
	if c.Do == "drain" {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Wait.duration(), time.Hour))
		defer cancel()
		return answer{}, worker.Drain(ctx)
	}
	end <- c
	return answer{}, nil
}

func (d *goDriver) handle(ctx context.Context, f client.Firing) error {
	end := make(chan command, 1)
	d.mu.Lock()
	d.running[f.ID] = end
	d.mu.Unlock()
	d.say(line{Started: &firing{
		ID: f.ID, Job: f.Job, Subject: f.Subject, Due: f.Due, Run: f.Run, Attempt: f.Attempt, Last: f.Last, Key: f.Key, Tags: f.Tags,
		Zone: f.Zone.String(), Headers: f.Header, Payload: string(f.Payload), At: time.Now(),
	}})
	if string(f.Payload) == quick {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		d.say(line{Aborted: &abort{ID: f.ID, Interrupted: errors.Is(context.Cause(ctx), client.ErrInterrupted)}})
	})()
	switch c := <-end; c.Result {
	case "fail":
		return errors.New("out of\r\nstock")
	case "retry":
		return client.RetryAfter(errors.New("busy"), c.Wait.duration())
	case "snooze":
		return fmt.Errorf("wrapped: %w", client.Snooze(c.Wait.duration()))
	case "throttle":
		return client.Throttle(c.Wait.duration())
	case "permanent":
		return client.Permanent(errors.New("no such card"))
	}
	return nil
}
