package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal/jsapi"
)

// A lock's queue is not stored, since each write costs a sync. The holder keeps it. On release it
// offers the first waiter its own revision to overwrite, and passes the rest on. Waiters join again
// each time they look at the lock, so a queue that is lost forms again.
const (
	queuePrefix = "$NATSCHED.locks."
	// queuedPoll is how often a waiter looks once the holder has promised to wake it.
	queuedPoll = 250 * time.Millisecond
	// rejoinAfter is the first wait for that promise. Each further one is longer.
	rejoinAfter = time.Millisecond
	// After maxSilences waiters have each left an offer unanswered for offerTimeout, the lock is freed for all.
	offerTimeout, maxSilences = 250 * time.Millisecond, 2
	// maxQueued bounds an offer. Later waiters get in as they join again.
	maxQueued = 256

	ticketBytes = 16 + 16 + 26
	leaving     = "-" // This goes before the ticket of a waiter that gives up.
	// These answer an offer.
	accepted, outdated = "accepted", "outdated"
)

var errNobodyWaits = errors.New("nobody waits for the lock")

// newTicket sorts by arrival. The clock only orders those who found the lock at the same revision.
func newTicket(revision uint64) string {
	return fmt.Sprintf("%016x%016x%.26s", revision, time.Now().UnixNano(), rand.Text())
}

// queueSubject has the scope, so that permissions can match those of the keys.
func queueSubject(n name, id string) string { return queuePrefix + encode(n.scope) + "." + encode(id) }

// queue is the holder's side.
type queue struct {
	nc  *nats.Conn
	sub *nats.Subscription

	mu       sync.Mutex
	tickets  []string // These are sorted.
	sealed   bool     // A waiter that joins now may be left out of the offer.
	silences int
}

func openQueue(nc *nats.Conn, subject string, tickets []string) (q *queue, err error) {
	q = &queue{nc: nc, tickets: tickets}
	q.sub, err = nc.Subscribe(subject, q.hear)
	return q, err
}

func (q *queue) hear(msg *nats.Msg) {
	ticket, leaves := strings.CutPrefix(string(msg.Data), leaving)
	if len(ticket) != ticketBytes || !plain(ticket) {
		return
	}
	if leaves {
		q.remove(ticket)
		return
	}
	q.mu.Lock()
	if i, found := slices.BinarySearch(q.tickets, ticket); !found {
		q.tickets = slices.Insert(q.tickets, i, ticket)
		q.tickets = q.tickets[:min(len(q.tickets), maxQueued)]
	}
	sealed := q.sealed
	q.mu.Unlock()
	if !sealed {
		_ = q.nc.Publish(msg.Subject+"."+ticket, nil) // Without this promise the waiter soon joins again.
	}
}

func (q *queue) remove(ticket string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i, found := slices.BinarySearch(q.tickets, ticket); found {
		q.tickets = slices.Delete(q.tickets, i, i+1)
	}
}

func (q *queue) seal() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sealed = true
	return slices.Clone(q.tickets)
}

func (q *queue) close() {
	if q != nil {
		_ = q.sub.Unsubscribe() // It fails only if the subscription has ended already.
	}
}

// handOver lets the first waiter overwrite a lease that has ended. Its errors mean what those of a write do.
func (q *queue) handOver(ctx context.Context, revision uint64) error {
	for q != nil && q.silences < maxSilences {
		tickets := q.seal()
		if len(tickets) == 0 {
			break
		}
		answer, err := q.offer(ctx, revision, tickets)
		switch answer {
		case accepted:
			return nil
		case outdated:
			return errConflict
		}
		if q.remove(tickets[0]); !errors.Is(err, nats.ErrNoResponders) {
			q.silences++
			return nats.ErrTimeout
		}
	}
	return errNobodyWaits
}

// offer does not use an inbox, to which the waiter might not be allowed to publish.
func (q *queue) offer(ctx context.Context, revision uint64, tickets []string) (answer string, err error) {
	ctx, cancel := context.WithTimeout(ctx, offerTimeout)
	defer cancel()
	waiter := q.sub.Subject + "." + tickets[0]
	answers := make(chan *nats.Msg, 1)
	sub, err := q.nc.ChanSubscribe(waiter+"."+rand.Text(), answers)
	if err != nil {
		return "", err
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	if err := q.nc.PublishRequest(waiter, sub.Subject, fmt.Appendf(nil, "%d %s", revision, strings.Join(tickets[1:], " "))); err != nil {
		return "", err
	}
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case msg := <-answers:
		if msg.Header.Get("Status") == "503" {
			return "", nats.ErrNoResponders
		}
		return string(msg.Data), nil
	}
}

// offer is a holder's word that its lease has ended at a revision.
type offer struct {
	*nats.Msg
	revision uint64
	tickets  []string
}

// place is the waiter's side. Its zero value is in no queue.
type place struct {
	ticket   string
	queue    string // This is the queue's id, which was read from the lock and so is of this very bucket.
	subject  string
	nc       *nats.Conn
	sub      *nats.Subscription
	messages chan *nats.Msg
}

// join asks the holder of e for a place, or to keep it.
func (p *place) join(b *bucket, n name, e entry) {
	if p.ticket == "" {
		p.ticket = newTicket(e.revision)
	}
	if p.queue != e.holder.Queue {
		if p.close(); e.holder.Queue == "" || !b.mayQueue(n) {
			return
		}
		subject, messages := queueSubject(n, e.holder.Queue), make(chan *nats.Msg, 16)
		sub, err := b.js.Conn().ChanSubscribe(subject+"."+p.ticket, messages)
		if err != nil {
			return // The next read reports the cause.
		}
		*p = place{ticket: p.ticket, queue: e.holder.Queue, subject: subject, nc: b.js.Conn(), sub: sub, messages: messages}
	}
	if !b.mayQueue(n) {
		p.close()
	}
	p.send("")
}

func (p *place) send(prefix string) {
	if p.sub != nil {
		_ = p.nc.Publish(p.subject, []byte(prefix+p.ticket)) // Looking at the lock makes up for a failure.
	}
}

// await returns an offer, or nil when it is time to look at the lock: after poll or, once the holder has answered, after longest.
func (p *place) await(ctx context.Context, poll, longest time.Duration) *offer {
	began, timer := time.Now(), time.NewTimer(poll)
	defer timer.Stop()
	// A read tends to be answered just as the lock changes hands, when neither holder takes waiters.
	var again <-chan time.Time
	if p.sub != nil {
		again = time.After(rejoinAfter)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			return nil
		case <-again:
			p.send("")
			again = time.After(time.Since(began))
		case msg := <-p.messages:
			first, rest, _ := strings.Cut(string(msg.Data), " ")
			if revision, err := strconv.ParseUint(first, 10, 64); err == nil && msg.Reply != "" {
				return &offer{msg, revision, strings.Fields(rest)}
			}
			again = nil
			timer.Reset(longest - time.Since(began))
		}
	}
}

// leave spares the holder an offer that nobody would answer.
func (p *place) leave() {
	p.send(leaving)
	p.close()
}

func (p *place) close() {
	if p.sub != nil {
		_ = p.sub.Unsubscribe() // It fails only on a closed connection.
	}
	*p = place{ticket: p.ticket}
}

// mayQueue is false once permissions have refused a queue of the scope. Its waiters then only poll.
func (b *bucket) mayQueue(n name) bool {
	if rest, ours := strings.CutPrefix(jsapi.DenialIn(b.js.Conn().LastError()).Subject, queuePrefix); ours {
		scope, _, _ := strings.Cut(rest, ".")
		b.unqueued.Store(scope, true)
	}
	_, refused := b.unqueued.Load(encode(n.scope))
	return !refused
}
