// Package journal keeps a log of opaque commits in a JetStream KV bucket.
//
// Commit n is revision n of one key. A key for each commit would cost the
// server memory for every commit that history keeps. Each commit is framed with
// a format version, a checksum and its writer, and is appended on condition that
// commit n-1 is the last, which fences a writer that has been replaced.
package journal

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/journal/jsapi"
	"golang.org/x/time/rate"
)

const (
	// A random part ends the key. NATS permissions do not cover reply subjects, so
	// anyone who knew it could have JetStream send an acknowledgement into the log.
	keyPrefix = "log."

	// keepEveryRevision stands for no limit, which a KV bucket cannot express.
	keepEveryRevision = math.MaxInt64

	// envelope allows for the NATS headers of a commit, written or read.
	envelope = 512

	// leastMessage holds any commit that carries no payload.
	leastMessage = 64 << 10

	// A request that a dying server swallowed is best sent again soon.
	requestTimeout = 1500 * time.Millisecond
	retryPause     = 50 * time.Millisecond
)

// Config says which journal to open.
type Config struct {
	Name     string       // the bucket is "natsched-jobs-" and this
	Replicas int          // for a new bucket; zero means 3 on a cluster, else 1
	Logger   *slog.Logger // nil means slog.Default()
	// Disk measures the disk under the server's store, in bytes. Nil means that it cannot be seen.
	Disk func() (free, size int64, err error)
	// Witness remembers the last commit. With none, a loss is noticed only while the Journal is open.
	Witness Witness
	// Where the bucket needs a byte limit, it takes up to MaxBytes, and one part in Share
	// of the storage that is free. Zero means 20 GiB, and a half.
	MaxBytes, Share int64
	// Leases is the bucket of the tenant's lease, for a new journal to record. See [LeaseBucket].
	Leases string
}

func (c Config) size() jsapi.Size {
	return jsapi.Size{
		Want: cmp.Or(c.MaxBytes, 20<<30), Share: cmp.Or(c.Share, 2),
		Needed: func(limits jsapi.Limits) bool { return !allowsReserve(limits) },
	}
}

// Journal is one log. One goroutine may append while others read.
type Journal struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	log     *slog.Logger
	cfg     Config
	stream  jetstream.Stream
	name    string // of the stream
	subject string
	writer  uint64
	frame   []byte // Append's buffer

	maxBody atomic.Int64 // Asking the connection could wait behind a write.

	replicas int
	doubt    time.Duration // how long a server may answer from an old state
	written  highWater
	spaceMu  sync.Mutex
	space    space
	reserve  reserve

	warnUnsafe rate.Sometimes
}

// Bucket is the name of the KV bucket that holds the named journal.
func Bucket(name string) string { return "natsched-jobs-" + name }

// Open binds to the journal, which it creates if there is none. The connection
// should have no reconnect buffer, or a write that timed out could be sent later.
func Open(ctx context.Context, js jetstream.JetStream, cfg Config) (*Journal, error) {
	j, err := OpenExisting(ctx, js, cfg)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		j, err = create(ctx, js, cfg)
	}
	if err != nil {
		return nil, err
	}
	if j.stream, err = jsapi.Limit(ctx, js, j.stream, cfg.size()); jsapi.MayPass(err) && !jsapi.IsFull(err) {
		return nil, err
	} else if err != nil {
		j.log.Warn("the journal has no byte limit and the account no stream to spare for a reserve, so a full store would stop removals too", "error", err)
	}
	j.space.observe(j.stream.CachedInfo())
	return j, nil
}

func create(ctx context.Context, js jetstream.JetStream, cfg Config) (*Journal, error) {
	if err := CheckNeverWritten(ctx, js, cfg); err != nil {
		return nil, err
	}
	bucket := Bucket(cfg.Name)
	stream, err := jsapi.Bind(ctx, js, jetstream.StreamConfig{
		Name: "KV_" + bucket, Description: "natsched journal", Subjects: []string{subjectPrefix(cfg.Name) + cryptorand.Text()},
		MaxMsgsPerSubject: keepEveryRevision, Discard: jetstream.DiscardNew, Replicas: cfg.Replicas,
		AllowDirect: true, DenyDelete: true, Metadata: map[string]string{leasesKey: cmp.Or(cfg.Leases, defaultLeases)},
	}, cfg.size())
	if err != nil {
		return nil, fmt.Errorf("create bucket %s: %w", bucket, err)
	}
	return newJournal(js, cfg, stream)
}

// OpenExisting is [Open] for a journal that must exist. It changes nothing.
func OpenExisting(ctx context.Context, js jetstream.JetStream, cfg Config) (*Journal, error) {
	stream, err := js.Stream(ctx, "KV_"+Bucket(cfg.Name))
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", Bucket(cfg.Name), err)
	}
	return newJournal(js, cfg, stream)
}

func newJournal(js jetstream.JetStream, cfg Config, stream jetstream.Stream) (*Journal, error) {
	if cfg.Witness == nil {
		cfg.Witness = noWitness{}
	}
	j := &Journal{
		nc: js.Conn(), js: js, cfg: cfg, log: cmp.Or(cfg.Logger, slog.Default()), stream: stream,
		name: "KV_" + Bucket(cfg.Name), writer: rand.Uint64(), warnUnsafe: rate.Sometimes{Interval: time.Minute},
	}
	info := j.stream.CachedInfo()
	if fault := j.unsafeSetting(&info.Config); fault != "" {
		return nil, &UnsafeError{Stream: j.name, Fault: fault}
	}
	j.subject = info.Config.Subjects[0]
	j.written.seen = info.TimeStamp
	j.noteLargestMessage(info)
	if j.replicas = info.Config.Replicas; j.replicas > 1 {
		j.doubt = deposedFor
	}
	j.space.observe(info)
	return j, nil
}

// ReplacedError reports that the bucket was deleted, and another made in its name.
type ReplacedError struct{ Bucket string }

func (e *ReplacedError) Error() string {
	return fmt.Sprintf("journal %s has been replaced by another since it was opened: restart this instance", e.Bucket)
}

// Unreadable says that no commit will be read again.
func (*ReplacedError) Unreadable() uint64 { return math.MaxUint64 }

// UnsafeError reports a stream setting under which jobs could be lost.
type UnsafeError struct{ Stream, Fault string }

func (e *UnsafeError) Error() string {
	return fmt.Sprintf("stream %s could lose jobs: it %s (see nats stream edit)", e.Stream, e.Fault)
}

// Lossy says how a stream could drop a message that it has acknowledged. It
// is empty if the stream cannot.
func Lossy(cfg *jetstream.StreamConfig) string {
	switch {
	case cfg.Storage != jetstream.FileStorage:
		return "is kept in memory; use file storage"
	case cfg.PersistMode == jetstream.AsyncPersistMode:
		return "acknowledges before it writes; use the default persist mode"
	case cfg.Retention != jetstream.LimitsPolicy:
		return "drops what no consumer wants; use limits retention"
	case cfg.MaxAge > 0:
		return fmt.Sprintf("drops messages after %s; remove the age limit", cfg.MaxAge)
	case cfg.MaxMsgsPerSubject > 0 && cfg.MaxMsgsPerSubject < 1<<50:
		return fmt.Sprintf("keeps only %d messages a subject; remove that limit", cfg.MaxMsgsPerSubject)
	case (cfg.MaxBytes > 0 || cfg.MaxMsgs > 0) && cfg.Discard != jetstream.DiscardNew:
		return "drops old messages at its limit; set its discard policy to new"
	}
	return ""
}

func (j *Journal) unsafeSetting(cfg *jetstream.StreamConfig) string {
	switch {
	case Lossy(cfg) != "":
		return Lossy(cfg)
	case cfg.MaxMsgs > 0:
		return fmt.Sprintf("holds at most %d commits; remove the count limit", cfg.MaxMsgs)
	case cfg.Sealed || cfg.DenyPurge || cfg.NoAck || cfg.Mirror != nil || len(cfg.Sources) > 0:
		return "is sealed, unacknowledged, closed to purges or fed by another stream; undo that"
	case cfg.MaxMsgSize > 0 && cfg.MaxMsgSize < leastMessage:
		return fmt.Sprintf("takes messages of only %d bytes; allow %d or more", cfg.MaxMsgSize, leastMessage)
	case len(cfg.Subjects) != 1 || !strings.HasPrefix(cfg.Subjects[0], subjectPrefix(j.cfg.Name)) || strings.ContainsAny(cfg.Subjects[0], "*>"):
		return fmt.Sprintf("takes messages that are not commits; give it the one subject %s<random letters>", subjectPrefix(j.cfg.Name))
	case !cfg.AllowDirect:
		return "does not allow direct gets; allow them"
	}
	return ""
}

func subjectPrefix(name string) string { return "$KV." + Bucket(name) + "." + keyPrefix }

// Secret is the random part of the journal's key, which only those who may read
// the stream's configuration know.
func (j *Journal) Secret() string { return strings.TrimPrefix(j.subject, subjectPrefix(j.cfg.Name)) }

// MaxBody is the size of the largest commit. It follows the server's max_payload.
func (j *Journal) MaxBody() int { return int(j.maxBody.Load()) }

func (j *Journal) noteLargestMessage(info *jetstream.StreamInfo) {
	largest := j.nc.MaxPayload()
	if info.Config.MaxMsgSize > 0 {
		largest = min(largest, int64(info.Config.MaxMsgSize))
	}
	j.maxBody.Store(largest - envelope - frameHeader)
}

// Created is when the bucket was created or restored.
func (j *Journal) Created() time.Time { return j.stream.CachedInfo().Created }

// Replicas is how many copies of the journal the cluster keeps.
func (j *Journal) Replicas() int { return j.replicas }

// Bounds asks the stream's leader for the first and last commits. For a
// journal that was never written, they are 1 and 0.
func (j *Journal) Bounds(ctx context.Context) (first, last uint64, err error) {
	info, err := j.info(ctx)
	if err != nil {
		return 0, 0, err
	}
	return max(info.State.FirstSeq, 1), info.State.LastSeq, nil
}

func (j *Journal) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	known, _ := j.written.mark()
	// A handle of its own, since Stream.Info is not safe beside other calls.
	stream, err := j.js.Stream(ctx, j.name)
	if err != nil {
		return nil, fmt.Errorf("read the state of %s: %w", j.name, err)
	}
	info := stream.CachedInfo()
	if !slices.Contains(info.Config.Subjects, j.subject) {
		return nil, &ReplacedError{Bucket(j.cfg.Name)}
	}
	if err := jsapi.CheckLeader(info); err != nil {
		return nil, err
	}
	if err := j.written.check(info, known, j.doubt); errors.Is(err, errLost) {
		return nil, &LostError{Bucket(j.cfg.Name), info.State.LastSeq + 1, known}
	} else if err != nil {
		return nil, fmt.Errorf("read the state of %s: %w", j.name, err)
	}
	j.withSpace(func(s *space) { s.observe(info) })
	j.noteLargestMessage(info)
	return info, nil
}

// Destroy deletes the journal and every job in it.
func (j *Journal) Destroy(ctx context.Context) error {
	if err := j.js.DeleteStream(ctx, j.name); err != nil {
		return err
	}
	return Accept(ctx, j.cfg.Witness)
}
