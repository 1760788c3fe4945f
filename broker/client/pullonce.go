package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/payload"
)

// Pull passes on one request of a worker that keeps its own books, as one that speaks REST
// does. It makes one try, of at most [payload.PullTimeout], since after a failure the worker
// must send its next request. A Go program wants [Client.Work].
func (c *Client) Pull(ctx context.Context, request payload.Pull) (payload.Pulled, error) {
	if err := request.Validate(); err != nil {
		return payload.Pulled{}, err
	}
	request.MaxBytes = int(c.nc.MaxPayload())
	body, err := json.Marshal(request)
	if err != nil {
		return payload.Pulled{}, fmt.Errorf("encode the pull: %w", err)
	}
	msg := nats.Msg{Subject: payload.Subject(c.tenant, payload.OpPull), Data: body}
	reply, err := c.try(ctx, &msg, time.Now().Add(payload.PullTimeout))
	if errors.Is(err, nats.ErrNoResponders) {
		err = c.explainAbsence(ctx)
	}
	if err == nil {
		err = c.refusalIn(payload.OpPull, reply)
	}
	if err != nil {
		return payload.Pulled{}, err
	}
	answer, err := readAnswer(reply.Data)
	if err != nil {
		return payload.Pulled{}, err
	}
	return answer.inPlainFields(), nil
}

func (a *pulledAnswer) inPlainFields() payload.Pulled {
	pulled := payload.Pulled{
		Firings:   make([]payload.PulledFiring, len(a.firings)),
		Interrupt: append([]string{}, a.interrupt...),
		Subscribe: a.subscribe,
	}
	for i := range a.firings {
		f := &a.firings[i].firing
		pulled.Firings[i] = payload.PulledFiring{
			Ticket: a.firings[i].ticket, Subject: f.Subject, ID: f.ID, Job: f.Job,
			Due: payload.Time{Time: f.Due}, Run: f.Run, Attempt: f.Attempt, Missed: f.Missed, Last: f.Last,
			Key: f.Key, Tags: f.Tags, Zone: f.Zone.String(), Ack: payload.Duration(f.Ack),
			Headers: f.Header, Payload: append([]byte{}, f.Payload...),
		}
	}
	return pulled
}
