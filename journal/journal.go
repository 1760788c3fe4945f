// Package journal keeps a log of opaque commits in JetStream KV.
//
// Commit n is revision n of one key. A key for each commit would cost the
// server memory for every commit that history keeps. Each commit is framed with
// a format version, a checksum and its writer, and is appended on condition that
// commit n-1 is the last, which fences a writer that has been replaced.
//
// A journal that grows large goes on in further buckets, with the same numbering.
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
	// Sentinel gives the one journal among several in a store that watches for it to fill, and lends its
	// reserve to those that are too small to keep one. Nil means this journal.
	Sentinel func() *Journal
	// RollBytes is the size at which a bucket is sealed, and the journal goes on in another. Zero means 128 MiB.
	RollBytes int64
}

func (c Config) size() jsapi.Size {
	return jsapi.Size{
		Want: cmp.Or(c.MaxBytes, 20<<30), Share: cmp.Or(c.Share, 2),
		Needed: func(limits jsapi.Limits) bool { return !allowsReserve(limits) },
	}
}

// base is the configuration of a new journal's first bucket.
func (c Config) base() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: "KV_" + Bucket(c.Name), Description: "natsched journal", Subjects: []string{keySubject(Bucket(c.Name), cryptorand.Text())},
		MaxMsgsPerSubject: keepEveryRevision, Discard: jetstream.DiscardNew, Replicas: c.Replicas, Duplicates: duplicateWindow,
		AllowDirect: true, DenyDelete: true, Metadata: map[string]string{leasesKey: cmp.Or(c.Leases, defaultLeases)},
	}
}

// Journal is one log. One goroutine may append while others read.
type Journal struct {
	nc      *nats.Conn
	js      jetstream.JetStream
	log     *slog.Logger
	cfg     Config
	created time.Time
	writer  uint64

	base    *bucket
	chain   atomic.Pointer[chain]
	chainMu sync.Mutex // This is held to replace the chain, and not to read it.

	// These belong to Append.
	frame       []byte
	rollAgainAt int64 // After a roll has failed, the head must reach this size.
	restoring   bool

	format  atomic.Int32 // See [Journal.Format].
	maxBody atomic.Int64 // Asking the connection could wait behind a write.

	replicas int
	doubt    time.Duration // how long a server may answer from an old state
	written  highWater
	spaceMu  sync.Mutex
	space    space
	reserve  reserve

	warnUnsafe rate.Sometimes
}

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
	head, err := j.refresh(ctx, j.head())
	if err != nil {
		return nil, err
	}
	if head, err = jsapi.Limit(ctx, js, head, cfg.size()); jsapi.MayPass(err) && !jsapi.IsFull(err) {
		return nil, err
	} else if err != nil {
		j.log.Warn("the journal has no byte limit and the account no stream to spare for a reserve, so a full store would stop removals too", "error", err)
	}
	j.observe(head.CachedInfo())
	return j, nil
}

func create(ctx context.Context, js jetstream.JetStream, cfg Config) (*Journal, error) {
	if err := CheckNeverWritten(ctx, js, cfg); err != nil {
		return nil, err
	}
	stream, err := bindBase(ctx, js, cfg, cfg.base())
	if err != nil {
		return nil, err
	}
	return openWhole(ctx, js, cfg, stream)
}

func bindBase(ctx context.Context, js jetstream.JetStream, cfg Config, base jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := jsapi.Bind(ctx, js, base, cfg.size())
	if err != nil {
		return nil, fmt.Errorf("create bucket %s: %w", Bucket(cfg.Name), err)
	}
	return stream, nil
}

// OpenExisting is [Open] for a journal that must exist. It changes nothing.
func OpenExisting(ctx context.Context, js jetstream.JetStream, cfg Config) (*Journal, error) {
	stream, err := js.Stream(ctx, "KV_"+Bucket(cfg.Name))
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", Bucket(cfg.Name), err)
	}
	return openWhole(ctx, js, cfg, stream)
}

func openWhole(ctx context.Context, js jetstream.JetStream, cfg Config, base jetstream.Stream) (*Journal, error) {
	if base.CachedInfo().Config.Metadata[restoringKey] != "" {
		return nil, &UnfinishedError{Bucket(cfg.Name)}
	}
	return newJournal(ctx, js, cfg, base)
}

func newJournal(ctx context.Context, js jetstream.JetStream, cfg Config, base jetstream.Stream) (*Journal, error) {
	if cfg.Witness == nil {
		cfg.Witness = noWitness{}
	}
	info := base.CachedInfo()
	j := &Journal{
		nc: js.Conn(), js: js, cfg: cfg, log: cmp.Or(cfg.Logger, slog.Default()), created: info.Created, replicas: info.Config.Replicas,
		base: &bucket{name: Bucket(cfg.Name), first: 1}, writer: rand.Uint64(), warnUnsafe: rate.Sometimes{Interval: time.Minute},
		reserve: reserve{wanted: make(chan struct{}, 1)},
	}
	j.base.info.Store(info)
	if err := j.base.checkSettings(); err != nil {
		return nil, err
	}
	j.base.subject = info.Config.Subjects[0]
	j.written.seen = info.TimeStamp
	j.chain.Store(&chain{buckets: []*bucket{j.base}})
	if err := j.loadChain(ctx, nil); err != nil {
		return nil, err
	}
	for _, b := range j.chain.Load().buckets {
		if err := b.checkSettings(); err != nil {
			return nil, err
		}
		replicas := b.info.Load().Config.Replicas
		if j.replicas = min(j.replicas, replicas); replicas > 1 {
			j.doubt = deposedFor
		}
	}
	j.observe(j.head().info.Load())
	return j, nil
}

// ReplacedError reports that the bucket was deleted, and another made in its name.
type ReplacedError struct{ Bucket string }

func (e *ReplacedError) Error() string {
	return fmt.Sprintf("journal %s has been replaced by another since it was opened: restart this instance", e.Bucket)
}

// Unreadable says that no commit will be read again.
func (*ReplacedError) Unreadable() uint64 { return math.MaxUint64 }

// Secret is the random part of the journal's key, which only those who may read
// the stream's configuration know.
func (j *Journal) Secret() string {
	return strings.TrimPrefix(j.base.subject, keySubject(j.base.name, ""))
}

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
func (j *Journal) Created() time.Time { return j.created }

// Replicas is how many copies of the journal the cluster keeps.
func (j *Journal) Replicas() int { return j.replicas }

// Streams names the streams that hold the journal, oldest first.
func (j *Journal) Streams() (names []string) {
	for _, b := range j.chain.Load().buckets {
		names = append(names, b.stream())
	}
	return names
}

// Bounds asks the stream's leader for the first and last commits. For a
// journal that was never written, they are 1 and 0.
func (j *Journal) Bounds(ctx context.Context) (first, last uint64, err error) {
	end, err := j.info(ctx)
	if err != nil {
		return 0, 0, err
	}
	return j.chain.Load().oldest().firstKept(), end.last, nil
}

// info finds the journal's end, and checks it against the commits known to have been written.
func (j *Journal) info(ctx context.Context) (ending, error) {
	j.followTrims(ctx)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	known, _ := j.written.mark()
	end, err := j.findEnd(ctx)
	if err != nil {
		return end, err
	}
	// Only a new base means that the journal was restored.
	whole := *end.info
	whole.Created, whole.State.LastSeq = j.base.info.Load().Created, end.last
	if err := j.written.check(&whole, known, j.doubt); errors.Is(err, errLost) {
		return end, &LostError{Bucket(j.cfg.Name), end.last + 1, known}
	} else if err != nil {
		return end, fmt.Errorf("read the state of %s: %w", end.head.stream(), err)
	}
	j.observe(end.info)
	return end, nil
}

// followTrims finds how far the leader has trimmed the sealed buckets. Taking over
// needs only the head, so one that does not answer is left as it was last seen.
func (j *Journal) followTrims(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/3)
	defer cancel()
	for {
		c := j.chain.Load()
		oldest := c.oldest()
		if oldest == c.head() {
			return
		}
		if _, err := j.refresh(ctx, oldest); isAbsent(err) && oldest != j.base {
			j.forget(oldest)
		} else if err != nil || c.oldest() == oldest {
			return
		}
	}
}
