package broker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

func (p *publisher) hearAll() {
	p.now = time.Now()
	for range len(p.replies) {
		p.hear(<-p.replies)
	}
}

// hear takes a reply to a firing: from the server, a stream or a subscriber.
func (p *publisher) hear(msg *nats.Msg) {
	// A message that JetStream delivers to the inbox keeps its own subject.
	suffix, ours := strings.CutPrefix(msg.Subject, p.inbox)
	token, err := strconv.ParseUint(suffix, 32, 64)
	if !ours || err != nil {
		return
	}
	if i := token - p.batchToken; i < uint64(len(p.batch)) {
		if a := &p.batch[i]; !a.ended {
			p.judge(a, msg)
		}
	} else if a, ok := p.awaited[token]; ok {
		if p.judge(&a, msg); a.ended {
			delete(p.awaited, token)
		} else {
			p.awaited[token] = a
		}
	}
}

func (p *publisher) judge(a *attempt, msg *nats.Msg) {
	noResponders := len(msg.Data) == 0 && msg.Header.Get("Status") == "503"
	switch {
	case a.stream != nil && noResponders:
		p.end(a, a.stream.unavailable(p.now), fmt.Sprintf("stream %s is not taking messages", a.stream.name))
	case a.stream != nil:
		p.judgeStreamAck(a, msg.Data)
	case noResponders:
		p.end(a, scheduler.NoSubscriber, "")
	case a.wait > 0:
		p.judgeWorkerReply(a, payload.Header(msg.Header))
	}
}

// judgeStreamAck passes over any reply that does not name the stream, since a
// core subscriber to the same subject may answer too.
func (p *publisher) judgeStreamAck(a *attempt, body []byte) {
	var ack struct {
		Stream string              `json:"stream"`
		Count  int                 `json:"count"` // of an atomic batch
		Error  *jetstream.APIError `json:"error"`
	}
	if json.Unmarshal(body, &ack) != nil || ack.Stream != a.stream.name {
		return
	}
	if ack.Error == nil && a.together != nil && ack.Count != len(a.together) {
		p.end(a, scheduler.Unsent, "")
		return
	}
	if ack.Error == nil {
		a.stream.answered(a.token, p.now)
		p.end(a, scheduler.Delivered, "")
		return
	}
	const noLeader, earlierTryUnderWay, tooBusy = 10008, 10158, 10167
	verdict := scheduler.Failed
	if code := ack.Error.ErrorCode; code == noLeader || code == earlierTryUnderWay || code == tooBusy {
		verdict = a.stream.unavailable(p.now)
	} else {
		a.stream.answered(a.token, p.now)
	}
	p.end(a, verdict, fmt.Sprintf("stream %s refused the message: %s", a.stream.name, ack.Error.Description))
}

func (p *publisher) judgeWorkerReply(a *attempt, header payload.Header) {
	if len(header) == 0 {
		p.end(a, scheduler.Delivered, "")
		return
	}
	failed := false
	for name := range header {
		failed = failed || strings.EqualFold(name, payload.HeaderError)
	}
	cause := cmp.Or(header.Get(payload.HeaderError), "the subscriber reported an error")
	switch kind := strings.ToLower(strings.TrimSpace(header.Get(payload.HeaderReply))); {
	case kind == payload.ReplyWorking:
		a.deadline = time.Now().Add(a.wait)
	case kind == payload.ReplyReturned:
		p.end(a, scheduler.Unsent, "")
	case kind == payload.ReplyDead:
		p.end(a, scheduler.Dead, cause)
	case failed:
		p.end(a, scheduler.Failed, cause)
	case kind != "":
		p.end(a, scheduler.Failed, fmt.Sprintf("%s %s is not known: use working, returned or dead", payload.HeaderReply, payload.Quote(kind)))
	default:
		p.end(a, scheduler.Delivered, "")
	}
}

// expire ends the attempts whose time is up. It looks at them all, so it does
// not run again for a while.
func (p *publisher) expire() {
	now := time.Now()
	next := now.Add(time.Hour)
	for token, a := range p.awaited {
		if !a.deadline.After(now) && a.stream != nil && a.stream.workingTowards(token, now) {
			a.deadline = now.Add(a.wait)
			p.awaited[token] = a
		}
		if a.deadline.After(now) {
			if a.deadline.Before(next) {
				next = a.deadline
			}
			continue
		}
		delete(p.awaited, token)
		if a.stream != nil {
			p.end(&a, a.stream.unavailable(now), fmt.Sprintf("stream %s does not answer", a.stream.name))
		} else {
			p.end(&a, scheduler.Failed, "the subscriber did not confirm within "+payload.FormatDuration(a.wait))
		}
	}
	if p.expiry = now.Add(time.Duration(len(p.awaited)) * time.Microsecond); next.After(p.expiry) {
		p.expiry = next
	}
}
