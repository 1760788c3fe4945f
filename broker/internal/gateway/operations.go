package gateway

import (
	"context"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/nats-io/nats.go/micro"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// outcome waits for an operation, and gives its reply.
type outcome func() ([]byte, error)

// operate starts an operation in arrival order, and answers it from another goroutine.
func (h *requestHandler) operate(ctx context.Context, op payload.Op, r request) {
	select {
	case h.operationSlots <- struct{}{}:
	case <-ctx.Done():
		h.refuse(r, context.Cause(ctx))
		h.release(1, r.size)
		return
	}
	wait, err := withRecover(h, func() (outcome, error) { return h.start(ctx, op, r), nil })
	if err != nil {
		wait = failed(err)
	}
	h.operations.Go(func() {
		defer func() { <-h.operationSlots }()
		body, err := withRecover(h, wait)
		h.release(1, r.size)
		if limit := h.Requests.MaxPayload(); err == nil && int64(len(body)) > limit {
			err = replyTooLarge(op, limit)
		}
		if err != nil {
			h.refuse(r, err)
		} else if r.Reply() != "" {
			h.answer(r.Reply(), body)
		}
	})
}

func replyTooLarge(op payload.Op, limit int64) error {
	switch op {
	case payload.OpUpdate, payload.OpRun, payload.OpBatch:
		return payload.Errorf(payload.CodeOutcomeUnknown, "the request was carried out, and its reply is over the server's max_payload of %d bytes", limit)
	default:
		return payload.Errorf(payload.CodeTooLarge, "the reply is over the server's max_payload of %d bytes: ask for less, or raise that", limit)
	}
}

type nothing struct{}

func (h *requestHandler) start(ctx context.Context, op payload.Op, r micro.Request) outcome {
	if err := h.intakeEnd.precede(ctx, op); err != nil {
		return failed(err)
	}
	s, body := h.Scheduler, r.Data()
	switch op {
	case payload.OpBatch:
		requestID := strings.TrimSpace(payload.Header(r.Headers()).Get(payload.HeaderMsgID))
		return mutation(ctx, body, asJSON, func(ctx context.Context, b payload.Batch) *scheduler.Pending[payload.BatchAdded] {
			return s.Batch(ctx, b.Jobs, requestID)
		})
	case payload.OpImport:
		return h.startImport(ctx, r)
	case payload.OpApply:
		return query(ctx, nil, body, asJSON, s.Apply)
	case payload.OpUpdate:
		return mutation(ctx, body, h.jobAsJSON, s.Update)
	case payload.OpRemove:
		return mutation(ctx, body, asJSON, s.Remove)
	case payload.OpPause:
		return mutation(ctx, body, asJSON, s.PauseUntil)
	case payload.OpResume:
		return mutation(ctx, body, asJSON, s.Resume)
	case payload.OpShift:
		return mutation(ctx, body, asJSON, s.Shift)
	case payload.OpWhy:
		return query(ctx, h.fetchSlots, body, asJSON, s.Why)
	case payload.OpRetry:
		return mutation(ctx, body, asJSON, s.Retry)
	case payload.OpRun:
		return mutation(ctx, body, asJSON, s.Run)
	case payload.OpRegister:
		return mutation(ctx, body, asJSON, s.Register)
	case payload.OpUnregister:
		return mutation(ctx, body, asJSON, s.Unregister)
	case payload.OpStandby, payload.OpStart:
		return mutation(ctx, body, h.statsAsJSON, func(ctx context.Context, hold payload.Hold) *scheduler.Pending[payload.Stats] {
			return s.SetStandby(ctx, op == payload.OpStandby, hold)
		})
	case payload.OpStats:
		return query(ctx, nil, body, h.statsAsJSON, func(ctx context.Context, _ nothing) (payload.Stats, error) { return s.Stats(ctx) })
	case payload.OpRunners:
		return query(ctx, nil, body, asJSON, func(ctx context.Context, _ nothing) (payload.Runners, error) { return s.Runners(ctx) })
	case payload.OpActivity:
		return query(ctx, nil, body, asJSON, func(ctx context.Context, _ nothing) (payload.Activity, error) { return s.Activity(ctx) })
	case payload.OpGet:
		return query(ctx, h.fetchSlots, body, h.jobAsJSON, s.Get)
	case payload.OpPayload:
		return query(ctx, h.fetchSlots, body, h.payloadOf, s.Get)
	case payload.OpList:
		return query(ctx, h.fetchSlots, body, asJSON, s.List)
	case payload.OpTimeline:
		return query(ctx, h.fetchSlots, body, asJSON, s.Timeline)
	case payload.OpExport:
		return query(ctx, h.fetchSlots, body, asJSON, s.Export)
	case payload.OpHistory:
		return query(ctx, h.searchSlots, body, asJSON, s.History)
	case payload.OpReplay:
		return query(ctx, h.searchSlots, body, asJSON, s.Replay)
	case payload.OpPreview:
		return query(ctx, nil, body, asJSON, s.Preview)
	case payload.OpSetCalendar:
		return mutation(ctx, body, asJSON, s.SetCalendar)
	case payload.OpRemoveCalendar:
		return mutation(ctx, body, asJSON, s.RemoveCalendar)
	case payload.OpCalendars:
		return query(ctx, nil, body, asJSON, func(ctx context.Context, _ nothing) (payload.Calendars, error) { return s.Calendars(ctx) })
	}
	return failed(payload.Errorf(payload.CodeInvalidRequest, "unknown operation %s: use one of %q", payload.Quote(string(op)), payload.Ops()))
}

func failed(err error) outcome { return func() ([]byte, error) { return nil, err } }

// mutation asks for a change at once, so that changes keep their order.
func mutation[Request, Reply any](ctx context.Context, body []byte, encode func(Reply) ([]byte, error),
	ask func(context.Context, Request) *scheduler.Pending[Reply],
) outcome {
	var request Request
	if err := payload.Decode(body, &request); err != nil {
		return failed(err)
	}
	pending := ask(ctx, request)
	return func() ([]byte, error) {
		// The scheduler settles every request by the end of its term.
		reply, err := pending.Wait(context.WithoutCancel(ctx))
		if err != nil {
			return nil, err
		}
		return encode(reply)
	}
}

// query does all its work in the outcome, once it has a slot. Nil slots mean no limit.
func query[Request, Reply any](ctx context.Context, slots chan struct{}, body []byte, encode func(Reply) ([]byte, error),
	ask func(context.Context, Request) (Reply, error),
) outcome {
	return func() ([]byte, error) {
		var request Request
		if err := payload.Decode(body, &request); err != nil {
			return nil, err
		}
		if slots != nil {
			slots <- struct{}{}
			defer func() { <-slots }()
		}
		reply, err := ask(ctx, request)
		if err != nil {
			return nil, err
		}
		return encode(reply)
	}
}

func (h *requestHandler) startImport(ctx context.Context, r micro.Request) outcome {
	body := r.Data()
	text := strings.TrimSpace(payload.Header(r.Headers()).Get(payload.HeaderPayloadBytes))
	if text == "" {
		return mutation(ctx, body, asJSON, h.Scheduler.Import)
	}
	size, err := strconv.Atoi(text)
	if err != nil || size < 0 || size > len(body) {
		return failed(payload.Errorf(payload.CodeInvalidRequest, "%s %s is not a size within the body", payload.HeaderPayloadBytes, payload.Quote(text)))
	}
	return mutation(ctx, body[:len(body)-size], asJSON, func(ctx context.Context, request payload.Import) *scheduler.Pending[payload.Imported] {
		if len(request.Jobs) != 1 {
			return scheduler.Refused[payload.Imported](payload.Errorf(payload.CodeInvalidRequest, "%s goes with exactly one job", payload.HeaderPayloadBytes))
		}
		request.Jobs[0].Payload, request.Jobs[0].PayloadOmitted = body[len(body)-size:], false
		return h.Scheduler.Import(ctx, request)
	})
}

func asJSON[T any](reply T) ([]byte, error) { return json.Marshal(reply) }

func (h *requestHandler) statsAsJSON(stats payload.Stats) ([]byte, error) {
	stats.Leader = h.Identity.Instance
	return json.Marshal(stats)
}

func (h *requestHandler) jobAsJSON(job payload.Job) ([]byte, error) {
	body, err := json.Marshal(job)
	if int64(len(body)) <= h.Requests.MaxPayload() {
		return body, err
	}
	job.Payload, job.PayloadOmitted = nil, true
	return json.Marshal(job)
}

// payloadOf fails only if max_payload was lowered after the job was stored.
func (h *requestHandler) payloadOf(job payload.Job) ([]byte, error) {
	limit := h.Requests.MaxPayload()
	if int64(len(job.Payload)) <= limit {
		return job.Payload, nil
	}
	name := "job " + payload.Quote(job.ID)
	if job.Firing != "" {
		name = "firing " + payload.Quote(job.Firing) + " of " + name
	}
	return nil, payload.Errorf(payload.CodeTooLarge, "the payload of %s is %d bytes, over the server's max_payload of %d: raise that, or remove it",
		name, len(job.Payload), limit)
}
