package service_test

import (
	"bytes"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/journal"
)

// blindSpot is an in-process link on which the first look-ups of a stream miss it.
type blindSpot struct {
	nats.InProcessConnProvider
	stream string
	misses atomic.Int32
}

type blindConn struct {
	net.Conn
	spot *blindSpot
}

func (b *blindSpot) InProcessConn() (net.Conn, error) {
	conn, err := b.InProcessConnProvider.InProcessConn()
	return blindConn{conn, b}, err
}

func (c blindConn) Write(data []byte) (int, error) {
	const lookUp = "$JS.API.STREAM.INFO."
	if i := bytes.Index(data, []byte(lookUp+c.spot.stream)); i >= 0 && c.spot.misses.Add(-1) >= 0 {
		data = bytes.Clone(data)
		data[i+len(lookUp)] = 'X'
	}
	return c.Conn.Write(data)
}

// While one instance creates a stream on a cluster, another is told both that the
// name is taken and that there is no such stream.
func TestStartingWhileAnotherInstanceCreatesAStream(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{"KV_natsched-leaders", "KV_" + journal.Bucket("default"), "natsched-submit-default"} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			first := r.serve(service.Config{})
			r.add("kept", time.Hour)
			Check(first.Shutdown(r.ctx))

			link, opts := &blindSpot{InProcessConnProvider: r.nc.Opts.InProcessServer, stream: stream}, r.nc.Opts
			link.misses.Store(2)
			opts.InProcessServer = link
			nc, err := opts.Connect()
			Check(err)
			defer nc.Close()
			rigOn(t, nc).serve(service.Config{})
			if link.misses.Load() == 2 {
				t.Error("the stream was never looked up")
			}
			_, err = r.client.Get(r.ctx, "kept")
			Check(err)
		})
	}
}
