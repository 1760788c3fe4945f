package console

import (
	"sync"

	"github.com/nats-io/nats.go"
)

// connection is the console's link to NATS. A server whose max_payload was lowered by a
// reload closes it for good at the first large request, so it must be possible to replace.
type connection struct {
	mu    sync.Mutex
	nc    *nats.Conn
	owned bool // nc was opened here, and not by the caller of Serve.
}

// get returns a closed connection if no other can be had. Its users then report that.
func (c *connection) get() *nats.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nc.IsClosed() && c.nc.LastError() != nil {
		if nc, err := c.nc.Opts.Connect(); err == nil {
			c.nc, c.owned = nc, true
		}
	}
	return c.nc
}

func (c *connection) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owned {
		c.nc.Close()
	}
}
