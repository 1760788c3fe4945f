package journal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/time/rate"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// mark says how far a journal is known to go. It may lag, and is never ahead.
type mark struct {
	Seen int64  `json:"seen"` // See [highWater.seen].
	Last uint64 `json:"last"`
	// Accepted lets the journal start although it ends sooner. The next commit clears it.
	Accepted bool `json:"accepted"`
	// Dropped is what the server had reported lost from the witness's own bucket when the mark was saved.
	Dropped uint64 `json:"dropped"`

	// exact means that the mark is from the file, which no loss on the server affects.
	exact bool
}

// encode pads the text, so that it covers any that a file held before.
func (m mark) encode() []byte {
	return fmt.Appendf(nil, `{"seen":%20d,"last":%20d,"accepted":%5t,"dropped":%20d}`+"\n", m.Seen, m.Last, m.Accepted, m.Dropped)
}

// decodeMark takes what it cannot read for no mark, since a crash may tear one.
func decodeMark(text []byte) (m mark) {
	if json.Unmarshal(text, &m) != nil {
		return mark{}
	}
	return m
}

// Witness keeps the number of a journal's last commit outside the journal.
type Witness interface {
	// Close saves the last number.
	Close()

	load(ctx context.Context) (mark, error)
	save(ctx context.Context, m mark) error
	// readDropped gives [mark.Dropped] for marks from now on. It is slow, since the server also lists every renewal that the bucket has held.
	readDropped(ctx context.Context) (uint64, error)
	// note follows each commit, before anything in it is acknowledged. It does not wait for the server.
	note(mark)
}

// Accept lets the journal of a witness start as it stands.
func Accept(ctx context.Context, w Witness) error {
	known, err := w.load(ctx)
	if err != nil || known.Last == 0 {
		return err
	}
	known.Accepted = true
	return w.save(ctx, known)
}

type noWitness struct{}

func (noWitness) Close()                                      {}
func (noWitness) load(context.Context) (mark, error)          { return mark{}, nil }
func (noWitness) save(context.Context, mark) error            { return nil }
func (noWitness) readDropped(context.Context) (uint64, error) { return 0, nil }
func (noWitness) note(mark)                                   {}

// WitnessConfig says where a journal's witness is.
type WitnessConfig struct {
	Name     string // of the journal
	Bucket   string // of the leases
	Replicas int    // of that bucket
	// Dir, if given, lies beside the server's store. A file there is exact, and the bucket has a copy.
	Dir    string
	Logger *slog.Logger // nil means slog.Default()
}

// NewWitness keeps the number under a key of the bucket, where every client of the server can read it.
func NewWitness(js jetstream.JetStream, cfg WitnessConfig) Witness {
	switch {
	case cfg.Dir != "":
		return &fileWitness{
			path: filepath.Join(cfg.Dir, Bucket(cfg.Name)+".last"), key: newKeyWitness(js, cfg, copyInterval),
			log: cmp.Or(cfg.Logger, slog.Default()), warn: rate.Sometimes{Interval: time.Minute},
		}
	case cfg.Replicas > 1:
		return newKeyWitness(js, cfg, replicatedMarkInterval)
	}
	return newKeyWitness(js, cfg, markInterval)
}

// fileWitness costs a commit one unsynced write, which outlives the process.
type fileWitness struct {
	path string
	file *os.File
	key  *keyWitness // This is the copy for those who reach only the server.
	log  *slog.Logger
	warn rate.Sometimes
}

func (w *fileWitness) load(ctx context.Context) (mark, error) {
	text, err := os.ReadFile(w.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return mark{}, err
	}
	copied, err := w.key.load(ctx)
	if err != nil {
		return mark{}, err
	}
	own := decodeMark(text)
	// A loss may have been accepted through the server.
	if own.Last == 0 || copied.Accepted && copied.Seen == own.Seen && copied.Last == own.Last {
		return copied, nil
	}
	if copied.Seen != own.Seen || copied.Last != own.Last || copied.Accepted != own.Accepted {
		w.key.note(own)
	}
	own.exact = true
	return own, nil
}

func (w *fileWitness) readDropped(ctx context.Context) (uint64, error) { return w.key.readDropped(ctx) }

func (w *fileWitness) save(_ context.Context, m mark) (err error) {
	w.key.note(m)
	if w.file == nil {
		if w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
			return err
		}
	}
	_, err = w.file.WriteAt(m.encode(), 0)
	return err
}

func (w *fileWitness) note(m mark) {
	if err := w.save(context.Background(), m); err != nil {
		w.warn.Do(func() {
			w.log.Warn("cannot note the last commit, so a loss of the journal's end could go unnoticed", "error", err)
		})
	}
}

func (w *fileWitness) Close() {
	w.key.Close()
	if w.file != nil {
		_ = w.file.Close() // A mark that lags is safe.
	}
}

// Writes to a bucket are spaced, or they would double the server's syncs. A journal
// with replicas loses its end only if most of them do, and its syncs cost more.
const (
	markInterval           = 5 * time.Millisecond
	replicatedMarkInterval = 250 * time.Millisecond
	copyInterval           = time.Second
)

// keyWitness writes beside the commits, and no acknowledgement waits for it.
type keyWitness struct {
	js              jetstream.JetStream
	stream, subject string
	interval        time.Duration
	unsaved         atomic.Pointer[mark]
	dropped         atomic.Uint64
	noted           chan struct{}
	stop            context.CancelFunc
	stopped         chan struct{}
}

func newKeyWitness(js jetstream.JetStream, cfg WitnessConfig, interval time.Duration) *keyWitness {
	ctx, stop := context.WithCancel(context.Background())
	w := &keyWitness{
		// A lock's key has two tokens, so none can be this one.
		js: js, stream: "KV_" + cfg.Bucket, subject: "$KV." + cfg.Bucket + ".journal.last." + cfg.Name,
		interval: interval, noted: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}),
	}
	go w.run(ctx)
	return w
}

func (w *keyWitness) load(ctx context.Context) (mark, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := jsapi.ReadFromLeader(ctx, w.js, w.stream, jsapi.Query{LastSubject: w.subject})
	if err != nil && !isAbsent(err) && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return mark{}, fmt.Errorf("read the number of the journal's last commit: %w", err)
	}
	return decodeMark(msg.Data), nil
}

func (w *keyWitness) readDropped(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	state, err := jsapi.ReadLoss(ctx, w.js, w.stream)
	if err != nil && !isAbsent(err) {
		return 0, fmt.Errorf("read the state of %s: %w", w.stream, err)
	}
	w.dropped.Store(state.Lost.Bytes)
	return state.Lost.Bytes, nil
}

func (w *keyWitness) note(m mark) {
	w.unsaved.Store(&m)
	select {
	case w.noted <- struct{}{}:
	default:
	}
}

func (w *keyWitness) run(ctx context.Context) {
	defer close(w.stopped)
	for pause := time.Duration(0); sleep.For(ctx, pause); {
		m := w.unsaved.Load()
		if pause = 0; m == nil {
			select {
			case <-ctx.Done():
			case <-w.noted:
			}
		} else if pause = requestTimeout; w.save(ctx, *m) == nil {
			w.unsaved.CompareAndSwap(m, nil)
			pause = w.interval
		}
	}
}

func (w *keyWitness) save(ctx context.Context, m mark) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	m.Dropped = w.dropped.Load()
	_, err := w.js.Publish(ctx, jsapi.KeySubject(w.js, w.subject), m.encode(), jetstream.WithRetryAttempts(0))
	return err
}

func (w *keyWitness) Close() {
	w.stop()
	<-w.stopped
	if m := w.unsaved.Swap(nil); m != nil {
		_ = w.save(context.Background(), *m) // A mark that lags is safe.
	}
}
