//go:build unix

package conformance

import (
	"slices"
	"strings"
	"testing"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// Some adds are stored, and their replies are lost with the leader. Others are sent while there is none.
func failoverInMidAdd(t *testing.T, r *rig) {
	const each = 20
	r.scheduler()
	relay := r.relay()
	d := r.driverAt(relay.url)
	add := soon(job{Delay: 3_600_000})
	sent := []int{d.send(add)}
	d.succeeds(sent[0])

	relay.deaf.Store(true)
	for range each {
		sent = append(sent, d.send(add))
	}
	Eventually(t, "the adds are stored", func() bool { return r.stats().Jobs >= len(sent) })
	r.leader.kill()
	relay.reset()
	for range each {
		sent = append(sent, d.send(add))
	}

	var acknowledged, stored []string
	for _, n := range sent {
		added := d.succeeds(n)
		Equal(t, "status", added.Status, payload.StatusCreated)
		acknowledged = append(acknowledged, added.ID)
	}
	for job, err := range r.client.List(t.Context(), payload.ListQuery{}) {
		stored = append(stored, Must(job, err).ID)
	}
	Equal(t, "jobs", slices.Sorted(slices.Values(stored)), slices.Sorted(slices.Values(acknowledged)))
}

func refusals(t *testing.T, r *rig) {
	w := r.driver()
	w.must(soon(job{ID: "größe 7", Delay: 3_600_000}))
	for code, c := range map[payload.Code]command{
		"exists":          soon(job{ID: "größe 7", IfExists: payload.IfExistsFail}),
		"invalid_zone":    soon(job{Zone: "Mars/Olympus"}),
		"invalid_id":      soon(job{ID: "a\r\nSched-Key: b"}),
		"invalid_tags":    soon(job{Tags: []string{"a,b"}}),
		"invalid_headers": soon(job{Headers: payload.Header{"Sched-Priority": {"9"}}}),
		"too_large":       soon(job{Payload: strings.Repeat("x", 1<<20)}),
		"invalid_target":  {Do: "work", Subject: "orders timeout"},
	} {
		Equal(t, "code", w.await(w.send(c)).Code, code)
	}
	Equal(t, "jobs", r.stats().Jobs, 1)
}
