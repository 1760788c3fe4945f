package gateway

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// retraceAfter is how long a change to the server's mappings may go unseen.
	retraceAfter = time.Minute
	mostTraced   = 1 << 14
)

// diversions knows the subjects that are in a stream's configuration and never reach it, because
// a mapping renames them first. A client cannot read the mappings, but it can trace a message.
type diversions struct {
	nc *nats.Conn

	mu       sync.Mutex
	traced   map[string]tracing
	failedAt time.Time // After a trace that got no report, as when permissions forbid it, none is tried for a while.
}

type tracing struct {
	at       time.Time
	mappedTo string // This is empty if no mapping applies.
}

// mappedTo never waits, and gives nothing for a subject that has not been traced lately.
func (d *diversions) mappedTo(subject string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last, ok := d.traced[subject]; ok && time.Since(last.at) < retraceAfter {
		return last.mappedTo
	}
	return ""
}

// trace finds out where a subject leads, unless that is known.
func (d *diversions) trace(subject string) {
	d.mu.Lock()
	needed := time.Since(d.traced[subject].at) >= retraceAfter && time.Since(d.failedAt) >= retraceAfter
	d.mu.Unlock()
	if !needed {
		return
	}
	mappedTo, err := traceMapping(d.nc, subject)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.failedAt = time.Now()
		return
	}
	if d.traced == nil || len(d.traced) >= mostTraced {
		d.traced = map[string]tracing{}
	}
	d.traced[subject] = tracing{time.Now(), mappedTo}
}

// traceMapping sends a message that the server only reports on, and delivers to nobody.
func traceMapping(nc *nats.Conn, subject string) (mappedTo string, err error) {
	reports, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return "", err
	}
	defer func() { _ = reports.Unsubscribe() }() // It fails only on a closed connection.
	if err := nc.PublishMsg(traceOnly(subject, reports.Subject)); err != nil {
		return "", err
	}
	msg, err := reports.NextMsg(lookUpWait)
	if err != nil {
		return "", err
	}
	var report struct {
		Events []struct{ Type, To string }
	}
	err = json.Unmarshal(msg.Data, &report)
	for _, event := range report.Events {
		if event.Type == "sm" { // This is the server's name for a subject mapping.
			return event.To, nil
		}
	}
	return "", err
}

func traceOnly(subject, reportTo string) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{"Nats-Trace-Dest": {reportTo}, "Nats-Trace-Only": {"true"}}}
}
