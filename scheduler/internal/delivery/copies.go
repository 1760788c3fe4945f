package delivery

import "time"

// listenerCheck is how often a copy asks whether anyone listens. Most subjects
// have no listener, and a message for each firing would undo what pulling gains.
const listenerCheck = 100 * time.Millisecond

// listening is what the last copy with a reply subject showed of a subject.
type listening struct {
	checkedAt time.Time
	nobody    bool
}

// publishCopy gives a pulled firing to the subject's subscribers, unless there were none just now.
func (p *publisher) publishCopy(f *Firing) {
	message := Publication{Firing: f, Copy: true}
	switch last := p.listeners[f.Target]; {
	case p.Steady.Sub(last.checkedAt) >= listenerCheck:
		if len(p.listeners) >= maxSubjects {
			clear(p.listeners)
		}
		p.listeners[f.Target] = listening{checkedAt: p.Steady}
		message.Token = p.newToken()
		p.expectFlush(attempt{firing: f, token: message.Token, isCopy: true})
	case last.nobody:
		return
	}
	p.send(message)
}

func (p *publisher) noteNoListener(subject string) {
	if last, checked := p.listeners[subject]; checked {
		p.listeners[subject] = listening{last.checkedAt, true}
	}
}

// ExpectListeners is for when one may just have subscribed, so that it misses no copy.
func (m *Machine) ExpectListeners() { clear(m.subjects.listeners) }
