package gateway

import (
	"errors"
	"slices"
	"strings"

	"github.com/natsched/natsched/broker/internal/webhook"
	"github.com/natsched/natsched/payload"
)

// Policy says where a tenant's jobs may go. The scheduler publishes with its
// own rights, so NATS permissions cannot.
type Policy struct {
	Tenant    string
	Targets   []string // These subject patterns are allowed.
	Excluded  []string // These are other tenants', although Targets match them.
	Callbacks *webhook.Sender
	Streams   *Streams
}

// Admit refuses a job that the tenant may not have, and says whether a stream captures its target.
func (p *Policy) Admit(spec *payload.Spec) (toStream bool, err error) {
	if payload.IsURL(spec.Target) {
		return false, p.admitCallback(spec)
	}
	if err := p.checkSubject(spec.Target); err != nil {
		return false, err
	}
	p.Streams.doubleCheck(spec.Target)
	if spec.Ack == 0 {
		// A stale miss is safe, because delivery looks again.
		streams, _ := p.Streams.latest()
		return streams.find(spec.Target) != "", nil
	}
	switch stream, known := p.Streams.lookUp(spec.Target); {
	case stream != "":
		return false, payload.Invalid(payload.FieldAck, "(Sched-Ack) does not apply to %s, which stream %s captures and confirms itself: leave it out",
			payload.Quote(spec.Target), stream)
	case !known:
		return false, payload.Errorf(payload.CodeUnavailable, "JetStream cannot say just now whether a stream captures the target: try again")
	}
	return false, nil
}

func (p *Policy) admitCallback(spec *payload.Spec) error {
	switch err := p.Callbacks.Check(spec.Target); {
	case errors.Is(err, webhook.ErrNotAllowed):
		return payload.Errorf(payload.CodeForbidden, "target: %v", err)
	case err != nil:
		return payload.Invalid(payload.FieldTarget, "cannot be called: %v", err)
	}
	if err := webhook.CheckHeader(spec.Headers); err != nil {
		return payload.Invalid(payload.FieldHeaders, "cannot go with a callback: %v", err)
	}
	return nil
}

func (p *Policy) allows(subject string) bool {
	matches := func(pattern string) bool { return payload.Covers(pattern, subject) }
	return slices.ContainsFunc(p.Targets, matches) && !slices.ContainsFunc(p.Excluded, matches)
}

func (p *Policy) checkSubject(subject string) error {
	if p.allows(subject) {
		return nil
	}
	if slices.ContainsFunc(p.Excluded, func(pattern string) bool { return payload.Covers(pattern, subject) }) {
		return payload.Errorf(payload.CodeForbidden, "target %s is another tenant's: use another, or list the targets of tenant %s in the config file", payload.Quote(subject), p.Tenant)
	}
	return payload.Errorf(payload.CodeForbidden, "target %s is outside the subjects of tenant %s: use one that matches %q, or widen its targets in the config file",
		payload.Quote(subject), p.Tenant, p.Targets)
}

// mayReplyTo keeps a reply subject, which NATS lets anyone choose, from making
// the scheduler publish where the tenant may not. Inboxes begin with an underscore.
func (p *Policy) mayReplyTo(subject string) bool {
	return subject[0] == '_' || subject[0] != '$' && !strings.HasPrefix(subject, "sched.") && p.allows(subject)
}
