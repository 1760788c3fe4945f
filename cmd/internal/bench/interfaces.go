package bench

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

const (
	goCallers, restCallers = 256, 64
	// batchJobs nearly fill one message.
	batchJobs = 2000
)

var somePayload = bytes.Repeat([]byte("x"), payloadBytes)

// requestFor is an operation's JSON.
func (b *breadth) requestFor(op payload.Op, id string) []byte {
	switch op {
	case payload.OpAdd:
		return fmt.Appendf(nil, `{"id":%q,"target":"%s.added","delay":"1d","payload":%q}`, id, b.prefix, base64.StdEncoding.EncodeToString(somePayload))
	case payload.OpUpdate:
		return fmt.Appendf(nil, `{"id":%q,"delay":"2d"}`, id)
	}
	return byID(id)
}

// replyTo is a part of every successful reply to an operation.
var replyTo = map[payload.Op]string{
	payload.OpGet: `"payload"`, payload.OpUpdate: `"delay":"2d"`, payload.OpPause: `"changed"`, payload.OpResume: `"changed"`,
	payload.OpWhy: `"story"`, payload.OpRun: `"next"`, payload.OpRemove: `"removed":1`, payload.OpAdd: `"created"`, payload.OpSubmit: `"seq"`,
}

func (b *breadth) measureNATS() error {
	for _, op := range append([]payload.Op{payload.OpSubmit}, singleOps...) {
		err := b.onSome("NATS", op, func(ids []string) (sent int, err error) {
			l := load{jobs: len(ids), inFlight: callersFor(op, inFlight), op: op, expect: replyTo[op], until: time.Now().Add(longestTrial), target: "added", due: overAMonth()}
			if l.id = func(i int) string { sent++; return ids[i] }; op != payload.OpAdd && op != payload.OpSubmit {
				l.request = func(id string) []byte { return b.requestFor(op, id) }
			}
			_, err = b.add(l)
			return sent, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// callersFor asks why as people do, a few at a time, since each answer reads a job's whole story.
func callersFor(op payload.Op, most int) int {
	if op == payload.OpWhy {
		return 4
	}
	return most
}

// inParallel has some callers share the ids, for one trial's time at most.
func inParallel(callers int, ids []string, call func(id string) error) (done int, err error) {
	var group errgroup.Group
	var next atomic.Int64
	until := time.Now().Add(longestTrial)
	for range callers {
		group.Go(func() error {
			for time.Now().Before(until) {
				i := int(next.Add(1)) - 1
				if i >= len(ids) {
					break
				}
				if err := call(ids[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err = group.Wait()
	return min(int(next.Load()), len(ids)), err
}

func (b *breadth) measureGo() error {
	c, err := client.New(b.nc, b.tenant)
	if err != nil {
		return err
	}
	calls := map[payload.Op]func(id string) error{
		payload.OpAdd: func(id string) error {
			return answered(c.Add(b.ctx, client.Spec{ID: id, Target: b.prefix + ".added", Delay: 24 * time.Hour, Payload: somePayload}))
		},
		payload.OpGet: func(id string) error { return answered(c.Get(b.ctx, id)) },
		payload.OpUpdate: func(id string) error {
			return answered(c.Update(b.ctx, payload.Update{ID: id, Set: client.Spec{Delay: 48 * time.Hour}}))
		},
		payload.OpPause:  func(id string) error { return answered(c.Pause(b.ctx, payload.ByID(id))) },
		payload.OpResume: func(id string) error { return answered(c.Resume(b.ctx, payload.ByID(id))) },
		payload.OpWhy:    func(id string) error { return answered(c.Why(b.ctx, id)) },
		payload.OpRun:    func(id string) error { return answered(c.Run(b.ctx, id)) },
		payload.OpRemove: func(id string) error { return answered(c.Remove(b.ctx, payload.ByID(id))) },
	}
	for _, op := range singleOps {
		if err := b.onSome("Go", op, func(ids []string) (int, error) { return inParallel(callersFor(op, goCallers), ids, calls[op]) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *breadth) measureREST() error {
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: restCallers}}
	defer web.CloseIdleConnections()
	for _, op := range singleOps {
		url := fmt.Sprintf("http://%s/v1/tenants/%s/%s", b.http, b.tenant, op)
		post := func(id string) error {
			response, err := web.Post(url, "application/json", bytes.NewReader(b.requestFor(op, id)))
			if err != nil {
				return err
			}
			body, err := io.ReadAll(response.Body)
			if err = errors.Join(err, response.Body.Close()); err == nil && !bytes.Contains(body, []byte(replyTo[op])) {
				err = fmt.Errorf("%s: %s", response.Status, body)
			}
			return err
		}
		if err := b.onSome("REST", op, func(ids []string) (int, error) { return inParallel(callersFor(op, restCallers), ids, post) }); err != nil {
			return err
		}
	}
	return nil
}

// measureCommands counts the time that each process takes to start.
func (b *breadth) measureCommands() error {
	exported, batch := filepath.Join(b.dir, "export.jsonl"), filepath.Join(b.dir, "batch.jsonl")
	var lines bytes.Buffer
	for i := range min(batchJobs, b.pending) {
		lines.Write(append(b.requestFor(payload.OpAdd, fmt.Sprint("batch", i)), '\n'))
	}
	if err := os.WriteFile(batch, lines.Bytes(), 0o600); err != nil {
		return err
	}
	for _, command := range []struct {
		args        []string
		jobs, times int
		target      float64
	}{
		{[]string{"export", exported}, b.pending, 1, 1},
		{[]string{"import", exported}, b.pending, 1, 1},
		{[]string{"batch", batch}, min(batchJobs, b.pending), 10, 2},
		{[]string{"get", idOf(0)}, 1, 10, 0},
	} {
		err := b.timed(command.args[0]+", command line", command.target, func() (int, error) {
			for range command.times {
				p := child{program: b.Program, args: append(command.args, "--server", b.address)}
				if err := p.run(b.ctx); err != nil {
					return 0, err
				}
			}
			return command.jobs * command.times, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
