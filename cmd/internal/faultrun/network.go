package faultrun

import (
	"bytes"
	"context"
	"net"
	"sync"
	"time"
)

// network carries every connection of a run, so that any can be cut. Its ends
// are named after the processes.
type network struct {
	// tamper, if set, may change what a sender wrote before it is passed on.
	tamper func(chunk []byte)

	ctx   context.Context
	stop  context.CancelFunc
	pumps sync.WaitGroup

	mu       sync.Mutex
	isolated string
	healed   chan struct{}
}

func newNetwork(tamper func([]byte)) *network {
	ctx, stop := context.WithCancel(context.Background())
	return &network{tamper: tamper, ctx: ctx, stop: stop}
}

func (n *network) close() {
	n.stop()
	n.pumps.Wait()
}

// isolate silences every link of one process, as a pulled cable does: nobody is told.
func (n *network) isolate(name string) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isolated, n.healed = name, make(chan struct{})
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.isolated = ""
		close(n.healed)
	}
}

// awaitOpen reports whether it had to wait.
func (n *network) awaitOpen(from, to string) bool {
	n.mu.Lock()
	cut, healed := n.isolated == from || n.isolated == to, n.healed
	n.mu.Unlock()
	if cut {
		select {
		case <-healed:
		case <-n.ctx.Done():
		}
	}
	return cut
}

// link returns the address at which one process reaches another. The target is
// asked for each time, since a node's ports change when it restarts.
func (n *network) link(from, to string, target func() string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.pumps.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			n.pumps.Go(func() { n.carry(near, from, to, target) })
		}
	})
	return listener.Addr().String(), nil
}

// carry ends a connection that was cut, and drops what it held. A journal's is
// the exception: its writes arrive late, which is what the fence is there for.
func (n *network) carry(near net.Conn, from, to string, target func() string) {
	defer near.Close() //nolint:errcheck // the peer sees the end either way
	n.awaitOpen(from, to)
	address := target()
	if address == "" {
		return
	}
	far, err := net.DialTimeout("tcp", address, 5*time.Second)
	if err != nil {
		return
	}
	hangUp := func() { _, _ = near.Close(), far.Close() }
	defer hangUp()
	defer context.AfterFunc(n.ctx, hangUp)()

	n.pumps.Go(func() {
		// Only near is closed, so that a write which is being held still gets through.
		defer near.Close() //nolint:errcheck // as above
		pump(near, far, func([]byte) bool { return !n.awaitOpen(from, to) })
	})
	journal := false
	pump(far, near, func(chunk []byte) bool {
		journal = journal || bytes.Contains(chunk, []byte(` journal"`)) // its name, in CONNECT
		if n.tamper != nil {
			n.tamper(chunk)
		}
		return !n.awaitOpen(from, to) || journal
	})
}

func pump(to, from net.Conn, passes func(chunk []byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		size, err := from.Read(buffer)
		if err != nil || !passes(buffer[:size]) {
			return
		}
		if _, err := to.Write(buffer[:size]); err != nil {
			return
		}
	}
}
