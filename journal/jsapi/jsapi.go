// Package jsapi holds what natsched needs of NATS and nats.go does not offer:
// reads from a stream's leader, streams that fit an account's limits, and the
// meaning of errors. It is not meant for other programs.
package jsapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// New reaches the JetStream of a domain or, with none, that of the server.
func New(nc *nats.Conn, domain string) (jetstream.JetStream, error) {
	if domain = strings.TrimSpace(domain); domain == "" {
		return jetstream.New(nc)
	}
	if strings.ContainsAny(domain, ".*> \t\r\n") {
		return nil, fmt.Errorf("JetStream domain %q is not a name: leave out dots, wildcards and spaces", domain)
	}
	return jetstream.NewWithDomain(nc, domain)
}

// Subject is that of an API call, such as "DIRECT.GET.name", in the domain of js.
func Subject(js jetstream.JetStream, call string) string {
	switch opts := js.Options(); {
	case opts.Domain != "":
		return "$JS." + opts.Domain + ".API." + call
	case opts.APIPrefix != "":
		return strings.TrimSuffix(opts.APIPrefix, ".") + "." + call
	}
	return jetstream.DefaultAPIPrefix + call
}

// KeySubject is where to publish so that a bucket stores a message under a
// subject. A subject that begins with $KV does not leave its own domain.
func KeySubject(js jetstream.JetStream, subject string) string {
	if prefix := Subject(js, ""); prefix != jetstream.DefaultAPIPrefix {
		return prefix + subject
	}
	return subject
}

// Query names a stored message.
type Query struct {
	LastSubject string `json:"last_by_subj"`
}

// Message is a stored message.
type Message struct {
	Sequence uint64    `json:"seq"`
	Data     []byte    `json:"data"`
	Time     time.Time `json:"time"`
}

// ReadFromLeader returns [jetstream.ErrMsgNotFound] if the stream's leader has
// no such message. The jetstream package would ask any replica, and one that is
// cut off can give the same old answer for a long time.
//
// The reply is a third larger than the message, so this is only for small ones.
func ReadFromLeader(ctx context.Context, js jetstream.JetStream, stream string, query Query) (Message, error) {
	request, _ := json.Marshal(query) // A string always encodes.
	msg, err := js.Conn().RequestWithContext(ctx, Subject(js, "STREAM.MSG.GET."+stream), request)
	if err != nil {
		return Message{}, err
	}
	var reply struct {
		Error   *jetstream.APIError `json:"error"`
		Message *Message            `json:"message"`
	}
	switch err := json.Unmarshal(msg.Data, &reply); {
	case err != nil:
		return Message{}, fmt.Errorf("decode the server's reply: %w", err)
	case reply.Error != nil && reply.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return Message{}, jetstream.ErrMsgNotFound
	case reply.Error != nil:
		return Message{}, reply.Error
	case reply.Message == nil:
		return Message{}, errors.New("the reply is not from JetStream")
	}
	return *reply.Message, nil
}

// UnknownLoss stands for the bytes that a stream may have lost, where the server cannot be asked.
const UnknownLoss = math.MaxUint64

// ReadLoss returns a stream's state with Lost never nil. That is what the server has dropped
// as damaged since it started. After a crash it knows the bytes, and often not the sequences.
func ReadLoss(ctx context.Context, js jetstream.JetStream, stream string) (jetstream.StreamState, error) {
	reply := struct {
		Error *jetstream.APIError   `json:"error"`
		State jetstream.StreamState `json:"state"`
	}{State: jetstream.StreamState{Lost: &jetstream.LostStreamData{}}}
	if long, err := hasLongDetails(ctx, js, stream); long || err != nil {
		if long {
			reply.State.Lost.Bytes = UnknownLoss
		}
		return reply.State, err
	}
	// The server leaves the report out unless it is asked for details.
	msg, err := js.Conn().RequestWithContext(ctx, Subject(js, "STREAM.INFO."+stream), []byte(`{"deleted_details":true}`))
	if err == nil {
		err = json.Unmarshal(msg.Data, &reply)
	}
	if reply.Error != nil {
		err = reply.Error
	}
	return reply.State, err
}

// CheckLeader refuses a stream's state as a replica gave it, since that may lag.
func CheckLeader(info *jetstream.StreamInfo) error {
	if info.Config.Replicas > 1 && info.Cluster != nil && info.Cluster.Leader == "" {
		return fmt.Errorf("read the state of %s: %w", info.Config.Name, ErrNoLeader)
	}
	return nil
}
