// Package ports finds loopback ports for servers that must know theirs before they start, or keep
// it over a restart. It serves natsched's own tests and benchmark, and is not meant for other programs.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These lie below the range that the kernel hands out, where any connection could take a port meanwhile.
const first, count = 20_000, 12_000

// Processes begin at different places, and each goes on in order, so that none gives a port twice.
var (
	start = rand.Uint32N(count)
	tried atomic.Uint32
)

// Unused gives a port on which nothing listens.
func Unused() (port int, err error) {
	for range 100 {
		port = first + int((start+tried.Add(1))%count)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}
