package bench

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/natsched/natsched/payload"
)

// longestTrial bounds the time that one operation is tried for.
const longestTrial = 3 * time.Second

// breadth times every operation on one tenant, beside the rate at which its jobs were added.
type breadth struct {
	*contender
	pending  int
	addRate  float64
	unused   []int // These jobs are pending and untouched, in random order.
	canary   *canary
	headline string
}

func measureBreadth(r *run) error {
	for _, pending := range []int{100_000, 1_000_000} {
		err := r.with(func(c *contender) error {
			b := &breadth{contender: c, pending: c.count(pending), headline: humanize.Comma(int64(pending)) + " pending"}
			return b.measure()
		}, natsched)
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *breadth) measure() (err error) {
	if b.addRate, err = b.add(load{jobs: b.pending, target: "later", id: idOf, due: overAMonth()}); err != nil {
		return err
	}
	b.unused = rand.New(rand.NewPCG(3, 3)).Perm(b.pending)
	if _, err := listening(b.contender, b.prefix+".later", func([]byte) {}); err != nil {
		return err
	}
	if b.canary, err = b.startCanary(); err != nil {
		return err
	}
	defer b.canary.nc.Close()
	for _, part := range []func() error{b.measureBulk, b.measureCommands, b.measureNATS, b.measureGo, b.measureREST} {
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// timed records a rate, and the worst delay of an unrelated job meanwhile.
func (b *breadth) timed(title string, target float64, work func() (jobs int, err error)) error {
	stop, began := b.canary.watch(), time.Now()
	jobs, err := work()
	rate := float64(jobs) / time.Since(began).Seconds()
	worst, canaryErr := stop()
	if err != nil || canaryErr != nil {
		return fmt.Errorf("%s: %w", title, errors.Join(err, canaryErr))
	}
	row := &measure{b.headline + ": " + title, perSecond, "adds", target}
	b.report.add(row, false, b.addRate)
	b.record(row, true, rate)
	b.report.addDelay(row, worst)
	return nil
}

// onSome times an operation on jobs picked at random. One that ends its jobs takes them out of the draw.
func (b *breadth) onSome(via string, op payload.Op, work func(ids []string) (done int, err error)) error {
	picked := b.unused[:max(b.pending/10, 1)]
	if op == payload.OpRun || op == payload.OpRemove {
		b.unused = b.unused[len(picked):]
	}
	ids := make([]string, len(picked))
	for i, job := range picked {
		if ids[i] = idOf(job); op == payload.OpAdd || op == payload.OpSubmit {
			ids[i] = via + string(op) + ids[i]
		}
	}
	target := 0.0
	if via == "NATS" && op != payload.OpSubmit && op != payload.OpWhy {
		target = 0.2
	}
	return b.timed(fmt.Sprintf("%s, %s", op, via), target, func() (int, error) { return work(ids) })
}

// singleOps name one job each.
var singleOps = []payload.Op{payload.OpAdd, payload.OpGet, payload.OpUpdate, payload.OpPause, payload.OpResume, payload.OpWhy, payload.OpRun, payload.OpRemove}

func (b *breadth) measureBulk() error {
	all := payload.Selection{All: true, Target: b.prefix + ".later"}
	changing := func(ask func() (payload.Changed, error)) func() (int, error) {
		return func() (int, error) {
			reply, err := ask()
			if err == nil && reply.Changed != b.pending {
				err = fmt.Errorf("%d jobs changed, and %d should have", reply.Changed, b.pending)
			}
			return reply.Changed, err
		}
	}
	for _, bulk := range []struct {
		title string
		work  func() (int, error)
	}{
		{"list with a filter", func() (int, error) {
			return b.pending, answered(ask[payload.JobPage](b.contender, payload.OpList, payload.ListQuery{Search: "no such id"}))
		}},
		{"pause of all", changing(func() (payload.Changed, error) { return ask[payload.Changed](b.contender, payload.OpPause, all) })},
		{"resume of all", changing(func() (payload.Changed, error) { return ask[payload.Changed](b.contender, payload.OpResume, all) })},
		{"shift of all, with at_most", changing(func() (payload.Changed, error) {
			guarded := all
			guarded.AtMost = &b.pending
			return ask[payload.Changed](b.contender, payload.OpShift, payload.Shift{Selection: guarded, By: payload.Offset(time.Hour)})
		})},
	} {
		if err := b.timed(bulk.title, 0, bulk.work); err != nil {
			return err
		}
	}
	return nil
}
