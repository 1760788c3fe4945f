package journal

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/scheduler/sleep"
)

// A bucket's own limit can be read, but a server's cannot. For that, a stream of
// padding holds some room in reserve, and gives it up when a write is refused.
const (
	minReserve = 4 << 20
	maxReserve = 64 << 20
	// A journal smaller than this relies on the sentinel's reserve.
	smallJournal = 64 << 10
	// restInterval is how soon a journal notices that it has become the sentinel.
	restInterval = 15 * time.Second

	// The probe is larger than a lease, and comes well within a lease's life.
	probeBytes    = 1 << 10
	probeInterval = 750 * time.Millisecond
	// An attempt to refill takes the store to its limit for a moment, which on a
	// cluster can set off elections.
	refillInterval        = 10 * time.Second
	clusterRefillInterval = time.Minute
)

var errNoReserve = errors.New("the journal's own limit keeps room")

// reserve keeps filling and spending apart, so that each knows what the padding holds.
type reserve struct {
	sync.Mutex
	releasing bool // the last try did not get through
	wanted    chan struct{}
}

// allowsReserve is false where streams are scarce, or where each has room set aside
// for it anyway. The journal then has a byte limit of its own.
func allowsReserve(limits jsapi.Limits) bool {
	const othersOfOurs = 4
	return !limits.BytesRequired && (limits.Streams == 0 || limits.StreamsInUse+othersOfOurs <= limits.Streams/2)
}

// KeepReserve sets room aside in the store until ctx ends, and gives it up when
// the store is full, whoever filled it. Every instance should run it, leading or
// not: a full store refuses leases too, and then there is no leader to make room.
func (j *Journal) KeepReserve(ctx context.Context) {
	spent, err := j.nc.Subscribe(j.spentSubject(), func(msg *nats.Msg) {
		released, _ := strconv.ParseInt(string(msg.Data), 10, 64) // only instances know the subject
		j.noteSpent(released)
	})
	if err != nil {
		return // the connection is closed
	}
	defer spent.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	for ctx.Err() == nil {
		if j.sentinel() != j && !j.lacksReserve() {
			select {
			case <-ctx.Done():
			case <-j.reserve.wanted:
			case <-time.After(restInterval):
			}
			continue
		}
		if err := j.tendReserve(ctx); errors.Is(err, errNoReserve) {
			return
		} else if err != nil && ctx.Err() == nil {
			j.log.Debug("could not set room aside", "error", err)
		}
		sleep.For(ctx, probeInterval)
	}
}

func (j *Journal) sentinel() *Journal {
	if j.cfg.Sentinel == nil {
		return j
	}
	return cmp.Or(j.cfg.Sentinel(), j)
}

func (s *space) reserveSize() int64 { return min(max(s.stored/4, minReserve), maxReserve) }

// lacksReserve reports whether the reserve is spent, or of the wrong size for the journal.
func (j *Journal) lacksReserve() (lacks bool) {
	j.withSpace(func(s *space) {
		want := s.reserveSize()
		lacks = s.spent || s.padding > 2*want || s.stored >= smallJournal && s.padding+j.paddingBytes() <= want
	})
	return lacks
}

func (j *Journal) wakeReserve() {
	if j.lacksReserve() {
		select {
		case j.reserve.wanted <- struct{}{}:
		default:
		}
	}
}

func (j *Journal) reserveName() string { return "natsched-reserve-" + j.cfg.Name }

func (j *Journal) reserveSubject(token string) string {
	return "$NATSCHED.reserve." + j.cfg.Name + "." + token
}

// spentSubject is where an instance tells the others how much padding it is giving up.
func (j *Journal) spentSubject() string { return "$NATSCHED.spent." + j.Secret() }

func (j *Journal) paddingBytes() int64 { return int64(min(j.MaxBody(), 256<<10)) }

func (j *Journal) tendReserve(ctx context.Context) error {
	j.reserve.Lock()
	defer j.reserve.Unlock()
	if j.reserve.releasing {
		j.releasePadding(ctx)
		return nil
	}
	var now space
	j.withSpace(func(s *space) { now = *s })
	wait := refillInterval
	if j.replicas > 1 {
		wait = clusterRefillInterval
	}
	if now.spent && now.stored > now.fullAt/2 && time.Since(now.spentAt) < wait {
		return nil
	}
	err := j.fillReserve(ctx, now.reserveSize())
	if err == nil {
		err = j.pad(ctx, "probe", probeBytes)
	}
	if err == nil {
		// Unless another instance has given it up in the meantime.
		j.withSpace(func(s *space) { s.spent = s.spentAt.After(now.spentAt) })
	} else if jsapi.IsFull(err) {
		j.releasePadding(ctx)
	}
	return err
}

// fillReserve brings the padding to about the size wanted. Each piece has a
// subject of its own, so instances that fill it at once write the same pieces.
func (j *Journal) fillReserve(ctx context.Context, want int64) error {
	openCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := j.js.Stream(openCtx, j.reserveName())
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if limits, err := jsapi.ReadLimits(openCtx, j.js, j.replicas); err != nil {
			return err
		} else if !allowsReserve(limits) && j.hasLimit() {
			return errNoReserve
		}
		stream, err = j.js.CreateStream(openCtx, jetstream.StreamConfig{
			Name: j.reserveName(), Description: "natsched: padding that makes room when the store is full",
			Subjects: []string{j.reserveSubject("*")}, MaxMsgsPerSubject: 1, Replicas: j.replicas,
		})
	}
	if err != nil {
		return err
	}
	held, piece := int64(stream.CachedInfo().State.Bytes), j.paddingBytes()
	if held > want*2 {
		if err := stream.Purge(openCtx); err != nil {
			return err
		}
		held = 0
	}
	j.withSpace(func(s *space) { s.padding = held })
	for n := held / piece; n < want/piece && j.measureDisk(); n++ {
		if err := j.pad(ctx, strconv.FormatInt(n, 10), piece); err != nil {
			return err
		}
		j.withSpace(func(s *space) { s.padding += piece })
	}
	return nil
}

func (j *Journal) pad(ctx context.Context, token string, size int64) error {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	_, err := j.js.Publish(ctx, j.reserveSubject(token), make([]byte, size), jetstream.WithRetryAttempts(0))
	return err
}

func (j *Journal) spendReserve(ctx context.Context) {
	j.reserve.Lock()
	defer j.reserve.Unlock()
	var held int64
	j.withSpace(func(s *space) { held = s.padding })
	j.releasePadding(ctx)
	if sentinel := j.sentinel(); sentinel != j && held == 0 {
		sentinel.spendReserve(ctx)
	}
}

// releasePadding deletes the stream, since a purge needs its leader. Clustered
// servers that are at their limit elect none, but they still delete streams.
func (j *Journal) releasePadding(ctx context.Context) {
	if !j.reserve.releasing {
		var held int64
		j.withSpace(func(s *space) { held = s.padding })
		j.noteSpent(held)
		// The leader must hear of it first, or it could fill that room with adds.
		_ = j.nc.Publish(j.spentSubject(), strconv.AppendInt(nil, held, 10)) // if this fails, so does the deletion
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := j.js.DeleteStream(ctx, j.reserveName())
	j.reserve.releasing = err != nil && !errors.Is(err, jetstream.ErrStreamNotFound)
}

func (j *Journal) noteSpent(released int64) {
	j.withSpace(func(s *space) {
		if !s.spent {
			j.log.Warn("the NATS store is nearly full: its reserve is now in use, and adds are refused once room runs short")
		}
		if !s.spent || released >= j.paddingBytes() {
			s.spent, s.fullAt, s.released = true, s.stored, released
		}
		s.padding, s.spentAt = 0, time.Now()
	})
	j.wakeReserve()
}
