package spool

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// commits is a journal that counts its reads.
type commits struct {
	bodies [][]byte
	reads  int
}

func (c *commits) Scan(_ context.Context, seq, _ uint64, visit func(uint64, []byte) error) error {
	c.reads++
	return visit(seq, c.bodies[seq])
}

func newCommits(n int) *commits {
	c, random := new(commits), rand.NewChaCha8([32]byte{})
	for i := range n {
		c.bodies = append(c.bodies, make([]byte, leastCommit+i))
		Must(random.Read(c.bodies[i]))
	}
	return c
}

func roomyDir(t *testing.T) string {
	dir := t.TempDir()
	f, err := createFile(dir)
	if err != nil {
		t.Skip(err)
	}
	f.close()
	return dir
}

func readAtRandom(t *testing.T, s *Spool, journal *commits) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		at := record.Location{Commit: random.Uint64N(uint64(len(journal.bodies))), Offset: random.Uint32N(leastCommit / 2), Size: random.Uint32N(leastCommit / 2)}
		if got := Must(s.Record(t.Context(), at)); !bytes.Equal(got, journal.bodies[at.Commit][at.Offset:][:at.Size]) {
			t.Fatalf("other bytes than the journal's at %+v", at)
		}
	}
}

func TestEachCommitIsReadOnceUntilTheSpoolIsIdle(t *testing.T) {
	dir := roomyDir(t)
	synctest.Test(t, func(t *testing.T) {
		journal := newCommits(20)
		s := &Spool{Journal: journal, Dir: dir}
		defer s.Clear()
		readAtRandom(t, s, journal)
		Equal(t, "reads", journal.reads, 20)
		if stored := Must(io.ReadAll(s.files[0])); len(stored) == 0 || bytes.Contains(stored, journal.bodies[0][:16]) {
			t.Error("the file is empty, or not encrypted")
		}
		time.Sleep(2 * idleFor)
		readAtRandom(t, s, journal)
		Equal(t, "reads after a rest", journal.reads, 40)
	})
	Equal(t, "files left", len(Must(os.ReadDir(dir))), 0)
}

func TestOldestFileMakesWay(t *testing.T) {
	journal := newCommits(mostFiles + 1)
	s := &Spool{Journal: journal, Dir: roomyDir(t)}
	defer s.Clear()
	for commit := range journal.bodies {
		Must(s.Record(t.Context(), record.Location{Commit: uint64(commit)}))
		s.files[len(s.files)-1].size = fileBytes
	}
	_, kept := s.find(0)
	Equal(t, "files, and the first commit", []any{len(s.files), kept}, []any{mostFiles, false})
	readAtRandom(t, s, journal)
}

func TestFaultyDiskCostsOnlyTime(t *testing.T) {
	journal, dir := newCommits(3), roomyDir(t)
	Check(os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	readAtRandom(t, &Spool{Journal: journal, Dir: filepath.Join(dir, "file", "spool")}, journal)

	s := &Spool{Journal: journal, Dir: dir}
	defer s.Clear()
	readAtRandom(t, s, journal)
	Check(s.files[0].Truncate(0))
	Check(s.files[0].Close())
	readAtRandom(t, s, journal)
}
