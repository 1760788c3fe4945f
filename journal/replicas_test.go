package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/broker/ports"
	"github.com/natsched/natsched/journal/jsapi"
)

const testStream = "KV_natsched-jobs-test"

type cluster struct {
	t       *testing.T
	options []*server.Options
	nodes   []*server.Server
	js      jetstream.JetStream
	cfg     Config
}

func startCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{t: t, cfg: testConfig}
	var routes []string
	for i := range 3 {
		port := Must(ports.Unused())
		routes = append(routes, fmt.Sprint("nats://127.0.0.1:", port))
		c.options = append(c.options, &server.Options{
			ServerName: fmt.Sprint("n", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoLog: true, NoSigs: true,
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port},
		})
	}
	for _, opts := range c.options {
		opts.Routes = server.RoutesFromStr(strings.Join(routes, ","))
	}
	t.Cleanup(c.stop)
	c.start()
	return c
}

func (c *cluster) start() {
	c.nodes = Each(c.options, func(opts *server.Options) *server.Server {
		node := Must(server.NewServer(opts.Clone()))
		node.Start()
		return node
	})
	Eventually(c.t, "the cluster has formed", func() bool {
		return slices.ContainsFunc(c.nodes, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == 3 })
	})
	c.js = Must(jetstream.New(connect(c.t, c.nodes[0].ClientURL())))
}

func (c *cluster) stop() {
	for _, node := range c.nodes {
		node.Shutdown()
		node.WaitForShutdown()
	}
}

// soon bounds a request that an election may swallow.
func (c *cluster) soon() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) open() (j *Journal) {
	Eventually(c.t, "the journal opens", func() bool {
		var err error
		if j, err = Open(c.soon(), c.js, c.cfg); err == nil {
			_, _, err = j.Bounds(c.t.Context())
		}
		return err == nil
	})
	j.doubt = 0
	return j
}

// verify asks again if an election has swallowed the answer.
func (c *cluster) verify(j *Journal) (err error) {
	Eventually(c.t, "the journal is verified", func() bool {
		err = j.Verify(c.t.Context())
		return !jsapi.MayPass(err)
	})
	return err
}

func (c *cluster) lead(node int) {
	Eventually(c.t, "the leader has moved", func() bool {
		if c.nodes[node].JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, testStream) {
			return true
		}
		_, _ = c.js.Conn().RequestWithContext(c.soon(), "$JS.API.STREAM.LEADER.STEPDOWN."+testStream, fmt.Appendf(nil, `{"placement":{"preferred":"n%d"}}`, node))
		return false
	})
}

// restore does what a backup, a removal and a restore of the stream do.
func (c *cluster) restore() {
	nc := c.js.Conn()
	ask := func(subject string, request []byte, reply interface{ ToError() error }) {
		Check(json.Unmarshal(Must(nc.Request(subject, request, Patience)).Data, reply))
		Check(reply.ToError())
	}
	sub := Must(nc.SubscribeSync(nats.NewInbox()))
	var snapshot server.JSApiStreamSnapshotResponse
	ask("$JS.API.STREAM.SNAPSHOT."+testStream, Must(json.Marshal(server.JSApiStreamSnapshotRequest{DeliverSubject: sub.Subject})), &snapshot)
	var backup []byte
	for chunk := Must(sub.NextMsg(Patience)); len(chunk.Data) > 0; chunk = Must(sub.NextMsg(Patience)) {
		backup = append(backup, chunk.Data...)
		_ = chunk.Respond(nil) // Not every chunk asks for an answer.
	}
	Check(c.js.DeleteStream(c.t.Context(), testStream))
	var restore server.JSApiStreamRestoreResponse
	ask("$JS.API.STREAM.RESTORE."+testStream, Must(json.Marshal(server.JSApiStreamRestoreRequest{Config: *snapshot.Config, State: *snapshot.State})), &restore)
	Eventually(c.t, "the restoring node has the backup", func() bool {
		_, err := nc.Request(restore.DeliverSubject, backup, Patience)
		return !errors.Is(err, nats.ErrNoResponders) // Its answer may overtake its subscription.
	})
	ask(restore.DeliverSubject, nil, &server.JSApiStreamCreateResponse{})
}

// spoil breaks the length of a commit's record. When the node next reads
// the block it cuts the stream there, and goes on as a current replica.
func (c *cluster) spoil(node int, subject string, seq int) {
	path := filepath.Join(c.options[node].StoreDir, "jetstream", "$G", "streams", testStream, "msgs", "1.blk")
	block := Must(os.ReadFile(path))
	record := len(block) / bytes.Count(block, []byte(subject))
	at := (seq-1)*record + 3
	// Writing the whole file would empty it for a moment, under a node that may be reading it.
	file := Must(os.OpenFile(path, os.O_WRONLY, 0))
	Must(file.WriteAt([]byte{block[at] ^ 0x40}, int64(at)))
	Check(file.Close())
}

// memoryWitness outlasts the cluster's restarts.
type memoryWitness struct{ mark }

func (*memoryWitness) readDropped(context.Context) (uint64, error) { return 0, nil }

func (*memoryWitness) Close()                                 {}
func (w *memoryWitness) load(context.Context) (mark, error)   { return w.mark, nil }
func (w *memoryWitness) save(_ context.Context, m mark) error { w.note(m); return nil }
func (w *memoryWitness) note(m mark)                          { w.mark = m }

func TestEveryReplicaOfARestoredJournalIsHeldToItsWitness(t *testing.T) {
	c := startCluster(t)
	witness := new(memoryWitness)
	c.cfg.Witness = witness
	appendAll(t, c.open(), "a")
	witness.Last = 100
	c.restore()
	j := c.open()
	// A replica that is made after the witness last saw the stream would look like another restore.
	Eventually(t, "every replica is restored", func() bool { return j.CheckReplicas(c.soon()) == nil })
	Check(c.verify(j))
	appendAll(t, j, "b")

	witness.Last++
	j.written.raise(witness.Last)
	for node := range c.nodes {
		c.lead(node)
		for what, err := range map[string]error{"a new instance": c.verify(c.open()), "a running one": c.verify(j)} {
			if !errors.As(err, new(*LostError)) {
				t.Errorf("with node %d leading, %s got %v", node, what, err)
			}
		}
	}
}

func TestReplicasThatDisagreeAreFoundAndMended(t *testing.T) {
	c := startCluster(t)
	j := c.open()
	appendAll(t, j, "<1>", "<2>", "<3>", "<4>")
	Eventually(t, "the replicas agree", func() bool { return j.CheckReplicas(c.soon()) == nil })
	// A node that wrote the commits may not have them on disk yet, and keeps them in its cache for as
	// long as it is asked for them. One that has only read them loses that cache to a collection.
	c.stop()
	c.start()
	j = c.open()
	Eventually(t, "the replicas are back", func() bool { return j.CheckReplicas(c.soon()) == nil })
	c.spoil(0, j.base.subject, 2)
	c.spoil(1, j.base.subject, 3)
	Eventually(t, "the replicas are found to disagree", func() bool {
		runtime.GC()
		return strings.Contains(fmt.Sprint(j.CheckReplicas(c.soon())), "end at commits [1 2 4]")
	})

	c.lead(2)
	for _, replicas := range []int{1, 3} {
		cfg := j.base.info.Load().Config
		cfg.Replicas = replicas
		// Scaling goes on after the answer, and each further update would set it back.
		Eventually(t, "the update is accepted", func() bool {
			_, err := c.js.UpdateStream(c.soon(), cfg)
			return err == nil
		})
		Eventually(t, "the stream is scaled", func() bool {
			stream, err := c.js.Stream(c.soon(), testStream)
			return err == nil && len(stream.CachedInfo().Cluster.Replicas) == replicas-1
		})
	}
	Eventually(t, "the replicas agree again", func() bool { return j.CheckReplicas(c.soon()) == nil })
	j = c.open()
	appendAll(t, j, "new")
	wantContent(t, j, "1:<1> 2:<2> 3:<3> 4:<4> 5:new")

	c.nodes[1].Shutdown()
	Eventually(t, "the stopped node is named", func() bool { return strings.Contains(fmt.Sprint(j.CheckReplicas(c.soon())), "on n1 is not current") })
}
