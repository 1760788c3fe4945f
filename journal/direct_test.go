package journal

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
)

func TestOnlyASoundCopyIsTakenFromAReplica(t *testing.T) {
	j := openAt(t, startServer(t))
	appendAll(t, j, "a")
	// The stream leaves direct gets to the test, which answers as its replicas would.
	cfg := j.base.info.Load().Config
	cfg.AllowDirect = false
	replicated := *Must(j.js.UpdateStream(t.Context(), cfg)).CachedInfo()
	replicated.Config.Replicas = 3
	holding := func(frame []byte) *nats.Msg {
		return &nats.Msg{Header: nats.Header{jetstream.SequenceHeader: {"1"}}, Data: frame}
	}
	var frozen *nats.Msg
	lagging, damaged, sound := &nats.Msg{Header: nats.Header{"Status": {"404"}}}, holding(j.frame[:frameHeader]), holding(j.frame)

	// The last of the replicas answers every further request.
	read := func(seq uint64, replicas ...*nats.Msg) ([]byte, error) {
		answering := Must(j.nc.Subscribe("$JS.API.DIRECT.GET."+testStream, func(request *nats.Msg) {
			if answer := replicas[0]; answer != frozen {
				_ = request.RespondMsg(&nats.Msg{Header: answer.Header, Data: answer.Data}) // The read may be over.
			}
			replicas = replicas[min(1, len(replicas)-1):]
		}))
		defer func() { Check(answering.Unsubscribe()) }()
		j.base.info.Store(&replicated)
		return j.readMessage(t.Context(), j.base, seq)
	}
	Equal(t, "the frame", Must(read(1, frozen, lagging, damaged, sound)), j.frame)
	Equal(t, "the frame that all have damaged", Must(read(1, damaged)), damaged.Data)
	if _, err := read(1, lagging); !errors.Is(err, errNoReplicaHasIt) {
		t.Errorf("a commit that only the leader has gave %v", err)
	}
	if _, err := read(2, lagging); !errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, errNoReplicaHasIt) {
		t.Errorf("a commit past the end gave %v", err)
	}
}

func TestAJournalOnOneNodeOfAClusterStaysThere(t *testing.T) {
	c := startCluster(t)
	c.cfg = rolling
	c.cfg.Replicas = 1
	j := c.open()
	fill(t, j, 1, 10)
	Equal(t, "the streams", j.Streams(), []string{testStream})
}
