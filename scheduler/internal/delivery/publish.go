package delivery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/dispatch"
)

// Publication is a firing that goes out on its subject.
type Publication struct {
	Firing *Firing
	// Token names the reply subject. It is zero for a message that takes no reply.
	Token uint64
	// Stream is the one that is thought to capture the subject. If a fresh look
	// says otherwise, the message is not to be sent: report it with [NotSent].
	Stream string
	// MayBeDiverted asks that look to take in the server's mappings, which costs a round trip.
	MayBeDiverted bool
	Ack           time.Duration // A subscriber has so long to reply, if one is to.
	Copy          bool          // A worker has pulled the firing, and this is for whoever else listens.

	// Batch and Sequence are set in an atomic batch. Its last message alone has a token.
	Batch    uint64
	Sequence int
	term     uint64
}

// Flushed says that the server has dealt with some more publications, and that all its 503s have been reported.
type Flushed struct {
	Count int
	// Doubtful says that they may not have arrived, as when the connection broke.
	Doubtful bool
	// RepliesDropped says that one of the 503s may have been lost.
	RepliesDropped bool
	// Denied gives, for each target that NATS permissions forbade, the subject that they named.
	Denied map[string]string
}

// attempt is a firing that has been published.
type attempt struct {
	firing   *Firing
	token    uint64
	position int           // So many publications came before it.
	stream   *streamHealth // This stream must acknowledge the firing.
	captured bool          // That stream is known to capture the target. Otherwise it has confirmed for it before.
	otherAck *Reply        // A stream that is not known has answered.
	wait     time.Duration // This is how long a reply may take. It is zero if none is asked for.
	learned  bool          // A reply is awaited only because the target has given them.
	deadline time.Time
	ended    bool
	isCopy   bool

	members []routed // This is the atomic batch that the firing commits, itself included.
}

// routed is a firing with what was known of its subject when it was admitted.
type routed struct {
	firing *Firing
	route  *Route
}

// publisher sends firings to subjects. Each has a reply subject of its own, on
// which the server says at once if nobody is subscribed. If a flush comes back
// and nothing has been said, a firing that asks for no reply is delivered but unconfirmed.
type publisher struct {
	*shared
	term uint64

	queued                  []routed  // These go out at the end of the step.
	unflushed               []attempt // These are in order of token.
	published, flushedCount int
	sentAt                  time.Time // This is zero once the publisher has fallen quiet.
	awaited                 map[uint64]attempt
	expiry                  time.Time // No awaited attempt has an earlier deadline.
	streams                 map[string]*streamHealth
	history                 replyHistory
	listeners               map[string]listening
}

func newPublisher(s *shared, term uint64) *publisher {
	return &publisher{shared: s, term: term, awaited: map[uint64]attempt{}, streams: map[string]*streamHealth{}, listeners: map[string]listening{}}
}

func (p *publisher) queue(f *Firing, route *Route) { p.queued = append(p.queued, routed{f, route}) }

func (p *publisher) publishQueued() {
	p.out.Publish = slices.Grow(p.out.Publish, len(p.queued))
	for rest := p.queued; len(rest) > 0; {
		taken, stream := 1, p.capturing(rest[0].route)
		if stream != nil && stream.batchOpen {
			stream.behindBatch = append(stream.behindBatch, rest[0])
		} else if batch := p.leadingBatch(rest, stream); len(batch) > 0 {
			p.publishAtomic(batch, stream)
			taken = len(batch)
		} else {
			p.publish(rest[0].firing, stream)
		}
		rest = rest[taken:]
	}
	clear(p.queued)
	p.queued = p.queued[:0]
}

// capturing gives nil if no stream captures a subject.
func (p *publisher) capturing(route *Route) *streamHealth {
	if route.Stream == "" {
		return nil
	}
	stream := p.healthOf(route.Stream)
	stream.storesRepeats = route.StoresRepeats
	return stream
}

func (p *publisher) healthOf(stream string) *streamHealth {
	// Any subscriber can name a stream in its reply, so the map needs a bound.
	const maxStreams = 1 << 12
	if p.streams[stream] == nil && len(p.streams) > maxStreams {
		maps.DeleteFunc(p.streams, func(_ string, h *streamHealth) bool { return !h.batchOpen })
	}
	if p.streams[stream] == nil {
		p.streams[stream] = &streamHealth{name: stream}
	}
	return p.streams[stream]
}

func (p *publisher) publish(f *Firing, capturing *streamHealth) {
	if !f.begin() {
		p.end(f, Withdrawn, "")
		return
	}
	a := attempt{firing: f, token: p.newToken(), stream: capturing, captured: capturing != nil, wait: f.Confirm, learned: f.Learned}
	message := Publication{Firing: f, Token: a.token}
	if a.captured {
		// A runner on a stream's subject is a sign of that, and so is the stream's silence.
		message.Stream, message.MayBeDiverted = capturing.name, f.HasRunner || !capturing.outageSeen.IsZero()
	} else if f.Stream != "" {
		a.stream = p.healthOf(f.Stream)
	}
	if a.stream != nil {
		a.wait = a.stream.wait()
	} else {
		message.Ack = a.wait
	}
	p.expectFlush(a)
	p.send(message)
}

// expectFlush comes just before the attempt's message is sent.
func (p *publisher) expectFlush(a attempt) {
	a.position = p.published
	p.unflushed = append(p.unflushed, a)
}

func (p *publisher) send(message Publication) {
	p.published++
	p.sentAt = p.Real
	p.out.Publish = append(p.out.Publish, message)
}

func (p *publisher) noteQuiet() {
	const quietAfter = time.Minute
	if !p.sentAt.IsZero() && p.Real.Sub(p.sentAt) > quietAfter && len(p.awaited)+len(p.unflushed) == 0 {
		p.sentAt, p.out.Quiet = time.Time{}, true
	}
}

// Flushing reports whether any publication has yet to reach the server.
func (m *Machine) Flushing() bool { return m.subjects.flushedCount < m.subjects.published }

func (p *publisher) findUnflushed(token uint64) *attempt {
	at, found := slices.BinarySearchFunc(p.unflushed, token, func(a attempt, token uint64) int { return cmp.Compare(a.token, token) })
	if !found || p.unflushed[at].ended {
		return nil
	}
	return &p.unflushed[at]
}

// flushed deals with the attempts that had no reply by the end of their flush.
func (p *publisher) flushed(flush *Flushed) {
	p.flushedCount += flush.Count
	count := 0
	for ; count < len(p.unflushed) && p.unflushed[count].position < p.flushedCount; count++ {
		if a := &p.unflushed[count]; !a.ended {
			p.settle(a, flush)
		}
	}
	p.unflushed = slices.Delete(p.unflushed, 0, count)
}

func (p *publisher) settle(a *attempt, flush *Flushed) {
	denied, needsReply := flush.Denied[a.firing.Target], a.wait > 0
	switch {
	case a.isCopy && denied != "":
		p.noteNoListener(a.firing.Target)
	case a.isCopy:
	case denied != "":
		p.endAttempt(a, Failed, fmt.Sprintf("NATS permissions do not let the scheduler publish to %s", payload.Quote(denied)))
	case flush.Doubtful, !needsReply && flush.RepliesDropped:
		p.endAttempt(a, Unsent, "")
	case !needsReply && a.firing.Attempt == 1 && p.history.isSilent(a.firing.Target, p.Real):
		p.endUnconfirmed(a)
	default:
		p.await(a)
	}
}

// await keeps an attempt until its reply comes or its time runs out.
func (p *publisher) await(a *attempt) {
	if a.firing.Probe {
		p.outcomes = append(p.outcomes, Outcome{Firing: a.firing, Verdict: Taken})
	}
	a.deadline = p.Real.Add(cmp.Or(a.wait, firstReplyWait))
	if len(p.awaited) == 0 || a.deadline.Before(p.expiry) {
		p.expiry = a.deadline
	}
	p.awaited[a.token] = *a
}

func (p *publisher) untilNextDeadline() time.Duration {
	if len(p.awaited) == 0 {
		return dispatch.NoWait
	}
	return max(p.expiry.Sub(p.Real), time.Millisecond)
}

func (p *publisher) endAttempt(a *attempt, verdict Verdict, cause string) {
	p.conclude(a, Outcome{Verdict: verdict, Error: cause})
}

func (p *publisher) endUnconfirmed(a *attempt) {
	p.conclude(a, Outcome{Verdict: Delivered, Token: a.token})
}

func (p *publisher) conclude(a *attempt, o Outcome) {
	a.ended = true
	if a.members != nil {
		p.endAtomic(a, o.Verdict)
		return
	}
	o.Firing, o.ToStream = a.firing, a.captured
	p.outcomes = append(p.outcomes, o)
}
