package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// reopenPause keeps an error that recurs from spinning.
const reopenPause = 100 * time.Millisecond

// supervise serves a tenant until ctx ends, or until it cannot be served.
//
// A server that lowers max_payload by a reload does not tell its clients. It closes
// the first connection that sends too much, and nats.go never reconnects that one.
// New connections learn the new limit, so the tenant is opened again on those.
func (s *Service) supervise(ctx context.Context, t *tenant) error {
	err := t.serveUntilMoved(ctx)
	for sentTooMuch(err) {
		t.Logger.Warn("the NATS server's max_payload has been lowered; opening the tenant again", "error", err)
		t.release()
		next, failure := s.reopen(ctx, t)
		if ctx.Err() != nil {
			return nil
		}
		if err = failure; err != nil {
			break
		}
		t = next
		err = t.serveUntilMoved(ctx)
	}
	if moved, ok := errors.AsType[*journal.MovedError](err); ok {
		t.outlastMove(ctx, moved)
		return nil
	}
	if err != nil {
		err = fmt.Errorf("tenant %s: %w", t.Name, err)
		t.stop(err)
	}
	return err
}

// reopen replaces a tenant that has halted, and keeps trying while NATS is unavailable.
func (s *Service) reopen(ctx context.Context, old *tenant) (*tenant, error) {
	for sleep.For(ctx, reopenPause) {
		t, err := s.replace(ctx, old)
		if err == nil || !jsapi.MayPass(err) && !errors.Is(err, nats.ErrNoServers) {
			return t, err
		}
	}
	return nil, ctx.Err()
}

func (s *Service) replace(ctx context.Context, old *tenant) (*tenant, error) {
	s.reopening.Lock()
	defer s.reopening.Unlock()
	t, err := s.newTenant(old.cfg)
	if err != nil {
		return nil, err
	}
	t.conns.ended = t.halt
	if err := t.open(ctx); err != nil {
		t.release()
		return nil, err
	}
	s.schedulers[t.Name].moveTo(t.Scheduler)
	s.tenantsMu.Lock()
	defer s.tenantsMu.Unlock()
	s.tenants[slices.Index(s.tenants, old)] = t
	return t, nil
}

// sentTooMuch matches the server's text, since nats.go has no error value for it.
func sentTooMuch(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Maximum Payload Violation")
}
