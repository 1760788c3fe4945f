package gateway

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/natsched/natsched/payload"
)

// Replies are published here and not through micro, whose handler has long returned.

// answer need not report a failure: the client sees a time-out, which is the truth.
func (h *requestHandler) answer(reply string, body []byte) { _ = h.Requests.Publish(reply, body) }

func (h *requestHandler) refuse(r micro.Request, err error) {
	if r.Reply() != "" && !h.Policy.mayReplyTo(r.Reply()) {
		h.reject(r, err)
		return
	}
	h.fail(r.Reply(), jobIDIn(payload.Header(r.Headers())), h.opOf(r), err)
}

// reject refuses a request without answering it.
func (h *requestHandler) reject(r micro.Request, err error) {
	h.fail("", jobIDIn(payload.Header(r.Headers())), h.opOf(r), err)
}

func (h *requestHandler) fail(reply, jobID string, op payload.Op, err error) {
	refusal := payload.AsError(err, payload.CodeUnavailable)
	if (refusal.Code == payload.CodeUnavailable || refusal.Code == payload.CodeOverloaded) && !h.held() {
		// A successor hears the same requests, and may have carried this one out.
		refusal = payload.Errorf(payload.CodeOutcomeUnknown, "the tenant's leader is changing, and the next may have taken this request: "+
			"check whether it took effect, or send it again with the same Nats-Msg-Id")
	}
	if reply == "" {
		h.Scheduler.Reject(jobID, refusal)
		if h.logLimit.Allow() {
			h.Logger.Warn("refused a request that cannot be answered", "op", op, "id", payload.Quote(jobID), "code", refusal.Code, "error", refusal.Message)
		}
		return
	}
	_ = h.Requests.PublishMsg(errorReply(reply, refusal))
}

func errorReply(subject string, refusal *payload.Error) *nats.Msg {
	body, _ := json.Marshal(payload.ErrorReply{Error: refusal}) // Two strings always encode.
	return &nats.Msg{Subject: subject, Data: body, Header: nats.Header{
		payload.HeaderError: {refusal.Message}, payload.HeaderErrorCode: {strconv.Itoa(refusal.Code.Status())},
	}}
}

// jobIDIn names the job of a request that may not have been read.
func jobIDIn(header payload.Header) string { return strings.TrimSpace(header.Get("Sched-Id")) }
