package service

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/scheduler/sleep"
)

const pingEvery = time.Second

// idleEvery is how often an idle tenant makes a check: at its own pace while tenants
// are few, and otherwise so that all of them together make one in each share of time.
func (s *Service) idleEvery(own, share time.Duration) time.Duration {
	return max(own, time.Duration(len(s.cfg.Tenants))*share)
}

func (s *Service) tenantPingEvery() time.Duration { return s.idleEvery(pingEvery, 50*time.Millisecond) }

func (s *Service) idleFollowEvery() time.Duration { return s.idleEvery(0, 10*time.Millisecond) }

func (s *Service) idleCheckEvery() time.Duration { return s.idleEvery(0, 100*time.Millisecond) }

// watchServers stands in for the pings that many tenants' connections are spared. It pings
// one connection to each server, and the others only if that server is silent.
func (s *Service) watchServers(ctx context.Context) {
	var pings sync.WaitGroup
	defer pings.Wait()
	var underWay sync.Map
	for s.tenantPingEvery() > pingEvery && sleep.For(ctx, pingEvery) {
		byServer := map[string][]*nats.Conn{}
		for _, t := range s.opened() {
			for _, c := range t.conns.all {
				server := *c.server.Load()
				byServer[server] = append(byServer[server], c.Conn)
			}
		}
		for server, conns := range byServer {
			if _, busy := underWay.LoadOrStore(server, true); !busy {
				pings.Go(func() {
					defer underWay.Delete(server)
					if isSilent(conns[rand.N(len(conns))]) {
						leaveIfSilent(conns)
					}
				})
			}
		}
	}
}

func isSilent(nc *nats.Conn) bool {
	reconnects := nc.Stats().Reconnects
	return nc.IsConnected() && errors.Is(nc.FlushTimeout(2*pingEvery), nats.ErrTimeout) && nc.Stats().Reconnects == reconnects
}

func leaveIfSilent(conns []*nats.Conn) {
	var all sync.WaitGroup
	defer all.Wait()
	for _, nc := range conns {
		all.Go(func() {
			if isSilent(nc) {
				_ = nc.ForceReconnect() // It fails only on a closed connection.
			}
		})
	}
}
