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
	case a.stream != "" && noResponders:
		p.end(a, scheduler.Failed, fmt.Sprintf("stream %s is not taking messages", a.stream))
	case a.stream != "":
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
		Error  *jetstream.APIError `json:"error"`
	}
	switch {
	case json.Unmarshal(body, &ack) != nil || ack.Stream != a.stream:
	case ack.Error != nil:
		p.end(a, scheduler.Failed, fmt.Sprintf("stream %s refused the message: %s", a.stream, ack.Error.Description))
	default:
		p.end(a, scheduler.Delivered, "")
	}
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

// expire fails the attempts whose time is up. It looks at them all, so it does
// not run again for a while.
func (p *publisher) expire() {
	now := time.Now()
	next := now.Add(time.Hour)
	for token, a := range p.awaited {
		if a.deadline.After(now) {
			if a.deadline.Before(next) {
				next = a.deadline
			}
			continue
		}
		delete(p.awaited, token)
		p.end(&a, scheduler.Failed, fmt.Sprintf("%s did not confirm within %s", cmp.Or(a.stream, "the subscriber"), payload.FormatDuration(a.wait)))
	}
	if p.expiry = now.Add(time.Duration(len(p.awaited)) * time.Microsecond); next.After(p.expiry) {
		p.expiry = next
	}
}
