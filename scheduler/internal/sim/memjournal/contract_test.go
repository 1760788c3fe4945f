package memjournal_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/broker/embedded"
	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/journal"
	"github.com/natsched/natsched/scheduler"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/sim/memjournal"
)

// subject is an empty journal, as two instances see it.
type subject struct {
	scheduler.Journal
	rival     scheduler.Journal
	errFenced error
	setLimit  func(bytes int64)
}

var contract = map[string]func(*testing.T, subject){
	"it starts empty": func(t *testing.T, s subject) {
		Equal(t, "bounds", s.bounds(t), [2]uint64{1, 0})
		Equal(t, "content", s.content(t), nil)
		Equal(t, "the first after a trim", Must(s.Trim(t.Context(), 0)), 1)
	},
	"it keeps its own copy of each commit, in order": func(t *testing.T, s subject) {
		body := []byte("a")
		Check(s.Append(t.Context(), 1, body))
		body[0] = 'b'
		Check(s.rival.Append(t.Context(), 2, body))
		Equal(t, "content", s.content(t), []string{"1:a", "2:b"})
	},
	"only the next commit is taken": func(t *testing.T, s subject) {
		s.append(t, "a", "b")
		for _, seq := range []uint64{1, 2, 4} {
			Equal(t, fmt.Sprint("commit ", seq, " is fenced"), errors.Is(s.rival.Append(t.Context(), seq, []byte("x")), s.errFenced), true)
		}
		Equal(t, "content", s.content(t), []string{"1:a", "2:b"})
	},
	"the fence outlasts a trim": func(t *testing.T, s subject) {
		s.append(t, "a", "b")
		Must(s.Trim(t.Context(), 3))
		Equal(t, "bounds", s.bounds(t), [2]uint64{3, 2})
		Equal(t, "fenced", errors.Is(s.rival.Append(t.Context(), 1, []byte("x")), s.errFenced), true)
		s.append(t, "c")
		Equal(t, "content", s.content(t), []string{"3:c"})
	},
	"a trim never goes back": func(t *testing.T, s subject) {
		s.append(t, "a", "b", "c")
		Equal(t, "the first", []uint64{Must(s.Trim(t.Context(), 3)), Must(s.rival.Trim(t.Context(), 2))}, []uint64{3, 3})
		Equal(t, "content", s.content(t), []string{"3:c"})
	},
	"a scan names the commit that is missing": func(t *testing.T, s subject) {
		s.append(t, "a", "b", "c")
		Must(s.Trim(t.Context(), 3))
		for _, seq := range []uint64{2, 4} {
			commit, _ := record.UnreadableCommit(s.Scan(t.Context(), seq, 4, func(uint64, []byte) error { return nil }))
			Equal(t, "unreadable", commit, seq)
		}
	},
	"a scan stops at the visitor's error": func(t *testing.T, s subject) {
		s.append(t, "a", "b", "c")
		stop, visited := errors.New("stop"), []uint64(nil)
		Equal(t, "the error", s.Scan(t.Context(), 2, 3, func(seq uint64, _ []byte) error {
			visited = append(visited, seq)
			return stop
		}), stop)
		Equal(t, "visited", visited, []uint64{2})
	},
	"the largest commit fits, and a much larger one is refused": func(t *testing.T, s subject) {
		Check(s.Append(t.Context(), 1, make([]byte, s.MaxBody())))
		Equal(t, "refused", s.Append(t.Context(), 2, make([]byte, s.MaxBody()+4096)) != nil, true)
		Equal(t, "bounds", s.bounds(t), [2]uint64{1, 1})
	},
	"a full store takes nothing until it is trimmed": func(t *testing.T, s subject) {
		const limit = 300_000
		s.setLimit(limit)
		body := make([]byte, 200_000)
		s.append(t, string(body))
		stored, free, headroom := s.Room()
		Equal(t, "the commit is counted", stored >= 200_000 && stored < 201_000, true)
		Equal(t, "free and headroom", []int64{free, headroom}, []int64{limit - stored, limit / 3})

		// The real journal goes on trying for as long as it is let.
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		Equal(t, "refused", s.Append(ctx, 2, body) != nil, true)
		Equal(t, "bounds", s.bounds(t), [2]uint64{1, 1})
		Must(s.Trim(t.Context(), 2))
		stored, _, _ = s.Room()
		Equal(t, "stored after the trim", stored, 0)
		Check(s.Append(t.Context(), 2, body))
	},
}

func TestModelKeepsTheContract(t *testing.T) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) {
			j := new(memjournal.Journal)
			test(t, subject{j, j, memjournal.ErrFenced, func(bytes int64) { j.Limit = bytes }})
		})
	}
}

func TestRealJournalKeepsTheContract(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	server := Must(embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Store: t.TempDir(), NoSync: true, Logger: quiet}))
	t.Cleanup(server.Shutdown)
	nc := Must(nats.Connect(server.URL(), nats.Timeout(Patience), nats.ReconnectBufSize(-1)))
	t.Cleanup(nc.Close)
	js, opened := Must(jetstream.New(nc)), 0
	for name, test := range contract {
		opened++
		cfg := journal.Config{Name: fmt.Sprint("contract", opened), Logger: quiet}
		t.Run(name, func(t *testing.T) {
			open := func() *journal.Journal { return Must(journal.Open(t.Context(), js, cfg)) }
			test(t, subject{open(), open(), journal.ErrFenced, func(bytes int64) {
				stream := Must(js.Stream(t.Context(), "KV_"+journal.Bucket(cfg.Name))).CachedInfo().Config
				stream.MaxBytes = bytes
				Must(js.UpdateStream(t.Context(), stream))
			}})
		})
	}
}

func (s subject) bounds(t *testing.T) [2]uint64 {
	first, last, err := s.Bounds(t.Context())
	Check(err)
	return [2]uint64{first, last}
}

func (s subject) append(t *testing.T, bodies ...string) {
	for _, body := range bodies {
		Check(s.Append(t.Context(), s.bounds(t)[1]+1, []byte(body)))
	}
}

func (s subject) content(t *testing.T) (commits []string) {
	bounds := s.bounds(t)
	Check(s.Scan(t.Context(), bounds[0], bounds[1], func(seq uint64, body []byte) error {
		commits = append(commits, fmt.Sprintf("%d:%s", seq, body))
		return nil
	}))
	return commits
}
