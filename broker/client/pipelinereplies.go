package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// run reads replies and resends, for every add in flight.
func (p *Pipeline) run() {
	defer close(p.done)
	sweeps := time.NewTicker(sweepInterval)
	defer sweeps.Stop()
	var absence absenceCheck
	for {
		select {
		case reply := <-p.replies:
			p.read(reply, &absence)
			for range len(p.replies) {
				p.read(<-p.replies, &absence)
			}
		case <-sweeps.C:
			p.sweep()
		case <-p.closing:
			_ = p.sub.Unsubscribe() // It fails only if the connection is closed.
			for _, add := range p.pending() {
				if add.resendAt.IsZero() {
					add.last = p.c.noReply(add.msg.Subject)
					add.doubt()
				}
				p.settle(add, nil, add.verdict(ErrClosed))
			}
			return
		}
	}
}

// absenceCheck shares one ping among all the adds that met no responder at about the same time.
type absenceCheck struct {
	at     time.Time
	reason error
}

func (p *Pipeline) read(reply *nats.Msg, absence *absenceCheck) {
	// A message that JetStream delivers to the inbox keeps its own subject.
	suffix, ours := strings.CutPrefix(reply.Subject, p.inbox)
	number, err := strconv.ParseUint(suffix, 36, 64)
	if !ours || err != nil {
		return
	}
	p.mu.Lock()
	add := p.inFlight[number]
	p.mu.Unlock()
	if add == nil {
		return // This is a second answer to an add that was resent.
	}
	if len(reply.Data) == 0 && reply.Header.Get("Status") == "503" {
		if time.Since(absence.at) > longestPause {
			absence.reason = p.c.explainAbsence(context.Background())
			absence.at = time.Now()
		}
		p.fail(add, absence.reason)
	} else if err := p.c.refusalIn(payload.OpAdd, reply); err != nil {
		p.fail(add, err)
	} else {
		p.settle(add, reply.Data, nil)
	}
}

// pending lists the adds in flight, oldest first.
func (p *Pipeline) pending() []*pendingAdd {
	p.mu.Lock()
	adds := slices.Collect(maps.Values(p.inFlight))
	p.mu.Unlock()
	slices.SortFunc(adds, func(a, b *pendingAdd) int { return cmp.Compare(a.number, b.number) })
	return adds
}

// sweep stands in for a timer on each add.
func (p *Pipeline) sweep() {
	gone := p.c.nc.IsClosed()
	now := time.Now()
	for _, add := range p.pending() {
		p.mu.Lock()
		unsent := add.unsent
		add.unsent = nil
		p.mu.Unlock()
		switch {
		case unsent != nil:
			p.fail(add, unsent)
		case !add.resendAt.IsZero():
			if !now.Before(add.resendAt) {
				p.resend(add)
			}
		case len(p.replies) > 0: // The add's reply may be among them.
		case gone || now.After(add.replyBy()):
			p.fail(add, p.c.noReply(add.msg.Subject))
		case now.Sub(add.sent) > denialPoll:
			if denied := p.c.denial(add.before, add.msg.Subject, add.msg.Reply); denied != nil {
				p.fail(add, denied)
			}
		}
	}
}

func (p *Pipeline) resend(add *pendingAdd) {
	now := time.Now()
	if !add.mayResend(now) {
		p.settle(add, nil, add.verdict(nil))
		return
	}
	add.sent, add.resendAt, add.before = now, time.Time{}, p.c.nc.LastError()
	if err := p.publish(add); err != nil {
		p.fail(add, err)
	}
}

func (p *Pipeline) fail(add *pendingAdd, err error) {
	if add.resendAt = add.failed(err, time.Now(), p.c.served.Load()); add.resendAt.IsZero() {
		p.settle(add, nil, add.verdict(nil))
	}
}

func (p *Pipeline) settle(add *pendingAdd, reply []byte, err error) {
	if p.onResult != nil {
		var added Added
		if err == nil {
			added, err = decodeReply[Added](&add.request, add.hideResend(reply))
		}
		p.onResult(add.spec, added, err)
	}
	p.mu.Lock()
	delete(p.inFlight, add.number)
	delete(p.busyIDs, add.spec.ID)
	if p.bytes -= len(add.spec.Payload); err != nil {
		p.failures++
		p.firstError = cmp.Or(p.firstError, err)
	}
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
	p.mu.Unlock()
	<-p.window
}
