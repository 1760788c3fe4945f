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
	optional bool // It gives way to an existing job, or a later change may have withdrawn it.
	invalid  bool
	// overriddenBy is a later declaration of its id, which was acknowledged before this one was stored.
	overriddenBy *declaration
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

// override follows the acknowledgement of a request that stored a declaration. No submission
// of that id which was acknowledged before the request was sent may be stored from now on.
func (in *intake) override(d *declaration, r core.Request) {
	for i := in.taken; i < int(r.Header().After.Sequence); i++ {
		if s := &in.submissions[i]; s.declared.id == d.id && !s.declared.stored && !s.invalid {
			s.overriddenBy = d
		}
	}
}

func (c *clients) submit(*term) {
	in, o := &c.intake, c.newOrder(c.anyID())
	if o.Period > 0 || o.Cron != "" {
		c.recurring = c.recurring[:len(c.recurring)-1] // An add of the same declaration would hide a lost submission.
	}
	s := submission{
		Submission: core.Submission{Position: in.last(), Header: o.RequestHeader(), Payload: o.Payload, Since: c.wall()},
		declared:   o.declared, optional: o.IfExists == payload.IfExistsKeep,
	}
	o.declared.submitted = true
	if s.Position.Sequence++; c.oneIn(10) {
		s.Header["Sched-Attempts"], s.invalid = []string{"many"}, true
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
			if s.overriddenBy != nil && s.declared.stored {
				failf("acknowledged order: submission %d, %v, was stored after %v", s.Position.Sequence, s.declared, s.overriddenBy)
			}
			if !s.optional && !s.declared.stored {
				failf("lost: submission %d, %v, was taken and is not in the journal", s.Position.Sequence, s.declared)
			}
		}
		in.taken = max(in.taken, from+len(r.Reply))
	})
}
