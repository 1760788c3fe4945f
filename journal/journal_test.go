package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
)

var testConfig = Config{Name: "test", Logger: slog.New(slog.DiscardHandler)}

func startServer(t *testing.T) (url string) {
	t.Parallel()
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: testConfig.Logger}))
	t.Cleanup(server.Shutdown)
	return server.URL()
}

func connect(t *testing.T, url string) *nats.Conn {
	nc := Must(nats.Connect(url, nats.Timeout(time.Minute), nats.ReconnectBufSize(-1), nats.ReconnectWait(10*time.Millisecond)))
	t.Cleanup(nc.Close)
	return nc
}

func openAt(t *testing.T, url string) *Journal {
	return Must(Open(t.Context(), Must(jetstream.New(connect(t, url))), testConfig))
}

func appendAll(t *testing.T, j *Journal, bodies ...string) {
	_, last, err := j.Bounds(t.Context())
	Check(err)
	for i, body := range bodies {
		Check(j.Append(t.Context(), last+uint64(i)+1, []byte(body)))
	}
}

func wantContent(t *testing.T, j *Journal, want string) {
	t.Helper()
	first, last, err := j.Bounds(t.Context())
	Check(err)
	var got []string
	Check(j.Scan(t.Context(), first, last, func(seq uint64, body []byte) error {
		got = append(got, fmt.Sprintf("%d:%s", seq, body))
		return nil
	}))
	if strings.Join(got, " ") != want {
		t.Errorf("the journal holds %q, want %q", got, want)
	}
}

func TestOnlyOneWriterGetsEachCommit(t *testing.T) {
	url := startServer(t)
	old, successor := openAt(t, url), openAt(t, url)
	Check(successor.Append(t.Context(), 1, []byte("same")))
	// Not even the same bytes pass for its own, and a commit cannot skip ahead.
	for _, seq := range []uint64{1, 3} {
		if err := old.Append(t.Context(), seq, []byte("same")); !errors.Is(err, ErrFenced) {
			t.Errorf("commit %d gave %v, want ErrFenced", seq, err)
		}
	}
	appendAll(t, successor, "b")
	Must(successor.Trim(t.Context(), 3))
	if err := old.Append(t.Context(), 2, nil); !errors.Is(err, ErrFenced) {
		t.Errorf("a commit that has been trimmed gave %v, want ErrFenced", err)
	}
	wantContent(t, old, "")
}

// lossyProxy cuts the connection in place of passing on the next thing that the server says.
type lossyProxy struct {
	url    string
	onLoss atomic.Pointer[func()]
}

func startProxy(t *testing.T, serverURL string) *lossyProxy {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	p := &lossyProxy{url: "nats://" + listener.Addr().String()}
	var relays sync.WaitGroup
	t.Cleanup(func() { listener.Close(); relays.Wait() })
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := Must(net.Dial("tcp", strings.TrimPrefix(serverURL, "nats://")))
			relays.Go(func() { _, _ = io.Copy(server, client); _ = server.Close() })
			relays.Go(func() { p.relay(client, server); _ = client.Close() })
		}
	})
	return p
}

func (p *lossyProxy) relay(client, server net.Conn) {
	for buffer := make([]byte, 1<<16); ; {
		n, err := server.Read(buffer)
		if bytes.Contains(buffer[:n], []byte(`"seq"`)) {
			if lost := p.onLoss.Swap(nil); lost != nil {
				(*lost)()
				return
			}
		}
		if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func TestCommitWhoseAckWasLostLandsOnce(t *testing.T) {
	for want, meanwhile := range map[string][]string{"1:a 2:b": nil, "1:a 2:b 3:successor": {"successor"}} {
		t.Run(want, func(t *testing.T) {
			url := startServer(t)
			proxy := startProxy(t, url)
			j, other := openAt(t, proxy.url), openAt(t, url)
			appendAll(t, j, "a")
			proxy.onLoss.Store(new(func() { appendAll(t, other, meanwhile...) }))
			Check(j.Append(t.Context(), 2, []byte("b")))
			if proxy.onLoss.Load() != nil {
				t.Fatal("no acknowledgement was lost")
			}
			wantContent(t, other, want)
		})
	}
}

func TestSubscribersReplyIsNotAnAck(t *testing.T) {
	url := startServer(t)
	j, nc := openAt(t, url), connect(t, url)
	Check(j.Destroy(t.Context()))
	ctx, giveUp := context.WithCancel(t.Context())
	tries := 0
	Must(nc.Subscribe(j.base.subject, func(msg *nats.Msg) {
		_ = msg.Respond([]byte(`{"stream":"OTHER","seq":1}`))
		if tries++; tries == 2 {
			giveUp()
		}
	}))
	if err := j.Append(ctx, 1, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("with no stream, Append gave %v", err)
	}
}

// A stream that has lost its last commit, and gets it back, stands in for a deposed leader.
func TestServerThatIsBehindIsNotBelievedAtOnce(t *testing.T) {
	j := openAt(t, startServer(t))
	j.doubt = time.Hour
	appendAll(t, j, "a", "b")
	restore := func(seq uint64, body string) {
		Must(j.js.Publish(t.Context(), j.base.subject, appendFrame(nil, seq, j.writer, []byte(body))))
	}
	fallBehind := func() {
		Check(j.Destroy(t.Context()))
		Must(j.js.CreateStream(t.Context(), j.base.info.Load().Config))
		j.written.seen = time.Now() // A deposed leader has the same stream, and not a restored one.
		restore(1, "a")
	}
	fallBehind()
	if _, _, err := j.Bounds(t.Context()); !errors.Is(err, errBehind) {
		t.Errorf("Bounds gave %v", err)
	}
	time.AfterFunc(200*time.Millisecond, func() { restore(2, "b") })
	scanned := make(chan error)
	go func() { scanned <- j.Scan(t.Context(), 2, 2, func(uint64, []byte) error { return nil }) }()
	Check(errors.Join(j.Append(t.Context(), 3, []byte("c")), <-scanned))
	wantContent(t, j, "1:a 2:b 3:c")

	j.doubt = 100 * time.Millisecond
	fallBehind()
	if err := j.Append(t.Context(), 4, nil); !errors.Is(err, ErrFenced) {
		t.Errorf("after a lasting loss, Append gave %v", err)
	}
	if _, _, err := j.Bounds(t.Context()); !errors.As(err, new(*LostError)) {
		t.Errorf("after a lasting loss, Bounds gave %v", err)
	}
}

func TestScanCrossesBatches(t *testing.T) {
	j := openAt(t, startServer(t))
	const last = batchCommits + 20
	bodyOf := func(seq uint64) []byte {
		if seq > batchCommits+10 && seq < last {
			return bytes.Repeat([]byte{byte(seq)}, j.MaxBody())
		}
		return bytes.Repeat([]byte{byte(seq)}, int(seq%3))
	}
	for seq := uint64(1); seq <= last; seq++ {
		Check(j.Append(t.Context(), seq, bodyOf(seq)))
	}
	for _, span := range [][2]uint64{{1, last}, {1, batchCommits}, {2, batchCommits + 2}, {last - 1, last - 1}, {5, 4}} {
		var kept [][]byte
		Check(j.Scan(t.Context(), span[0], span[1], func(seq uint64, body []byte) error {
			if want := span[0] + uint64(len(kept)); seq != want {
				t.Fatalf("visited commit %d, want %d", seq, want)
			}
			kept = append(kept, body)
			return nil
		}))
		if uint64(len(kept)) != span[1]+1-span[0] {
			t.Errorf("%v gave %d commits", span, len(kept))
		}
		for i, body := range kept {
			if !bytes.Equal(body, bodyOf(span[0]+uint64(i))) {
				t.Fatalf("commit %d is not as written", span[0]+uint64(i))
			}
		}
	}
	if err := j.Scan(t.Context(), 1, last, func(uint64, []byte) error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("the visitor's error came back as %v", err)
	}
}

func TestScanStopsAtDamage(t *testing.T) {
	j := openAt(t, startServer(t))
	sound := func(seq uint64) []byte { return appendFrame(nil, seq, 1, []byte("body")) }
	var seq uint64
	for fault, frame := range map[string]func() []byte{
		"fails its checksum":          func() []byte { return append(sound(seq), 0) },
		"is cut short":                func() []byte { return sound(seq)[:frameHeader-1] },
		"was written as commit 1000":  func() []byte { return sound(1000) },
		"was not written by natsched": func() []byte { return nil },
	} {
		appendAll(t, j, "before")
		_, seq, _ = j.Bounds(t.Context())
		seq++
		Must(j.js.Publish(t.Context(), j.base.subject, frame()))
		appendAll(t, j, "after")
		var visited []string
		err := j.Scan(t.Context(), seq-1, seq+1, func(_ uint64, body []byte) error { visited = append(visited, string(body)); return nil })
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Commit != seq || damage.Fault != fault || len(visited) != 1 {
			t.Errorf("visited %q and gave %v, want one commit and then that %d %s", visited, err, seq, fault)
		}
	}
}

func TestTrim(t *testing.T) {
	j := openAt(t, startServer(t))
	wantContent(t, j, "")
	appendAll(t, j, "a", "b", "c")
	whole, _, _ := j.Room()
	for _, c := range [][2]uint64{{0, 1}, {1, 1}, {3, 3}, {2, 3}} {
		if first := Must(j.Trim(t.Context(), c[0])); first != c[1] {
			t.Errorf("trimming before %d left %d first, want %d", c[0], first, c[1])
		}
	}
	appendAll(t, j, "d")
	wantContent(t, j, "3:c 4:d")
	if stored, _, _ := j.Room(); stored <= 0 || stored >= whole {
		t.Errorf("%d bytes are stored, and %d were before", stored, whole)
	}
	err := j.Scan(t.Context(), 2, 4, func(uint64, []byte) error { t.Error("a gap was passed over"); return nil })
	if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Commit != 2 {
		t.Errorf("a trimmed commit gave %v", err)
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	j := openAt(t, startServer(t))
	safe := j.base.info.Load().Config
	type config = jetstream.StreamConfig
	for mention, spoil := range map[string]func(*config){
		"memory":         func(c *config) { c.Storage = jetstream.MemoryStorage },
		"persist mode":   func(c *config) { c.PersistMode = jetstream.AsyncPersistMode },
		"retention":      func(c *config) { c.Retention = jetstream.InterestPolicy },
		"age limit":      func(c *config) { c.MaxAge = time.Hour },
		"64 messages":    func(c *config) { c.MaxMsgsPerSubject = 64 },
		"discard policy": func(c *config) { c.MaxBytes, c.Discard = 1<<20, jetstream.DiscardOld },
		"count limit":    func(c *config) { c.MaxMsgs = 1000 },
		"purges":         func(c *config) { c.DenyPurge = true },
		"direct gets":    func(c *config) { c.AllowDirect = false },
		"1024 bytes":     func(c *config) { c.MaxMsgSize = 1024 },
		"not commits":    func(c *config) { c.Subjects = []string{"other"} },
		"one subject":    func(c *config) { c.Subjects = []string{keySubject(Bucket(j.cfg.Name), "") + ">"} },
	} {
		cfg := safe
		spoil(&cfg)
		Check(j.Destroy(t.Context()))
		Must(j.js.CreateStream(t.Context(), cfg))
		_, err := Open(t.Context(), j.js, testConfig)
		if _, ok := errors.AsType[*UnsafeError](err); !ok || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want a refusal that mentions %q", err, mention)
		}
	}
	Check(j.Destroy(t.Context()))
	if _, err := OpenExisting(t.Context(), j.js, testConfig); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("opening a journal that is not there gave %v", err)
	}
}

func TestAJournalThatIsReplacedSaysSo(t *testing.T) {
	j := openAt(t, startServer(t))
	Check(j.Destroy(t.Context()))
	Must(Open(t.Context(), j.js, testConfig))
	_, _, boundsErr := j.Bounds(t.Context())
	for _, err := range []error{boundsErr, j.Append(t.Context(), 1, []byte("late"))} {
		if _, ok := errors.AsType[*ReplacedError](err); !ok {
			t.Errorf("got %v, want a ReplacedError", err)
		}
	}
}
