package console

import (
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/natsched/natsched/payload"
)

const (
	mostRemembered      = 16384
	mostRememberedBytes = 32 << 20
)

// repeats gives a change that comes again under its Idempotency-Key the first one's answer. Browsers
// and proxies resend a request whose reply was lost, and a second run or shift would act again.
type repeats struct {
	mu     sync.Mutex
	byName map[digest]*attempt
	order  []*attempt // These have ended, and the oldest is first.
	bytes  int
}

type attempt struct {
	name  digest
	done  chan struct{}
	ended time.Time
	reply []byte
	err   error
}

func nameOfChange(tenant, key string, op payload.Op, body []byte) digest {
	return sha256.Sum256(fmt.Appendf(nil, "%s %q %s %s", tenant, key, op, body))
}

// do calls send, unless a change of that name is under way or is remembered.
func (r *repeats) do(name digest, send func() ([]byte, error)) ([]byte, error) {
	a, isFirst := r.begin(name)
	if isFirst {
		a.reply, a.err = send()
		r.end(a)
	}
	<-a.done
	return a.reply, a.err
}

func (r *repeats) begin(name digest) (_ *attempt, isFirst bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.order) > 0 && (len(r.order) > mostRemembered || r.bytes > mostRememberedBytes || time.Since(r.order[0].ended) > payload.DuplicateWindow) {
		delete(r.byName, r.order[0].name)
		r.bytes -= len(r.order[0].reply)
		r.order[0], r.order = nil, r.order[1:]
	}
	if known := r.byName[name]; known != nil {
		return known, false
	}
	r.byName[name] = &attempt{name: name, done: make(chan struct{})}
	return r.byName[name], true
}

// end forgets a refusal, since that changed nothing.
func (r *repeats) end(a *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer close(a.done)
	if a.err != nil && payload.AsError(a.err, payload.CodeOutcomeUnknown).Code != payload.CodeOutcomeUnknown {
		delete(r.byName, a.name)
		return
	}
	a.ended, r.order, r.bytes = time.Now(), append(r.order, a), r.bytes+len(a.reply)
}
