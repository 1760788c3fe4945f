package journal

import (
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
	Created int64  `json:"created"` // This tells the stream from a restored or a new one.
	Last    uint64 `json:"last"`
}

// encode pads the text, so that it covers any that a file held before.
func (m mark) encode() []byte {
	return fmt.Appendf(nil, "{\"created\":%20d,\"last\":%20d}\n", m.Created, m.Last)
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
	// Forget lets the journal start as it stands.
	Forget(ctx context.Context) error
	// Close saves the last number.
	Close()

	load(ctx context.Context) (mark, error)
	// note follows each commit, before anything in it is acknowledged.
	note(mark)
}

type noWitness struct{}

func (noWitness) Forget(context.Context) error       { return nil }
func (noWitness) Close()                             {}
func (noWitness) load(context.Context) (mark, error) { return mark{}, nil }
func (noWitness) note(mark)                          {}

// fileWitness costs a commit one unsynced write, which outlives the process.
type fileWitness struct {
	path string
	file *os.File
	log  *slog.Logger
	warn rate.Sometimes
}

// FileWitness keeps the number in a directory beside the server's store.
func FileWitness(dir, name string, log *slog.Logger) Witness {
	return &fileWitness{path: filepath.Join(dir, Bucket(name)+".last"), log: log, warn: rate.Sometimes{Interval: time.Minute}}
}

func (w *fileWitness) load(context.Context) (mark, error) {
	text, err := os.ReadFile(w.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return decodeMark(text), err
}

func (w *fileWitness) note(m mark) {
	var err error
	if w.file == nil {
		w.file, err = os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		_, err = w.file.WriteAt(m.encode(), 0)
	}
	if err != nil {
		w.warn.Do(func() {
			w.log.Warn("cannot note the last commit, so a loss of the journal's end could go unnoticed", "error", err)
		})
	}
}

func (w *fileWitness) Forget(context.Context) error { return os.RemoveAll(w.path) }

func (w *fileWitness) Close() {
	if w.file != nil {
		_ = w.file.Close() // A mark that lags is safe.
	}
}

// Writes to a bucket are spaced, or they would double the server's syncs. A journal
// with replicas loses its end only if most of them do, and its syncs cost more.
const (
	markInterval           = 5 * time.Millisecond
	replicatedMarkInterval = 250 * time.Millisecond
)

// keyWitness writes beside the commits, and no acknowledgement waits for it.
type keyWitness struct {
	js              jetstream.JetStream
	stream, subject string
	interval        time.Duration
	unsaved         atomic.Pointer[mark]
	noted           chan struct{}
	stop            context.CancelFunc
	stopped         chan struct{}
}

// KeyWitness keeps the number under a key of another bucket, which has so many replicas.
func KeyWitness(js jetstream.JetStream, bucket, name string, replicas int) Witness {
	ctx, stop := context.WithCancel(context.Background())
	w := &keyWitness{
		// A lock's key has two tokens, so none can be this one.
		js: js, stream: "KV_" + bucket, subject: "$KV." + bucket + ".journal.last." + name,
		noted: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}),
	}
	if w.interval = markInterval; replicas > 1 {
		w.interval = replicatedMarkInterval
	}
	go w.run(ctx)
	return w
}

func (w *keyWitness) load(ctx context.Context) (mark, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := jsapi.ReadFromLeader(ctx, w.js, w.stream, jsapi.Query{LastSubject: w.subject})
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) && jsapi.Code(err) != jetstream.JSErrCodeStreamNotFound {
		return mark{}, fmt.Errorf("read the number of the journal's last commit: %w", err)
	}
	return decodeMark(msg.Data), nil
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
	_, err := w.js.Publish(ctx, jsapi.KeySubject(w.js, w.subject), m.encode(), jetstream.WithRetryAttempts(0))
	return err
}

func (w *keyWitness) Forget(ctx context.Context) error {
	w.unsaved.Store(nil)
	if known, err := w.load(ctx); err != nil || known == (mark{}) {
		return err
	}
	return w.save(ctx, mark{})
}

func (w *keyWitness) Close() {
	w.stop()
	<-w.stopped
	if m := w.unsaved.Swap(nil); m != nil {
		_ = w.save(context.Background(), *m) // A mark that lags is safe.
	}
}
