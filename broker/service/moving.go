package service

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/internal/move"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/payload"
)

// serveUntilMoved is [tenant.serve], with an ear for natsched move.
func (t *tenant) serveUntilMoved(ctx context.Context) error {
	if _, err := t.Requests.Subscribe(payload.PingSubject(t.Name), t.heedMove); err != nil {
		return err
	}
	return t.serve(ctx)
}

func (t *tenant) heedMove(ping *nats.Msg) {
	switch move.ReadNotice(ping, t.commits) {
	case move.Drain:
		t.service.schedulers[t.Name].holdForMove(move.NoticeLasts)
		if t.stepDown.Load() != nil && !t.hasDeliveries() {
			t.yieldToMove()
		}
	case move.Yield:
		t.service.schedulers[t.Name].holdForMove(move.NoticeLasts)
		t.yieldToMove()
	case move.Sealed:
		if _, _, err := t.commits.Bounds(t.halted); errors.As(err, new(*journal.MovedError)) {
			t.halt(err)
		}
	}
}

func (t *tenant) yieldToMove() {
	if stepDown := t.stepDown.Swap(nil); stepDown != nil {
		t.Logger.Info("handing over", "to", "natsched move")
		(*stepDown)()
	}
}

func (t *tenant) hasDeliveries() bool {
	ctx, cancel := context.WithTimeout(t.halted, time.Second)
	defer cancel()
	deliveries, err := t.Scheduler.Deliveries(ctx)
	return err != nil || len(deliveries) > 0
}

// isMoving reports whether a move is asking for the tenant's lease.
func (t *tenant) isMoving() bool { return t.service.schedulers[t.Name].isHeldForMove() }

// outlastMove keeps the instance up after a tenant has left, since the move may still need its embedded server.
func (t *tenant) outlastMove(ctx context.Context, moved *journal.MovedError) {
	t.halt(moved)
	t.release()
	t.Logger.Warn("the tenant has moved, and is no longer served here", "to", moved.To.Server)
	<-ctx.Done()
}
