package gateway

import (
	"context"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/mailbox"
)

// importedReplyPrefix begins the reply subject of a request from another account. It
// passes one message and is then gone, so a 503 on it says nothing of the worker.
const importedReplyPrefix = "_R_."

func (h *requestHandler) takePull(r micro.Request) {
	if r.Reply() == "" || !h.Policy.mayReplyTo(r.Reply()) {
		h.reject(r, payload.Errorf(payload.CodeForbidden, "a pull needs a reply subject that is an inbox: use an inbox prefix that begins with an underscore"))
		return
	}
	var request payload.Pull
	// A newer worker may say more, so unknown fields pass.
	if err := json.Unmarshal(r.Data(), &request); err != nil {
		h.refuse(r, payload.Errorf(payload.CodeInvalidRequest, "the pull is not valid JSON: %v", err))
	} else if err := h.Scheduler.Pull(request, r.Reply()); err != nil {
		h.refuse(r, err)
	}
}

// answerer sends workers their answers. It has a goroutine of its own, since the publisher's waits for flushes.
type answerer struct {
	nc      *nats.Conn
	held    func() bool
	inbox   replyInbox
	answers *mailbox.Box[[]scheduler.Answer]
	buffer  []byte
}

func (a *answerer) run(ctx context.Context) {
	var batches [][]scheduler.Answer
	for open := true; open; {
		select {
		case <-ctx.Done():
			open = false // The term's last answers turn workers away.
		case <-a.answers.Ready():
		}
		batches = a.answers.Take(batches)
		for _, answers := range batches {
			for i := range answers {
				a.send(&answers[i])
			}
		}
	}
}

// send need not report a failure: the worker's next request shows what it has missed.
func (a *answerer) send(answer *scheduler.Answer) {
	if answer.Refusal != nil {
		_ = a.nc.PublishMsg(errorReply(answer.ReplyTo, payload.AsError(answer.Refusal, payload.CodeUnavailable)))
		return
	}
	if !a.held() {
		return
	}
	a.buffer = answer.AppendFrame(a.buffer[:0])
	msg := nats.Msg{Subject: answer.ReplyTo, Data: a.buffer}
	if answer.Token != 0 && !strings.HasPrefix(answer.ReplyTo, importedReplyPrefix) {
		msg.Reply = a.inbox.subject(answer.Token)
	}
	_ = a.nc.PublishMsg(&msg)
}
