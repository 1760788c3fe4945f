package scheduler

import "github.com/natsched/natsched/payload"

type profileID uint32

// profile is a target with rules. Most jobs share theirs with many others.
type profile struct {
	encoded string
	target  string
	shown   string // the target without credentials
	rules   *rules
	users   int
}

// profiles keeps each profile once, for as long as a job uses it.
type profiles struct {
	all   []*profile
	free  []profileID
	ids   map[string]profileID
	rules map[string]*rules // recently decoded, for jobs that differ only in their targets
}

func (p *profiles) acquire(encoded []byte) (profileID, error) {
	if id, ok := p.ids[string(encoded)]; ok {
		p.all[id].users++
		return id, nil
	}
	r := reader{data: encoded}
	targetLen := len(r.bytes())
	if r.failed {
		return 0, errMalformed
	}
	rules, err := p.decodeRules(r.data)
	if err != nil {
		return 0, err
	}
	made := &profile{encoded: string(encoded), rules: rules, users: 1}
	targetEnd := len(encoded) - len(r.data)
	made.target = made.encoded[targetEnd-targetLen : targetEnd]
	made.shown = payload.RedactTarget(made.target)
	id := profileID(len(p.all))
	if last := len(p.free) - 1; last >= 0 {
		id, p.free = p.free[last], p.free[:last]
		p.all[id] = made
	} else {
		p.all = append(p.all, made)
	}
	p.ids[made.encoded] = id
	return id, nil
}

func (p *profiles) decodeRules(encoded []byte) (*rules, error) {
	const mostKept = 4096
	if known := p.rules[string(encoded)]; known != nil {
		return known, nil
	}
	decoded, err := decodeRules(encoded)
	if err != nil {
		return nil, err
	}
	if len(p.rules) >= mostKept {
		clear(p.rules)
	}
	p.rules[string(encoded)] = decoded
	return decoded, nil
}

func (p *profiles) release(id profileID) {
	gone := p.all[id]
	if gone.users--; gone.users == 0 {
		delete(p.ids, gone.encoded)
		p.all[id], p.free = nil, append(p.free, id)
	}
}
