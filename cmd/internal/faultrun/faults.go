package faultrun

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

// Kind is a kind of fault.
type Kind string

// A fault hits the tenant's leader, a busy worker, or a NATS node that leads the
// journal, the leases or the target stream. It lasts until the others have taken over.
const (
	KillLeader   Kind = "kill-leader"   // SIGKILL
	TermLeader   Kind = "term-leader"   // SIGTERM
	FreezeLeader Kind = "freeze-leader" // SIGSTOP, and SIGCONT once its lease is another's
	CutLeader    Kind = "cut-leader"    // its links go silent; its journal writes arrive late
	KillNode     Kind = "kill-node"     // SIGKILL
	CutNode      Kind = "cut-node"      // its routes and its clients' links go silent
	KillWorker   Kind = "kill-worker"   // SIGKILL, and a new start once its firings are done
	FreezeWorker Kind = "freeze-worker" // SIGSTOP, and SIGCONT once its firings are done
)

// Kinds lists every kind of fault.
func Kinds() []Kind {
	return []Kind{KillLeader, TermLeader, FreezeLeader, CutLeader, KillNode, CutNode, KillWorker, FreezeWorker}
}

func (k Kind) hitsNode() bool { return k == KillNode || k == CutNode }

func (k Kind) hitsWorker() bool { return k == KillWorker || k == FreezeWorker }

// holdsUp reports whether messages that were on their way when the fault began can arrive after its repair.
func (k Kind) holdsUp() bool {
	return k == FreezeLeader || k == FreezeWorker || k == CutLeader || k == CutNode
}

// leaseTTL is how long a leader can go on firing after it has lost the lease's stream.
const leaseTTL = 3 * time.Second

// fault is one that was injected.
type fault struct {
	kind             Kind
	began, recovered time.Time
}

// deal returns rounds of every kind, each round shuffled.
func deal(random *rand.Rand, kinds []Kind, count int) (dealt []Kind) {
	for len(dealt) < count {
		for _, i := range random.Perm(len(kinds)) {
			dealt = append(dealt, kinds[i])
		}
	}
	return dealt[:count]
}

// inject causes a fault, waits until jobs are taken and fired again, and then repairs it.
func (c *cluster) inject(ctx context.Context, kind Kind, random *rand.Rand) (f fault, victim *process, err error) {
	sleepUntil(ctx, time.Now().Add(time.Duration(random.Int64N(int64(300*time.Millisecond)))))
	if kind.hitsWorker() {
		victim = c.workers[random.IntN(len(c.workers))]
		f, err = c.injectIntoWorker(ctx, kind, victim)
		return f, victim, err
	}
	if victim = c.leader(); kind.hitsNode() {
		if victim, err = c.nodeLeading(ctx, vitalStreams[random.IntN(len(vitalStreams))]); err != nil {
			return f, nil, err
		}
	}
	f = fault{kind: kind, began: time.Now()}
	repair, err := c.strike(ctx, kind, victim)
	if err != nil {
		return f, victim, err
	}
	if kind.hitsNode() {
		sleepUntil(ctx, f.began.Add(leaseTTL))
	} else {
		err = c.await(ctx, "a new leader", func(context.Context) error {
			if c.leader() == victim || c.leader().seen().elected.Before(f.began) {
				return errors.New("no other scheduler has taken over")
			}
			return nil
		})
	}
	if err == nil {
		err = c.awaitFiring(ctx)
	}
	f.recovered = time.Now()
	if err = errors.Join(err, repair()); err != nil {
		return f, victim, err
	}
	if err = c.awaitWhole(ctx); err == nil {
		err = c.awaitFiring(ctx) // a node's return can bring elections of its own
	}
	return f, victim, err
}

func (c *cluster) strike(ctx context.Context, kind Kind, victim *process) (repair func() error, err error) {
	switch kind {
	case FreezeLeader, FreezeWorker:
		return func() error { return victim.cmd.Process.Signal(wakeSignal) }, victim.cmd.Process.Signal(freezeSignal)
	case CutLeader, CutNode:
		heal := c.net.isolate(victim.name)
		return func() error { heal(); return nil }, nil
	}
	signal := os.Kill
	if kind == TermLeader {
		signal = syscall.SIGTERM
	}
	exited := victim.end(signal)
	return func() error {
		select {
		case <-exited:
		case <-ctx.Done():
			return nil
		case <-time.After(c.cfg.Patience):
			return fmt.Errorf("%s did not exit", victim.name)
		}
		if kind == TermLeader && !victim.cmd.ProcessState.Success() {
			return fmt.Errorf("%s met SIGTERM with %v", victim.name, victim.cmd.ProcessState)
		}
		return victim.start()
	}, nil
}

// awaitFiring proves the whole path: a job is accepted, and a new firing is stored in the target.
func (c *cluster) awaitFiring(ctx context.Context) error {
	began := time.Now()
	return c.await(ctx, "firing to resume", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		// A new job each time, since the firing of the last may be waiting out a lost acknowledgement.
		if _, err := c.client.Add(ctx, client.Spec{Target: probeSubject, Immediate: true}); err != nil {
			return err
		}
		return c.firedSince(ctx, probeSubject, began)
	})
}

// firedSince succeeds if the last message on a subject was due no earlier than a time.
func (c *cluster) firedSince(ctx context.Context, subject string, since time.Time) error {
	stream, err := c.js.Stream(ctx, targetStream)
	if err != nil {
		return err
	}
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if err != nil {
		return err
	}
	if firing, _ := client.ParseFiring(subject, msg.Header, msg.Data); firing.Due.Before(since) {
		return fmt.Errorf("the last firing on %s was due at %s", subject, payload.FormatTime(firing.Due))
	}
	return nil
}

// ParseKinds reads a list of kinds, separated by commas.
func ParseKinds(list string) (kinds []Kind, err error) {
	for name := range strings.SplitSeq(list, ",") {
		kind := Kind(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(Kinds(), kind) {
			return nil, fmt.Errorf("%q is not a kind of fault: use any of %v", name, Kinds())
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}
