package delivery

import (
	"encoding/base64"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// Ticket is what a worker holds for a firing. To the worker it is opaque text. It
// says enough for any leader to know the firing, even after its job has been removed.
type Ticket struct {
	record.Identity
	JobID   string
	Target  string
	Labels  record.Labels
	Attempt int
	Next    int64
	Sent    int64
	Groups  int // So many groups were given the firing.

	// Together these keep it apart from every other, so that an old result never ends a later attempt.
	term  uint32
	token uint64
}

func (f *Firing) ticket(term uint32, token uint64) Ticket {
	return Ticket{
		Identity: f.Identity, JobID: f.JobID, Target: f.Target, Labels: f.Profile.Labels, Attempt: f.Attempt, Next: f.Next, Sent: f.Sent, Groups: f.groups,
		term: term, token: token,
	}
}

func (t *Ticket) encode() string {
	var raw, text [256]byte
	w := record.Writer(raw[:0]).Uint(t.token).Uint(uint64(t.term))
	w = w.Text(t.OwnID).Uint(t.Serial).Int(t.Generation).Int(t.Run).Int(t.Due)
	w = w.Int(int64(t.Attempt)).Int(t.Next - t.Due).Int(t.Sent - t.Due).Int(int64(t.Groups))
	w = w.Text(t.JobID).Text(t.Target).Text(t.Labels.Key).Text(t.Labels.Tags)
	return string(base64.RawURLEncoding.AppendEncode(text[:0], w))
}

// decodeTicket ignores what follows the fields that it knows, since workers carry tickets from one release to another.
func decodeTicket(text string) (t Ticket, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	r := record.NewReader(raw)
	t.token, t.term = r.Uint(), uint32(r.Uint())
	t.Identity = record.Identity{OwnID: r.Text(), Serial: r.Uint(), Generation: r.Int(), Run: r.Int(), Due: r.Int()}
	t.Attempt, t.Next, t.Sent, t.Groups = int(r.Int()), t.Due+r.Int(), t.Due+r.Int(), int(r.Int())
	t.JobID, t.Target = r.Text(), r.Text()
	t.Labels = record.Labels{Key: r.Text(), Tags: r.Text()}
	whole := err == nil && !r.Failed()
	if !whole || t.Attempt < 1 || t.Groups < 1 || payload.CheckID(t.JobID) != nil || payload.CheckPattern(t.Target) != nil {
		return t, payload.Invalid("ticket", "%s is not one that a scheduler gave: send each back as it came", payload.Quote(text))
	}
	return t, nil
}
