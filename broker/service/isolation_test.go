package service_test

import (
	"bytes"
	"errors"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

func TestATenantThatCannotBeServedStopsAlone(t *testing.T) {
	t.Parallel()
	const stream = "KV_natsched-jobs-shop"
	for want, spoil := range map[string]func(*rig){
		"is damaged": func(r *rig) {
			Must(r.js.Publish(r.ctx, Must(r.js.Stream(r.ctx, stream)).CachedInfo().Config.Subjects[0], []byte("junk")))
		},
		"could lose jobs": func(r *rig) {
			cfg := Must(r.js.Stream(r.ctx, stream)).CachedInfo().Config
			cfg.MaxAge = time.Hour
			Must(r.js.UpdateStream(r.ctx, cfg))
		},
		"is gone": func(r *rig) { Check(r.js.DeleteStream(r.ctx, stream)) },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r, cfg := newRig(t), service.Config{Tenants: []service.Tenant{{Name: "shop"}, {Name: "default"}}}
			Check(r.serve(cfg).Shutdown(r.ctx))
			spoil(r)
			s, out := r.serve(cfg), r.subscribe()
			r.add("a", 0)
			r.next(out)
			if fault := s.Status(r.ctx)[0].Fault; fault == nil || !strings.Contains(fault.Error(), want) || !s.Healthy() {
				t.Errorf("the fault is %v, and healthy is %v", fault, s.Healthy())
			}
			if _, err := Must(client.New(r.nc, "shop")).Stats(r.ctx); !errors.Is(err, client.ErrNotServed) {
				t.Errorf("a request gave %v", err)
			}
		})
	}
}

func TestDefaultTenantKeepsOutOfTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve(service.Config{Tenants: []service.Tenant{{Name: "default"}, {Name: "shop"}, {Name: "post", Targets: []string{"mail.*"}}, {Name: "admin", Targets: []string{">"}}}})
	for target, allowed := range map[string]bool{"shop.a": false, "mail.send": false, "admin.a": false, "_INBOX_shop.a": false, "mail.a.b": true, "shopping.a": true} {
		if _, err := r.client.Add(r.ctx, client.Spec{Target: target, Delay: time.Hour}); allowed && err != nil || !allowed && !errors.Is(err, client.ErrForbidden) {
			t.Errorf("%s gave %v", target, err)
		}
	}
}

// slowServer is an in-process link on which the server's clock seems an hour behind.
type slowServer struct{ nats.InProcessConnProvider }

type slowServerConn struct{ net.Conn }

func (s slowServer) InProcessConn() (net.Conn, error) {
	conn, err := s.InProcessConnProvider.InProcessConn()
	return slowServerConn{conn}, err
}

var (
	infoTime = regexp.MustCompile(`"(?:ts|last_ts)":"(\d{4}-[^.Z]*)`)
	ackTime  = regexp.MustCompile(`\$JS\.ACK\.\S*\.(\d{19})\.`)
)

func (c slowServerConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	for _, at := range infoTime.FindAllSubmatchIndex(data[:n], -1) {
		const layout = "2006-01-02T15:04:05"
		if when, err := time.Parse(layout, string(data[at[2]:at[3]])); err == nil && !bytes.HasPrefix(data[at[2]:], []byte("0001")) {
			copy(data[at[2]:], when.Add(-time.Hour).Format(layout))
		}
	}
	for _, at := range ackTime.FindAllSubmatchIndex(data[:n], -1) {
		copy(data[at[2]:], strconv.FormatInt(Must(strconv.ParseInt(string(data[at[2]:at[3]]), 10, 64))-int64(time.Hour), 10))
	}
	return n, err
}

func TestSubmissionIsNotEarlyWhenTheServersClockIsBehind(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	opts := r.nc.Opts
	opts.InProcessServer = slowServer{opts.InProcessServer}
	nc := Must(opts.Connect())
	defer nc.Close()
	rigOn(t, nc).serve(service.Config{})
	sent := time.Now()
	Must(r.client.Submit(r.ctx, client.Spec{ID: "x", Target: "out", Delay: 2 * time.Hour}))
	Eventually(r.T, "the submission to be taken", func() bool { return Must(r.client.Stats(r.ctx)).Jobs == 1 })
	if next := Must(r.client.Get(r.ctx, "x")).Next; next.Before(sent.Add(2*time.Hour)) || next.After(time.Now().Add(2*time.Hour+Patience)) {
		t.Errorf("the job was sent at %v, and is due at %v", sent, next)
	}
}

func TestBackupInEitherOrderKeepsEachSubmissionOnce(t *testing.T) {
	t.Parallel()
	jobs, intake := "KV_"+journal.Bucket("default"), "natsched-submit-default"
	for _, order := range [][]string{{jobs, intake}, {intake, jobs}} {
		t.Run(order[0], func(t *testing.T) {
			t.Parallel()
			from, to := newRig(t), newRig(t)
			submit := func(r *rig, ids ...string) {
				for _, id := range ids {
					Must(r.client.Submit(r.ctx, client.Spec{ID: id, Target: "out", Delay: time.Hour}))
				}
			}
			listed := func(r *rig, want string) {
				Eventually(r.T, "the jobs "+want, func() bool {
					var ids []string
					for _, job := range Must(r.client.ListPage(r.ctx, payload.ListQuery{})).Jobs {
						ids = append(ids, job.ID)
					}
					return strings.Join(slices.Sorted(slices.Values(ids)), " ") == want
				})
			}
			from.serve(service.Config{MaxJobs: 1})
			submit(from, "done", "waiting")
			listed(from, "done")
			copyStream(from, to, order[0])
			Must(from.client.Remove(from.ctx, payload.ByID("done")))
			listed(from, "waiting")
			Must(from.client.Remove(from.ctx, payload.ByID("waiting")))
			submit(from, "late")
			listed(from, "late")
			copyStream(from, to, order[1])

			// These may get sequences that the journal has seen before.
			submit(to, "new1", "new2")
			to.serve(service.Config{})
			listed(to, map[string]string{jobs: "done late new1 new2 waiting", intake: "late new1 new2"}[order[0]])
		})
	}
}

func TestRestoreOverTheSameServerStarts(t *testing.T) {
	t.Parallel()
	r, shelf := newRig(t), newRig(t)
	s := r.serve(service.Config{})
	r.fillForBackup()
	streams := []string{"KV_" + journal.Bucket("default"), "natsched-submit-default"}
	for _, stream := range streams {
		copyStream(r, shelf, stream)
	}
	r.add("since", time.Hour)
	Check(s.Shutdown(r.ctx))
	for _, stream := range streams {
		Check(r.js.DeleteStream(r.ctx, stream))
		copyStream(shelf, r, stream)
	}
	r.checkRestored()
}
