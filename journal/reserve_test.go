package journal

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/scheduler/sleep"
)

// Instances that disagreed about the size would fill and purge the reserve by turns.
func TestAFollowerKnowsTheJournalsSize(t *testing.T) {
	url := startServer(t)
	leader, follower := openAt(t, url), openAt(t, url)
	appendAll(t, leader, strings.Repeat("x", 500_000))
	_, _, err := follower.Bounds(t.Context())
	Check(err)
	if stored, _, _ := follower.Room(); stored < 500_000 {
		t.Errorf("the follower counts %d bytes", stored)
	}
}

// A leader that did not know would fill the room, and have none left to give up.
func TestTheLeaderLearnsThatAFollowerSpentTheReserve(t *testing.T) {
	url := startServer(t)
	leader, follower := openAt(t, url), openAt(t, url)
	appendAll(t, leader, "a job")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var keeper sync.WaitGroup
	defer keeper.Wait()
	defer cancel()
	keeper.Go(func() { leader.KeepReserve(ctx) })
	for {
		// The leader listens before it makes the stream.
		if _, err := follower.js.Stream(ctx, follower.reserveName()); err == nil {
			break
		}
		sleep.For(ctx, retryPause)
		Check(ctx.Err())
	}
	follower.spendReserve(ctx)
	for _, _, headroom := leader.Room(); headroom == 0; _, _, headroom = leader.Room() {
		if !sleep.For(ctx, retryPause) {
			t.Fatal("the leader still takes its room to be endless")
		}
	}
}
