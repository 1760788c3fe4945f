package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// Ready reports whether every tenant that has not stopped is led here, or led elsewhere and followed here.
func (s *Service) Ready() bool {
	tenants := s.opened()
	for _, t := range tenants {
		if !t.serving() && (!t.following() || !s.peers.otherLeads(t.Name)) {
			return false
		}
	}
	return len(tenants) > 0 && s.State() != StateShutDown
}

// Healthy is false once the Service has stopped, and while the journal of a tenant that it serves keeps failing.
func (s *Service) Healthy() bool {
	select {
	case <-s.done:
		return false
	default:
		return !slices.ContainsFunc(s.opened(), func(t *tenant) bool { return t.fault() != nil })
	}
}

// WaitReady waits until the Service is [Service.Ready], or has stopped.
func (s *Service) WaitReady(ctx context.Context) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for !s.Ready() {
		select {
		case <-poll.C:
		case <-s.done:
			return cmp.Or(s.Err(), ErrShutDown)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// TenantStatus is a tenant as this instance sees it.
type TenantStatus struct {
	Name    string
	Leading bool
	Stats   payload.Stats // when Leading
	// Fault says why the tenant has stopped on this instance, or why its journal keeps failing.
	Fault error
}

// Status describes each tenant.
func (s *Service) Status(ctx context.Context) []TenantStatus {
	statuses := make([]TenantStatus, len(s.cfg.Tenants))
	for i, t := range s.allTenants() {
		statuses[i].Name, statuses[i].Fault = t.Name, t.fault()
		if !t.serving() {
			continue
		}
		if stats, err := t.Scheduler.Stats(ctx); err == nil {
			stats.Leader = s.cfg.Instance
			statuses[i].Leading, statuses[i].Stats = true, stats
		}
	}
	return statuses
}

// Deliveries lists the firings that this instance has under way.
func (s *Service) Deliveries(ctx context.Context) (all []scheduler.Delivery, err error) {
	err = s.eachLed(ctx, func(led *scheduler.Scheduler) error {
		deliveries, err := led.Deliveries(ctx)
		all = append(all, deliveries...)
		return err
	})
	return all, err
}

// WaitIdle returns once nothing that is due here is unsent, under way or
// unrecorded. Held jobs, and firings that wait to be retried, do not count.
func (s *Service) WaitIdle(ctx context.Context) error {
	if err := s.WaitReady(ctx); err != nil {
		return err
	}
	return s.eachLed(ctx, func(led *scheduler.Scheduler) error { return led.WaitIdle(ctx) })
}

// eachLed passes over the tenants that another instance leads.
func (s *Service) eachLed(ctx context.Context, ask func(*scheduler.Scheduler) error) error {
	for _, t := range s.opened() {
		if err := ask(t.Scheduler); err != nil && !errors.Is(err, payload.ErrUnavailable) {
			return err
		}
	}
	return context.Cause(ctx)
}
