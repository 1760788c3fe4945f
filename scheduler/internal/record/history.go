package record

import (
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

// Finished is a line of history.
type Finished struct {
	Identity
	JobID, Target, Tags string
	Missed, Sent        int64
	Confirmed           bool
	Attempts            int
	Outcome             payload.Outcome
	LastError           string
	Record              Location // A replay finds the payload here.

	Unjudged bool // Format 1 wrote it, and did not say whether it was confirmed.
}

const (
	confirmedBit, unconfirmedBit = 0x80, 0x40
	judgedBits                   = confirmedBit | unconfirmedBit
)

// outcomes are stored by their place in this list.
var outcomes = [...]payload.Outcome{payload.OutcomeDelivered, payload.OutcomeReplayed, payload.OutcomeSkipped, payload.OutcomeDead}

// Finished appends an [OpFinished].
func (w Writer) Finished(f *Finished) Writer {
	w, start := w.Begin(OpFinished)
	outcome := byte(slices.Index(outcomes[:], f.Outcome))
	if f.Confirmed {
		outcome |= confirmedBit
	} else if !f.Unjudged {
		outcome |= unconfirmedBit
	}
	w = w.Byte(outcome).Int(f.Due).Text(f.JobID).Text(f.Target).Text(f.OwnID).fixed(f.Serial).Int(f.Run).Int(f.Missed)
	w = w.Int(f.Sent - f.Due).Int(int64(f.Attempts)).Text(f.LastError)
	if w = w.location(f.Record); f.Tags != "" {
		w = w.Int(f.Generation).Text(f.Tags)
	} else if f.Generation != 0 {
		w = w.Int(f.Generation)
	}
	return w.Finish(start)
}

// Decode reads the content of an [OpFinished].
func (f *Finished) Decode(content []byte) error {
	r := Reader{data: content}
	outcome := r.Byte()
	if int(outcome&^judgedBits) >= len(outcomes) {
		return fmt.Errorf("%w outcome %d", ErrNewer, outcome)
	}
	*f = Finished{Outcome: outcomes[outcome&^judgedBits], Confirmed: outcome&confirmedBit != 0, Unjudged: outcome&judgedBits == 0}
	f.Due, f.JobID, f.Target, f.OwnID, f.Serial, f.Run, f.Missed = r.Int(), r.Text(), r.Text(), r.Text(), r.Fixed(), r.Int(), r.Int()
	f.Sent, f.Attempts, f.LastError, f.Record = f.Due+r.Int(), int(r.Int()), r.Text(), r.location()
	if len(r.data) > 0 {
		f.Generation = r.Int()
	}
	if len(r.data) > 0 {
		f.Tags = r.Text()
	}
	return r.End()
}

// Amendment confirms a line of history, unless it reopens it.
type Amendment struct {
	Line                   Location
	Reopened, WasConfirmed bool
}

// Amend appends an [OpAmend].
func (w Writer) Amend(a Amendment) Writer {
	w, start := w.Begin(OpAmend)
	return w.location(a.Line).flag(a.Reopened).flag(a.WasConfirmed).Finish(start)
}

// Amendment reads the content of an [OpAmend].
func (r *Reader) Amendment() Amendment { return Amendment{r.location(), r.Flag(), r.Flag()} }

// Delivery reads from a line of history only whether its firing was delivered or replayed, and confirmed.
func (r *Reader) Delivery() (delivered, confirmed bool) {
	outcome := r.Byte()
	return outcome&^judgedBits < 2, outcome&confirmedBit != 0
}

// Subjects gives the id of the job that a command concerns and, for a line of history, its tags. The
// id is nil for a command about no one job, and for the removal of a firing that stands alone.
func Subjects(op Op, content []byte) (jobID []byte, tags string) {
	r := Reader{data: content}
	switch {
	case op == OpFinished:
		_, _, jobID = r.Byte(), r.Int(), r.Bytes()
		_, _, _, _, _ = r.Bytes(), r.Bytes(), r.Fixed(), r.Int(), r.Int()
		if _, _, _, _ = r.Int(), r.Int(), r.Bytes(), r.location(); r.More() {
			_, tags = r.Int(), r.Text()
		}
	case op.HoldsJob() || op == OpState || op == OpDrop:
		if jobID = r.Bytes(); len(jobID) == 0 || jobID[0] != firingKeyMark {
			break
		} else if op == OpDrop {
			return nil, ""
		}
		var s State
		r.State(&s)
		jobID = []byte(s.JobID)
	}
	return jobID, tags
}
