package delivery

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/natsched/natsched/payload"
)

// Replies are answers to messages that had a token, in the order in which they came.
type Replies []Reply

// Reply is what an answer to a message says, whoever gave it.
type Reply struct {
	Token uint64

	verdict    Verdict // Taken means that the receiver is still at work.
	cause      string
	retryAfter time.Duration
	// observer marks a confirmation from a subscriber that gets its own copy, beside any worker's.
	observer bool
	notSent  bool
	ack      *StreamAck // This is set if a stream answered.
}

// StreamAck is a stream's answer.
type StreamAck struct {
	Stream    string
	Sequence  uint64
	Duplicate bool
	Count     int    // This is the size of an atomic batch.
	Refusal   string // This is why the stream did not store the message, if it did not.
	Busy      bool   // The refusal will pass by itself.
}

// NoResponders is the server's 503.
func NoResponders(token uint64) Reply { return Reply{Token: token, verdict: NoSubscriber} }

// NotSent is for a publication that never left. With a cause it never can, and without one it is tried again.
func NotSent(token uint64, cause string) Reply {
	if cause == "" {
		return Reply{Token: token, verdict: Unsent, notSent: true}
	}
	return Reply{Token: token, verdict: Failed, cause: cause, notSent: true}
}

// StreamReply is a stream's acknowledgement or refusal.
func StreamReply(token uint64, ack StreamAck) Reply {
	if ack.Refusal != "" {
		return Reply{Token: token, verdict: Failed, cause: fmt.Sprintf("stream %s refused the message: %s", ack.Stream, ack.Refusal), ack: &ack}
	}
	return Reply{Token: token, verdict: Delivered, ack: &ack}
}

// SubscriberReply reads a subscriber's reply. It reports whether that says anything; one that does not is a confirmation.
func SubscriberReply(token uint64, header payload.Header, body []byte) (r Reply, said bool) {
	if len(header) > 0 {
		r, said = readReplyHeader(header)
	}
	if !said && len(body) > 0 {
		r, said = readReplyBody(body)
	}
	r.Token = token
	return r, said
}

func readReplyHeader(header payload.Header) (r Reply, said bool) {
	failed := false
	for name := range header {
		failed = failed || strings.EqualFold(name, payload.HeaderError) || strings.EqualFold(name, payload.HeaderErrorCode)
	}
	cause := cmp.Or(header.Get(payload.HeaderError), strings.TrimSpace("the subscriber reported an error "+header.Get(payload.HeaderErrorCode)))
	return judgeReply(header.Get(payload.HeaderReply), failed, cause, header.Get(payload.HeaderRetryAfter))
}

// readResult reads what a worker that pulls says in place of a reply.
func readResult(result *payload.Result) Reply {
	if result.Reply == "" && result.Error == "" {
		return Reply{}
	}
	// JSON can carry what a header cannot, and an error is kept on one line.
	words := strings.FieldsFunc(result.Error, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	r, _ := judgeReply(result.Reply, result.Error != "", cmp.Or(strings.Join(words, " "), "the worker reported an error"), result.RetryAfter)
	return r
}

// judgeReply gives a confirmation, and false, if nothing has been said.
func judgeReply(kind string, failed bool, cause, retryAfter string) (r Reply, said bool) {
	// A failure is no less one for a wait that cannot be read, and then gets the job's backoff.
	wait, waitErr := payload.ParseRetryAfter(retryAfter)
	kind = strings.ToLower(strings.TrimSpace(kind))
	needsWait := kind == payload.ReplySnooze || kind == payload.ReplyThrottle
	switch {
	case needsWait && waitErr != nil:
		return Reply{verdict: Failed, cause: "the subscriber asked to " + kind + ", and " + waitErr.Error()}, true
	case kind == payload.ReplySnooze:
		return Reply{verdict: Snoozed, retryAfter: wait}, true
	case kind == payload.ReplyThrottle:
		return Reply{verdict: Throttled, retryAfter: wait}, true
	case kind == payload.ReplyWorking:
		return Reply{verdict: Taken}, true
	case kind == payload.ReplyReturned:
		return Reply{verdict: Unsent}, true
	case kind == payload.ReplyDead:
		return Reply{verdict: Dead, cause: cause}, true
	case failed:
		return Reply{verdict: Failed, cause: cause, retryAfter: wait}, true
	case kind == payload.ReplyObserved:
		return Reply{verdict: Delivered, observer: true}, true
	case kind != "":
		return Reply{verdict: Failed, cause: fmt.Sprintf("%s %s is not known: use working, returned, snooze, throttle or dead", payload.HeaderReply, payload.Quote(kind))}, true
	}
	return Reply{}, false
}

// readReplyBody knows the words that a JetStream consumer's client sends.
func readReplyBody(body []byte) (r Reply, said bool) {
	word, rest, _ := bytes.Cut(bytes.TrimSpace(body), []byte(" "))
	switch string(word) {
	case "-NAK":
		return Reply{verdict: Failed, cause: "the subscriber answered -NAK"}, true
	case "+WPI":
		return Reply{verdict: Taken}, true
	case "+TERM":
		return Reply{verdict: Dead, cause: strings.TrimSpace("the subscriber answered +TERM " + string(rest))}, true
	}
	return Reply{}, false
}

// outcome is what the reply means for a firing that no stream is known to capture.
func (r *Reply) outcome() Outcome {
	o := Outcome{Verdict: r.verdict, Error: r.cause, RetryAfter: r.retryAfter, Confirmed: r.verdict == Delivered || r.verdict == Taken}
	if r.ack != nil {
		o.Stream = r.ack.Stream
	}
	return o
}
