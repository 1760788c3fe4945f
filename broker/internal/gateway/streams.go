package gateway

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
	"golang.org/x/time/rate"
)

const (
	// Advisories say when streams change. Reading again now and then covers one that is lost.
	rereadStreams   = 10 * time.Second
	rereadPerStream = 50 * time.Millisecond
	lookUpWait      = 250 * time.Millisecond

	// These limit how many adds may each cost a request to the server.
	checksPerSecond, checkBurst = 2, 20
)

// Streams knows which subjects the account's streams capture, so that no job
// needs a look-up of its own.
type Streams struct {
	js          jetstream.JetStream
	log         *slog.Logger
	changes     atomic.Uint64
	stale       chan struct{}
	current     atomic.Pointer[streamMap]
	checks      *rate.Limiter
	checksSpent atomic.Bool
	diversions  diversions
}

// streamMap is a snapshot of the account's streams. It is immutable once published, except waitOver.
type streamMap struct {
	changes       uint64              // The snapshot includes this many announced changes.
	subjects      map[string][]string // The key is a stream's name.
	byToken       map[string][]capture
	atomic        map[string]bool // These streams have one replica and allow atomic batches.
	storesRepeats map[string]bool // These streams have no duplicate window.
	complete      bool            // This is false if a stream had no leader, and so did not give its subjects.

	replaced chan struct{}
	waitOver atomic.Bool // A wait for the next snapshot has timed out, so later callers skip it.
}

type capture struct{ pattern, stream string }

// WatchStreams subscribes to stream advisories. The result knows no streams until [Streams.Run] runs.
func WatchStreams(js jetstream.JetStream, log *slog.Logger) (*Streams, error) {
	nc := js.Conn()
	s := &Streams{js: js, log: log, stale: make(chan struct{}, 1), checks: rate.NewLimiter(checksPerSecond, checkBurst)}
	s.current.Store(&streamMap{replaced: make(chan struct{})})
	s.diversions.nc = nc
	s.invalidate()
	for _, change := range []string{"CREATED", "UPDATED", "DELETED", "RESTORE_COMPLETE"} {
		if _, err := nc.Subscribe("$JS.EVENT.ADVISORY.STREAM."+change+".*", s.noteChange); err != nil {
			return nil, err
		}
	}
	nc.SetReconnectHandler(func(*nats.Conn) { s.invalidate() })
	return s, nil
}

// noteChange passes over a reserve, which is no job's target. Each tenant makes one as it grows.
func (s *Streams) noteChange(advisory *nats.Msg) {
	if !strings.Contains(advisory.Subject, ".natsched-reserve-") {
		s.invalidate()
	}
}

func (s *Streams) invalidate() {
	s.changes.Add(1)
	select {
	case s.stale <- struct{}{}:
	default:
	}
}

// Run keeps the knowledge fresh until ctx ends.
func (s *Streams) Run(ctx context.Context) {
	for wait := rereadStreams; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.stale:
		case <-time.After(wait):
		}
		wait = lookUpWait
		old := s.current.Load()
		fresh, err := s.read(ctx, old)
		if err != nil {
			s.log.Debug("cannot list the streams just now", "error", err)
			continue
		}
		s.current.Store(fresh)
		close(old.replaced)
		if fresh.complete {
			wait = max(rereadStreams, time.Duration(len(fresh.subjects))*rereadPerStream)
		}
	}
}

func (s *Streams) read(ctx context.Context, old *streamMap) (*streamMap, error) {
	m := &streamMap{
		changes: s.changes.Load(), subjects: map[string][]string{}, byToken: map[string][]capture{}, atomic: map[string]bool{}, storesRepeats: map[string]bool{},
		complete: true, replaced: make(chan struct{}),
	}
	// Names come from the meta leader alone, so a short wait shows whether there is one.
	namesCtx, cancelNames := context.WithTimeout(ctx, time.Second)
	defer cancelNames()
	var names []string
	lister := s.js.StreamNames(namesCtx)
	for name := range lister.Name() {
		names = append(names, name)
	}
	if err := lister.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second+time.Duration(len(names))*time.Millisecond)
	defer cancel()
	for _, info := range describeStreams(ctx, s.js, names) {
		// A stream republishes a batch's headers too, and the next stream refuses them.
		m.atomic[info.Config.Name] = info.Config.AllowAtomicPublish && info.Config.Replicas <= 1 && info.Config.RePublish == nil && info.Config.Duplicates > 0
		m.storesRepeats[info.Config.Name] = info.Config.Duplicates == 0
		if m.subjects[info.Config.Name] = nil; !info.Config.NoAck {
			m.subjects[info.Config.Name] = info.Config.Subjects
		}
	}
	for _, name := range names {
		if _, listed := m.subjects[name]; !listed {
			m.subjects[name], m.complete = old.subjects[name], false
		}
	}
	for stream, patterns := range m.subjects {
		for _, pattern := range patterns {
			token, _, _ := strings.Cut(pattern, ".")
			m.byToken[token] = append(m.byToken[token], capture{pattern, stream})
		}
	}
	return m, nil
}

func (m *streamMap) find(subject string) string {
	first, _, _ := strings.Cut(subject, ".")
	for _, token := range [...]string{first, "*", ">"} {
		for _, c := range m.byToken[token] {
			if payload.Covers(c.pattern, subject) {
				return c.stream
			}
		}
	}
	return ""
}

// overlaps reports whether a stream captures any subject that a pattern matches.
func (m *streamMap) overlaps(pattern string) bool {
	first, _, _ := strings.Cut(pattern, ".")
	// Streams of NATS's own subjects, and the intakes, capture no job's target.
	overlaps := func(c capture) bool {
		return c.pattern[0] != '$' && !strings.HasPrefix(c.pattern, "sched.") && payload.Overlaps(c.pattern, pattern)
	}
	tokens := []string{first, "*", ">"}
	if first == "*" || first == ">" {
		tokens = slices.Collect(maps.Keys(m.byToken))
	}
	return slices.ContainsFunc(tokens, func(token string) bool { return slices.ContainsFunc(m.byToken[token], overlaps) })
}

// routeOf never waits, and says if it may be out of date.
func (s *Streams) routeOf(subject string) scheduler.Route {
	m := s.current.Load()
	stream := m.find(subject)
	if stream != "" && s.isDiverted(subject) {
		return scheduler.Route{Diverted: true}
	}
	return scheduler.Route{
		Stream: stream, Atomic: m.atomic[stream], StoresRepeats: m.storesRepeats[stream],
		Unsure: m.changes < s.changes.Load() || !m.complete,
	}
}

// isDiverted reports whether a mapping is known to lead a subject to one that no stream captures.
func (s *Streams) isDiverted(subject string) bool {
	mappedTo := s.diversions.mappedTo(subject)
	return mappedTo != "" && !s.captured(mappedTo)
}

// captured never waits, and so may be out of date.
func (s *Streams) captured(subject string) bool { return s.current.Load().find(subject) != "" }

func (s *Streams) exists(name string) bool {
	_, listed := s.current.Load().subjects[name]
	return listed
}

// doubleCheck asks the server about a subject that no stream is known to capture.
// A program that creates a stream and then adds a job can outrun the advisory, and
// the job would not be known to be a stream's.
func (s *Streams) doubleCheck(subject string) {
	if s.checksSpent.Load() || s.captured(subject) {
		return
	}
	if !s.checks.Allow() {
		// Under a flood of adds, even reading the clock for each would show.
		s.checksSpent.Store(true)
		time.AfterFunc(time.Millisecond, func() { s.checksSpent.Store(false) })
		return
	}
	switch _, err := s.ask(subject); {
	case err == nil:
		s.invalidate()
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		s.checks.ReserveN(time.Now(), checkBurst) // The server is slow, so the next adds skip the check.
	}
}

func (s *Streams) ask(subject string) (stream string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpWait)
	defer cancel()
	return s.js.StreamNameBySubject(ctx, subject)
}

// latest waits a little for a snapshot that has seen every change announced so far.
func (s *Streams) latest() (m *streamMap, fresh bool) {
	wanted := s.changes.Load()
	for m = s.current.Load(); m.changes < wanted && !m.waitOver.Load(); m = s.current.Load() {
		select {
		case <-m.replaced:
		case <-time.After(lookUpWait):
			m.waitOver.Store(true)
		}
	}
	return m, m.changes >= wanted
}

// lookUp names the stream that captures a subject. An empty name means that
// there is none only if known is true.
func (s *Streams) lookUp(subject string) (stream string, known bool) {
	m, fresh := s.latest()
	if stream = m.find(subject); stream != "" || !fresh {
		return stream, stream != ""
	}
	if m.complete {
		return "", true
	}
	stream, err := s.ask(subject)
	return stream, err == nil || errors.Is(err, jetstream.ErrStreamNotFound)
}
