package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// reply is what an answer to a firing says, whoever gave it.
type reply struct {
	verdict    scheduler.Verdict // Taken means that the receiver is still at work.
	cause      string
	retryAfter time.Duration
	// observer marks a confirmation from a subscriber that gets its own copy, beside any worker's.
	observer bool
	ack      *pubAck // This is set if a stream answered.
}

type pubAck struct {
	Stream    string              `json:"stream"`
	Sequence  uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Count     int                 `json:"count"` // This is the size of an atomic batch.
	Error     *jetstream.APIError `json:"error"`
}

func readReply(msg *nats.Msg) reply {
	if len(msg.Header) == 0 && len(msg.Data) == 0 {
		return reply{verdict: scheduler.Delivered}
	}
	if len(msg.Data) == 0 && msg.Header.Get("Status") == "503" {
		return reply{verdict: scheduler.NoSubscriber}
	}
	if r, said := readReplyHeader(payload.Header(msg.Header)); said {
		return r
	}
	return readReplyBody(bytes.TrimSpace(msg.Data))
}

func readReplyHeader(header payload.Header) (r reply, said bool) {
	failed := false
	for name := range header {
		failed = failed || strings.EqualFold(name, payload.HeaderError) || strings.EqualFold(name, payload.HeaderErrorCode)
	}
	cause := cmp.Or(header.Get(payload.HeaderError), strings.TrimSpace("the subscriber reported an error "+header.Get(payload.HeaderErrorCode)))
	return judgeReply(header.Get(payload.HeaderReply), failed, cause, header.Get(payload.HeaderRetryAfter))
}

// readEnded reads what a heartbeat says in place of a reply.
func readEnded(e *payload.Ended) reply {
	r, _ := judgeReply(e.Reply, e.Error != "", cmp.Or(e.Error, "the worker reported an error"), e.RetryAfter)
	return r
}

// judgeReply gives a confirmation, and false, if nothing has been said.
func judgeReply(kind string, failed bool, cause, retryAfter string) (r reply, said bool) {
	// A failure is no less one for a wait that cannot be read, and then gets the job's backoff.
	wait, waitErr := payload.ParseRetryAfter(retryAfter)
	switch kind = strings.ToLower(strings.TrimSpace(kind)); {
	case kind == payload.ReplySnooze && waitErr != nil:
		return reply{verdict: scheduler.Failed, cause: "the subscriber asked to snooze, and " + waitErr.Error()}, true
	case kind == payload.ReplySnooze:
		return reply{verdict: scheduler.Snoozed, retryAfter: wait}, true
	case kind == payload.ReplyWorking:
		return reply{verdict: scheduler.Taken}, true
	case kind == payload.ReplyReturned:
		return reply{verdict: scheduler.Unsent}, true
	case kind == payload.ReplyDead:
		return reply{verdict: scheduler.Dead, cause: cause}, true
	case failed:
		return reply{verdict: scheduler.Failed, cause: cause, retryAfter: wait}, true
	case kind == payload.ReplyObserved:
		return reply{verdict: scheduler.Delivered, observer: true}, true
	case kind != "":
		return reply{verdict: scheduler.Failed, cause: fmt.Sprintf("%s %s is not known: use working, returned, snooze or dead", payload.HeaderReply, payload.Quote(kind))}, true
	}
	return reply{}, false
}

// readReplyBody knows a stream's acknowledgement, and those that a JetStream consumer's client sends.
func readReplyBody(body []byte) reply {
	word, rest, _ := bytes.Cut(body, []byte(" "))
	switch string(word) {
	case "-NAK":
		return reply{verdict: scheduler.Failed, cause: "the subscriber answered -NAK"}
	case "+WPI":
		return reply{verdict: scheduler.Taken}
	case "+TERM":
		return reply{verdict: scheduler.Dead, cause: strings.TrimSpace("the subscriber answered +TERM " + string(rest))}
	}
	var ack pubAck
	if !bytes.Contains(body, []byte(`"stream"`)) || json.Unmarshal(body, &ack) != nil || ack.Stream == "" || ack.Sequence == 0 && ack.Error == nil {
		return reply{verdict: scheduler.Delivered}
	}
	if ack.Error != nil {
		return reply{verdict: scheduler.Failed, cause: fmt.Sprintf("stream %s refused the message: %s", ack.Stream, ack.Error.Description), ack: &ack}
	}
	return reply{verdict: scheduler.Delivered, ack: &ack}
}

// outcome is what the reply means for a firing that no stream is known to capture.
func (r *reply) outcome() scheduler.Outcome {
	o := scheduler.Outcome{Verdict: r.verdict, Error: r.cause, RetryAfter: r.retryAfter, Confirmed: r.verdict == scheduler.Delivered || r.verdict == scheduler.Taken}
	if r.ack != nil {
		o.Stream = r.ack.Stream
	}
	return o
}
