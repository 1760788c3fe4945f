package sim

import (
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/core"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// intake is the stream of submissions. Any leader is offered all that have not been acknowledged.
type intake struct {
	submissions []submission
	taken       int
}

type submission struct {
	core.Submission
	declared *declaration
	optional bool // It gives way to an existing job, or a removal may have withdrawn it.
}

func (in *intake) last() record.IntakePosition {
	return record.IntakePosition{Stream: "intake", Sequence: uint64(len(in.submissions))}
}

func (in *intake) withdraw(sel payload.Selection) {
	for i := in.taken; i < len(in.submissions); i++ {
		s := &in.submissions[i]
		s.optional = s.optional || sel.ID == "" || sel.ID == s.declared.id
	}
}

func (c *clients) submit(*term) {
	in, o := &c.intake, c.newOrder(c.anyID())
	if o.Period > 0 || o.Cron != "" {
		c.recurring = c.recurring[:len(c.recurring)-1] // An add of the same declaration would hide a lost submission.
	}
	s := submission{core.Submission{Position: in.last(), Header: o.RequestHeader(), Payload: o.Payload, Since: c.wall()}, o.declared, o.IfExists == payload.IfExistsKeep}
	if s.Position.Sequence++; c.oneIn(10) {
		s.Header["Sched-Attempts"] = []string{"many"}
	}
	o.declared.notBefore = 0 // A submission that is rejected is stored as due when it came.
	c.allow(o.declared)
	in.submissions = append(in.submissions, s)
}

func (c *clients) take() {
	in, t := &c.intake, c.anyLeader()
	from := in.taken
	if t == nil || from == len(in.submissions) {
		return
	}
	var offered []core.Submission
	for _, s := range in.submissions[from:min(from+8, len(in.submissions))] {
		offered = append(offered, s.Submission)
	}
	r, err := core.NewTake(t.host.sources.Drafts, offered)
	if err != nil {
		failf("submissions cannot be drafted: %v", err)
	}
	c.send(t, r, func(err error) {
		if err != nil || c.faults.strikes(lostReply, 5) {
			return
		}
		for _, s := range in.submissions[from : from+len(r.Reply)] {
			if !s.optional && !s.declared.stored {
				failf("lost: submission %d, %v, was taken and is not in the journal", s.Position.Sequence, s.declared)
			}
		}
		in.taken = max(in.taken, from+len(r.Reply))
	})
}
