package journal

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
)

func TestJournalsOnACluster(t *testing.T) {
	c := startCluster(t)
	t.Run("a replica that lags or is frozen is passed over", func(t *testing.T) {
		j := c.open()
		appendAll(t, j, "a")
		var asked atomic.Int64
		// This joins the replicas' queue group. Every other time it stays silent.
		unsound := Must(c.js.Conn().QueueSubscribe("$JS.API.DIRECT.GET."+testStream, "_sys_", func(request *nats.Msg) {
			if asked.Add(1)%2 == 1 {
				Check(request.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"404"}}}))
			}
		}))
		defer unsound.Unsubscribe() //nolint:errcheck // The connection is about to close.
		Eventually(t, "it has been asked in both ways", func() bool {
			frame, err := j.readMessage(t.Context(), j.base, 1)
			Check(err)
			Equal(t, "the commit", string(frame[frameHeader:]), "a")
			return asked.Load() >= 2
		})
		if _, err := j.readMessage(t.Context(), j.base, 2); !errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, errNoReplicaHasIt) {
			t.Errorf("a commit past the end gave %v", err)
		}
	})
	t.Run("one replica does not roll", func(t *testing.T) {
		c.cfg = rolling
		c.cfg.Name, c.cfg.Replicas = "single", 1
		j := c.open()
		fill(t, j, 1, 10)
		Equal(t, "the streams", j.Streams(), []string{"KV_" + Bucket("single")})
	})
}
