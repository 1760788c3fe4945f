package record

import (
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

// Finished is a line of history.
type Finished struct {
	Identity
	JobID, Target string
	Missed, Sent  int64
	Confirmed     bool
	Attempts      int
	Outcome       payload.Outcome
	LastError     string
	Record        Location // A replay finds the payload here.
}

const confirmedBit = 0x80

// outcomes are stored by their place in this list.
var outcomes = [...]payload.Outcome{payload.OutcomeDelivered, payload.OutcomeReplayed, payload.OutcomeSkipped, payload.OutcomeDead}

// Finished appends an [OpFinished].
func (w Writer) Finished(f *Finished) Writer {
	w, start := w.Begin(OpFinished)
	outcome := byte(slices.Index(outcomes[:], f.Outcome))
	if f.Confirmed {
		outcome |= confirmedBit
	}
	w = w.Byte(outcome).Int(f.Due).Text(f.JobID).Text(f.Target).Text(f.OwnID).fixed(f.Serial).Int(f.Run).Int(f.Missed)
	w = w.Int(f.Sent - f.Due).Int(int64(f.Attempts)).Text(f.LastError)
	if w = w.location(f.Record); f.Generation != 0 {
		w = w.Int(f.Generation)
	}
	return w.Finish(start)
}

// Decode reads the content of an [OpFinished].
func (f *Finished) Decode(content []byte) error {
	r := Reader{data: content}
	outcome := r.Byte()
	if int(outcome&^confirmedBit) >= len(outcomes) {
		return fmt.Errorf("%w outcome %d", ErrNewer, outcome)
	}
	*f = Finished{Outcome: outcomes[outcome&^confirmedBit], Confirmed: outcome&confirmedBit != 0}
	f.Due, f.JobID, f.Target, f.OwnID, f.Serial, f.Run, f.Missed = r.Int(), r.Text(), r.Text(), r.Text(), r.Fixed(), r.Int(), r.Int()
	f.Sent, f.Attempts, f.LastError, f.Record = f.Due+r.Int(), int(r.Int()), r.Text(), r.location()
	if len(r.data) > 0 {
		f.Generation = r.Int()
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

// Delivery reads only the start of a line of history: whether its firing was delivered or replayed, and confirmed, and its job's id.
func (r *Reader) Delivery() (delivered, confirmed bool, jobID []byte) {
	outcome, _ := r.Byte(), r.Int()
	return outcome&^confirmedBit < 2, outcome&confirmedBit != 0, r.Bytes()
}
