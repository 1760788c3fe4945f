package scheduler

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/mailbox"
	"github.com/natsched/natsched/scheduler/sleep"
)

// failedReadRest keeps a read that fails from being tried again at once.
const failedReadRest = 100 * time.Millisecond

// performer carries out a core's effects, off the loop, and reports on them as inputs.
type performer struct {
	ctx       context.Context // This ends with the term.
	scheduler *Scheduler
	term      Term
	reports   *mailbox.Box[core.Input]
	report    func(Report)
	workers   sync.WaitGroup

	toWrite    chan *core.Commit
	toAnnounce *mailbox.Box[*core.Commit]
	failed     chan error // A write has failed, which ends the term.
	writeBegan atomic.Pointer[time.Time]
}

func startPerformer(ctx context.Context, s *Scheduler, term Term, reports *mailbox.Box[core.Input]) *performer {
	p := &performer{
		ctx: ctx, scheduler: s, term: term, reports: reports, report: func(r Report) { reports.Post(core.Heard{Report: r}) },
		toWrite: make(chan *core.Commit, 1), toAnnounce: mailbox.New[*core.Commit](), failed: make(chan error, 1),
	}
	p.workers.Go(p.write)
	p.workers.Go(p.announce)
	return p
}

func (p *performer) wait() { p.workers.Wait() }

func (p *performer) perform(e *core.Effects) {
	s := p.scheduler
	if e.Write != nil {
		p.toWrite <- e.Write
	}
	for _, commit := range e.Announce {
		p.toAnnounce.Post(commit)
	}
	if !e.Send.IsEmpty() {
		p.term.Sender.Send(e.Send, p.report)
	}
	for _, read := range e.Reads {
		p.workers.Go(func() { p.reports.Post(p.read(read)) })
	}
	if trim := e.Trim; trim != nil {
		p.workers.Go(func() {
			first, err := s.cfg.Journal.Trim(p.ctx, trim.Before)
			if err != nil && p.ctx.Err() == nil {
				s.cfg.Logger.Debug("cannot trim the journal just now", "error", err)
			}
			p.reports.Post(core.Trimmed{First: first, Err: err})
		})
	}
	for _, w := range e.Warnings {
		if w.JobID == "" {
			s.cfg.Logger.Warn(w.Message)
		} else {
			s.cfg.Logger.Warn(w.Message, "job", w.JobID)
		}
	}
}

func (p *performer) read(read core.Read) core.Input {
	s := p.scheduler
	last, err := read.Perform(p.ctx, core.Sources{Journal: s.cfg.Journal, Records: &s.records, Store: s.cfg.store, Drafts: &s.drafts, Report: p.reports.Post})
	if !IsUnreadable(err) && p.ctx.Err() == nil {
		if s.reads.note(err); err != nil {
			sleep.For(p.ctx, failedReadRest)
		}
	}
	return last
}

func (p *performer) write() {
	for cfg := &p.scheduler.cfg; ; {
		select {
		case <-p.ctx.Done():
			return
		case commit := <-p.toWrite:
			began := time.Now()
			p.writeBegan.Store(&began)
			if err := cfg.Journal.Append(p.ctx, commit.Seq, commit.Body); err != nil {
				p.failed <- err
				return
			}
			cfg.OnCommit(time.Since(began), len(commit.Body))
			p.writeBegan.Store(nil)
			p.reports.Post(core.Written{})
		}
	}
}

func (p *performer) announce() {
	var commits []*core.Commit
	for open := true; open; {
		select {
		case <-p.ctx.Done():
			open = false
		case <-p.toAnnounce.Ready():
		}
		commits = p.toAnnounce.Take(commits)
		for _, commit := range commits {
			for _, r := range commit.Requests {
				r.Header().Done()
			}
			if len(commit.Events) > 0 {
				p.term.Publish(commit.Events)
				p.scheduler.listeners.tell(commit.Events)
			}
			p.reports.Post(core.Announced{Commit: commit})
		}
	}
}
