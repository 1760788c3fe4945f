package index

import (
	"strings"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
	"github.com/natsched/natsched/scheduler/internal/timing"
)

type profileID uint32

// Profile is a target with rules. Most jobs share theirs with many others.
type Profile struct {
	Encoded string
	Target  string
	Shown   string // This is the target with its credentials hidden.
	Rules   *timing.Rules
	record.Labels
	users int
}

// Spec is the profile as a part of a declaration.
func (p *Profile) Spec() payload.Spec {
	spec := p.Rules.Spec
	if spec.Target, spec.Key = p.Shown, p.Key; p.Tags != "" {
		spec.Tags = strings.Split(p.Tags, ",")
	}
	return spec
}

// profiles keeps each profile once, for as long as a job uses it.
type profiles struct {
	all       []*Profile
	free      []profileID
	ids       map[string]profileID
	rules     map[string]*timing.Rules // These are kept for jobs that differ only in their targets.
	calendars timing.Calendars
}

func (p *profiles) acquire(encoded []byte) (profileID, error) {
	if id, ok := p.ids[string(encoded)]; ok {
		p.all[id].users++
		return id, nil
	}
	target, options, err := record.SplitProfile(encoded)
	if err != nil {
		return 0, err
	}
	labels, shared := record.SplitLabels(options)
	rules, err := p.decodeRules(shared)
	if err != nil {
		return 0, err
	}
	made := &Profile{Encoded: string(encoded), Rules: rules, Labels: labels, users: 1}
	targetEnd := len(encoded) - len(options)
	made.Target = made.Encoded[targetEnd-len(target) : targetEnd]
	made.Shown = payload.RedactTarget(made.Target)
	id := profileID(len(p.all))
	if last := len(p.free) - 1; last >= 0 {
		id, p.free = p.free[last], p.free[:last]
		p.all[id] = made
	} else {
		p.all = append(p.all, made)
	}
	p.ids[made.Encoded] = id
	return id, nil
}

// DecodeRules reads the options that jobs share, as for a row that is not in memory.
func (x *Index) DecodeRules(shared []byte) (*timing.Rules, error) {
	return x.profiles.decodeRules(shared)
}

func (p *profiles) decodeRules(encoded []byte) (*timing.Rules, error) {
	const mostKept = 4096
	if known := p.rules[string(encoded)]; known != nil {
		return known, nil
	}
	decoded, err := timing.DecodeRules(encoded)
	if err != nil {
		return nil, err
	}
	decoded = decoded.With(p.calendars)
	if len(p.rules) >= mostKept {
		clear(p.rules)
	}
	p.rules[string(encoded)] = decoded
	return decoded, nil
}

func (p *profiles) release(id profileID) {
	gone := p.all[id]
	if gone.users--; gone.users == 0 {
		delete(p.ids, gone.Encoded)
		p.all[id], p.free = nil, append(p.free, id)
	}
}
