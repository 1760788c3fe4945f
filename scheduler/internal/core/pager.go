package core

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"github.com/natsched/natsched/scheduler/internal/index"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/store"
)

// Jobs are brought from disk when less than the first is in memory, up to the second. Both are eighths of the lookahead.
const frontierLeast, frontierMost = 4, 8

// pager brings entries from disk, without the loop ever waiting for it. Whoever
// needs some asks again in each step, until the answer is that they are here.
type pager struct {
	*step
	jobs *index.Index

	wanted   [][]byte
	asked    map[string]bool // These keys are wanted, or being looked up.
	frontier *scan
	keyTurns *scan
}

// has reports whether the index knows a key, and otherwise has it looked up.
func (p *pager) has(key []byte) bool {
	if p.jobs.Knows(key) {
		return true
	}
	if !p.asked[string(key)] {
		p.asked[string(key)], p.wanted = true, append(p.wanted, bytes.Clone(key))
	}
	return false
}

// ready reports whether the entries that a request names are in memory.
func (p *pager) ready(r Request) bool {
	if p.jobs.AllInMemory() {
		return true
	}
	all := true
	for key := range namedKeys(r, p.jobs) {
		all = p.has(key) && all
	}
	return all
}

// flush starts the look-ups that this step has asked for.
func (p *pager) flush() {
	for keys := range slices.Chunk(p.wanted, p.Limits.KeysPerLookup) {
		p.out.Reads = append(p.out.Reads, &lookup{keys: keys, version: p.jobs.Version})
	}
	p.wanted = nil
}

func (p *pager) lookedUp(in *lookup) {
	for _, key := range in.keys {
		delete(p.asked, string(key))
	}
	if in.err != nil {
		p.fail(in.err)
	} else if !p.jobs.IsStale(in.version) {
		p.load(in.rows)
		p.jobs.LookedUp(in.keys)
	}
}

func (p *pager) load(rows []record.Row) {
	if err := store.Damage(p.jobs.Load(rows)); err != nil {
		p.fail(err)
	}
}

// page gives what the disk has for a scan. If that is not at hand, it starts the
// reading and keeps it in held, and the caller asks again once that is done.
func (p *pager) page(held **scan, wanted scan) (_ store.Page, ok bool) {
	switch s := *held; {
	case p.jobs.AllInMemory():
		*held = nil
		return store.Page{Before: index.LastSlot}, true
	case s != nil && !s.done:
		return store.Page{}, false
	case s != nil && !p.jobs.IsStale(s.version) && !wanted.From.Before(s.From):
		*held = nil
		return s.page, true
	}
	started := wanted
	started.version = p.jobs.Version
	*held, p.out.Reads = &started, append(p.out.Reads, &started)
	return store.Page{}, false
}

// onlyOnDisk yields a page's rows before a slot, but for those on which memory has the later word.
func (p *pager) onlyOnDisk(page store.Page, before index.Slot) iter.Seq[*record.Row] {
	return func(yield func(*record.Row) bool) {
		for i := range page.Rows {
			row := &page.Rows[i]
			if (index.Slot{Time: row.State.Next(), Serial: row.State.Serial}).Before(before) && !p.jobs.Shadows(row.Key) && !yield(row) {
				return
			}
		}
	}
}

// knowsNextDue reports whether no job on disk is due before the first in memory.
func (p *pager) knowsNextDue() bool {
	return p.jobs.Paused == p.jobs.Count[index.Jobs] || p.jobs.NextActive().Time <= p.jobs.Frontier.Time
}

// advanceFrontier keeps in memory the jobs that are due soon, and at least the first.
func (p *pager) advanceFrontier(firing bool) {
	if firing && p.jobs.Side(index.KeyTurns).Frontier.Time <= p.ahead(frontierLeast) {
		p.loadSide(index.KeyTurns, &p.keyTurns, p.ahead(frontierMost))
	}
	for x := p.jobs; x.Frontier != index.LastSlot; {
		next := scan{Range: store.Range{Kind: index.Jobs, From: x.Frontier, Before: index.LastSlot, Limit: min(16, p.Limits.Slice), Wanted: fires}}
		if firing && x.Frontier.Time <= p.ahead(frontierLeast) {
			next.Before, next.Limit = index.Slot{Time: p.ahead(frontierMost) + 1}, p.Limits.Slice
		} else if p.frontier == nil && p.knowsNextDue() {
			return
		}
		page, ok := p.page(&p.frontier, next)
		if !ok {
			return
		}
		p.load(page.Rows)
		x.Frontier = page.Before
	}
}

// loadSide brings in a slice of a side order, up to a time.
func (p *pager) loadSide(kind index.Kind, held **scan, through int64) {
	side := p.jobs.Side(kind)
	next := store.Range{Kind: kind, From: side.Frontier, Before: index.Slot{Time: through + 1}, Limit: p.Limits.Slice}
	if page, ok := p.page(held, scan{Range: next}); ok {
		p.load(page.Rows)
		side.Frontier, p.busy = page.Before, true
	}
}

// nextWake is when a frontier has to be moved on, unless that is under way.
func (p *pager) nextWake() int64 {
	wakeFor := func(frontier index.Slot, reading *scan) int64 {
		if reading != nil || frontier == index.LastSlot {
			return record.Never
		}
		return max(frontier.Time, 0) - (p.ahead(frontierLeast) - p.now)
	}
	return min(wakeFor(p.jobs.Frontier, p.frontier), wakeFor(p.jobs.Side(index.KeyTurns).Frontier, p.keyTurns))
}

func fires(row *record.Row) bool { return row.State.Fires() }

// lookup reads the rows of some keys. It is its own report, as the other readings of the disk are.
type lookup struct {
	keys    [][]byte
	version uint64
	rows    []record.Row
	err     error
}

func (l *lookup) Perform(_ context.Context, from Sources) (Input, error) {
	l.rows, l.err = from.Store.Lookup(l.keys)
	return l, nil
}

// scan reads a range of rows if it has a limit, and the edges of some times.
type scan struct {
	store.Range
	edges      []int64
	everything bool
	version    uint64

	page store.Page
	err  error
	done bool
}

func (s *scan) Perform(_ context.Context, from Sources) (Input, error) {
	if s.everything {
		s.page.Rows, s.err = from.Store.ReadAll()
	} else if s.Limit > 0 {
		s.page, s.err = from.Store.ReadRange(s.Range)
	}
	if s.err == nil {
		s.page.Edges, s.err = from.Store.ReadEdges(s.Kind, s.edges)
	}
	return s, nil
}

func (*lookup) input() {}
func (*scan) input()   {}
