package draft

import (
	"sync"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

// compiled is a job's options, ready to compute with and ready to store.
type compiled struct {
	rules   *timing.Rules
	encoded []byte
}

// rulesCache spares jobs that have the same options the work of compiling them.
type rulesCache struct {
	mu    sync.Mutex
	known map[string]compiled
	// These spare each call an allocation.
	options payload.Spec
	given   record.Writer
}

// compile gets the rules by decoding the options, so nothing is stored that cannot be read back.
func (c *rulesCache) compile(spec *payload.Spec) (compiled, error) {
	const mostKept = 4096
	c.mu.Lock()
	defer c.mu.Unlock()
	c.options = timing.Options(spec)
	c.given = c.given[:0].Options(&c.options)
	if known, ok := c.known[string(c.given)]; ok {
		return known, nil
	}
	rules, err := timing.DecodeRules(c.given)
	if err != nil {
		if _, err := timing.NewRules(spec); err != nil {
			return compiled{}, err
		}
		return compiled{}, payload.Errorf(payload.CodeInvalidRequest, "the job's options could not be read back once stored: keep its times within the year 9999")
	}
	if c.known == nil || len(c.known) == mostKept {
		c.known = map[string]compiled{}
	}
	made := compiled{rules, record.Writer(nil).Options(&rules.Spec)}
	c.known[string(c.given)] = made
	return made, nil
}
