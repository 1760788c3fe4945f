package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/natsched/natsched/broker/brokertest"
	"github.com/natsched/natsched/broker/client"
	. "github.com/natsched/natsched/broker/expect"
)

// asProgram, when set, makes the test binary the example itself.
const asProgram = "TEST_AS_OUTBOX"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	m.Run()
}

func TestEachOrderFiresOnceThoughTheRelayIsKilled(t *testing.T) {
	b, ctx, path := brokertest.Start(t), t.Context(), filepath.Join(t.TempDir(), "shop.db")
	fired := make(chan string, 10)
	Must(b.Client.Subscribe(ctx, "orders.timeout", func(f client.Firing) { fired <- string(f.Payload) }))
	db := Must(open(ctx, path))
	defer func() { Check(db.Close()) }()
	Check(place(ctx, db, "order-1", b.Now()))
	Check(place(ctx, db, "order-2", b.Now()))
	if place(ctx, db, "order-2", b.Now()) == nil {
		t.Fatal("an order was placed twice")
	}
	newRelay := func() *exec.Cmd {
		cmd := exec.CommandContext(ctx, os.Args[0], path, "relay")
		cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1", "NATS_URL="+b.URL()), t.Output()
		return cmd
	}

	// The write lock stops the relay at the worst moment: it has added a job, and cannot delete the row.
	lock := Must(db.BeginTx(ctx, nil))
	Must(lock.ExecContext(ctx, "INSERT INTO orders (id) VALUES ('lock')"))
	doomed := newRelay()
	Check(doomed.Start())
	Eventually(t, "the first job is added", func() bool { return Must(b.Client.Stats(ctx)).Jobs == 1 })
	Check(doomed.Process.Kill())
	if doomed.Wait() == nil {
		t.Fatal("the relay ended by itself")
	}
	Check(lock.Rollback())

	b.Advance(time.Hour)
	b.Restart()
	Equal(t, "firings before the second relay", len(fired), 1)
	Equal(t, "the second relay", string(Must(newRelay().Output())), "duplicate timeout-order-1\ncreated timeout-order-2\n")
	b.Advance(time.Hour)
	if len(fired) != 2 {
		t.Fatalf("%d firings, want 2", len(fired))
	}
	Equal(t, "firings", []string{<-fired, <-fired}, []string{"order-1", "order-2"})
}
