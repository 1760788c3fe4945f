package console

import (
	"sync"

	"github.com/natsched/natsched/payload"
)

// A tenant's share is less than the whole, so that one tenant cannot shut out the others.
const (
	maxRequestsPerTenant = 256
	maxRequests          = 1024
	maxStreamsPerTenant  = 32
	maxStreams           = 128
	maxPullsPerTenant    = 1024
	maxPulls             = 4096
)

// quota bounds how much is under way at once.
type quota struct {
	what             string
	perTenant, inAll int

	mu    sync.Mutex
	used  map[string]int
	total int
}

func newQuota(what string, perTenant, inAll int) *quota {
	return &quota{what: what, perTenant: perTenant, inAll: inAll, used: map[string]int{}}
}

func (q *quota) take(tenant string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used[tenant] >= q.perTenant || q.total >= q.inAll {
		return payload.Errorf(payload.CodeOverloaded, "too many %s are open (the limit is %d for a tenant and %d in all): try again when one has ended",
			q.what, q.perTenant, q.inAll)
	}
	q.used[tenant]++
	q.total++
	return nil
}

func (q *quota) release(tenant string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	if q.used[tenant]--; q.used[tenant] == 0 {
		delete(q.used, tenant)
	}
}
