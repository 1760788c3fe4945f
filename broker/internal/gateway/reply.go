package gateway

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

const inboxSecret = 16

// replyInbox begins the subjects on which one term's replies come. A token ends each.
type replyInbox string

// newReplyInbox names the tenant, so that permissions can let its workers reply
// there alone. Its random part is not a NUID, since one of those gives away the next.
func newReplyInbox(nc *nats.Conn, tenant string) replyInbox {
	return replyInbox(cmp.Or(nc.Opts.InboxPrefix, "_INBOX") + ".confirm." + tenant + "." + rand.Text()[:inboxSecret] + ".")
}

func (in replyInbox) wildcard() string { return string(in) + "*" }

// everyTerm is the pattern that permissions must allow.
func (in replyInbox) everyTerm() string { return string(in[:len(in)-inboxSecret-1]) + ">" }

func (in replyInbox) subject(token uint64) string {
	return string(strconv.AppendUint(append(make([]byte, 0, 96), in...), token, 32))
}

// read decodes a message from the server, a stream or a subscriber. It reports false if that is no reply of ours.
func (in replyInbox) read(msg *nats.Msg) (scheduler.Reply, bool) {
	// A message that JetStream delivers to the inbox keeps its own subject.
	suffix, ours := strings.CutPrefix(msg.Subject, string(in))
	token, err := strconv.ParseUint(suffix, 32, 64)
	if !ours || err != nil {
		return scheduler.Reply{}, false
	}
	if len(msg.Data) == 0 && msg.Header.Get("Status") == "503" {
		return scheduler.NoResponders(token), true
	}
	reply, said := scheduler.SubscriberReply(token, payload.Header(msg.Header), msg.Data)
	if ack, isAck := readPubAck(msg.Data); isAck && !said {
		return scheduler.StreamReply(token, ack), true
	}
	return reply, true
}

func readPubAck(body []byte) (scheduler.StreamAck, bool) {
	if !bytes.Contains(body, []byte(`"stream"`)) {
		return scheduler.StreamAck{}, false
	}
	var wire struct {
		Stream    string              `json:"stream"`
		Sequence  uint64              `json:"seq"`
		Duplicate bool                `json:"duplicate"`
		Count     int                 `json:"count"`
		Error     *jetstream.APIError `json:"error"`
	}
	if json.Unmarshal(body, &wire) != nil || wire.Stream == "" {
		return scheduler.StreamAck{}, false
	}
	ack := scheduler.StreamAck{Stream: wire.Stream, Sequence: wire.Sequence, Duplicate: wire.Duplicate, Count: wire.Count}
	if wire.Error != nil {
		ack.Refusal, ack.Busy = cmp.Or(wire.Error.Description, "it gave no reason"), jsapi.IsBusy(wire.Error)
	}
	return ack, wire.Sequence != 0 || wire.Error != nil
}
