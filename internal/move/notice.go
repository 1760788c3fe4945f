package move

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/sleep"
)

// Notice is what a move tells a tenant's instances, on the ping subject where they all listen.
// It only advises: the lease and the seal decide. If notices stop, the instances go on by themselves.
type Notice string

// The notices come in this order.
const (
	Drain  Notice = "drain"  // Start no firing, and give up the lease once those under way have ended.
	Yield  Notice = "yield"  // Give up the lease now.
	Sealed Notice = "sealed" // Look at the journal's end.
)

const (
	noticeHeader  = "Natsched-Move"
	journalHeader = "Natsched-Journal" // It has the journal's fingerprint.
	noticeEvery   = 25 * time.Millisecond

	// NoticeLasts is how long after a notice an instance starts no firing, and leaves the lease alone.
	NoticeLasts = 2 * time.Second
)

// ReadNotice gives the empty Notice for a ping that has none for a journal.
func ReadNotice(ping *nats.Msg, j *journal.Journal) Notice {
	if ping.Header.Get(journalHeader) != j.Fingerprint() {
		return ""
	}
	return Notice(ping.Header.Get(noticeHeader))
}

func (m *mover) notice(n Notice) *nats.Msg {
	return &nats.Msg{Subject: payload.PingSubject(m.tenant), Header: nats.Header{noticeHeader: {string(n)}, journalHeader: {m.from.Journal.Fingerprint()}}}
}

func (m *mover) checkMayNotify() error {
	return jsapi.CheckPermitted(m.from.JetStream.Conn(), payload.PingSubject(m.tenant))
}

// askForLease gives notice until ctx ends.
func (m *mover) askForLease(ctx context.Context) {
	for began, n := time.Now(), Drain; ctx.Err() == nil; sleep.For(ctx, noticeEvery) {
		if m.opts.Force && time.Since(began) >= m.opts.Wait {
			n = Yield
		}
		_ = m.from.JetStream.Conn().PublishMsg(m.notice(n)) // The next makes up for a failure.
	}
}

// awaitInstances gives the old instances a moment to leave. Across a link, a new one would take them for rivals.
func (m *mover) awaitInstances(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, NoticeLasts)
	defer cancel()
	for ; ctx.Err() == nil; sleep.For(ctx, noticeEvery/5) {
		asking, stop := context.WithTimeout(ctx, 4*noticeEvery)
		_, err := m.from.JetStream.Conn().RequestMsgWithContext(asking, m.notice(Sealed))
		stop()
		if errors.Is(err, nats.ErrNoResponders) {
			return
		}
	}
}
