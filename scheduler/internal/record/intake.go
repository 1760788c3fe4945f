package record

// IntakePosition is a place in a durable intake.
type IntakePosition struct {
	Stream   string `json:"stream"` // This tells a stream from a later one of the same name.
	Sequence uint64 `json:"sequence"`
	// Stored is in nanoseconds by the server's clock, or zero if it is not known. A
	// stream that is restored from a backup gives sequences out again, at later times.
	Stored int64 `json:"stored,omitempty"`
}

// Covers reports whether a submission is at this position or before it.
func (p IntakePosition) Covers(sub IntakePosition) bool {
	return p.Stream == sub.Stream && sub.Sequence <= p.Sequence && (p.Stored == 0 || sub.Stored <= p.Stored)
}

// Withdrawal is a removal that came while submissions were waiting. Those that it
// selects are dropped when their turn comes.
type Withdrawal struct {
	Through IntakePosition
	ID      string // This is empty for a removal by time.
	Span    Span
}

// Intake appends an [OpIntake].
func (w Writer) Intake(p IntakePosition) Writer {
	w, start := w.Begin(OpIntake)
	return w.position(p).Finish(start)
}

func (w Writer) position(p IntakePosition) Writer {
	if w = w.Text(p.Stream).Uint(p.Sequence); p.Stored != 0 {
		w = w.Int(p.Stored)
	}
	return w
}

// Intake reads a position, which must end its command.
func (r *Reader) Intake() IntakePosition {
	p := IntakePosition{Stream: r.Text(), Sequence: r.Uint()}
	if len(r.data) > 0 {
		p.Stored = r.Int()
	}
	return p
}

// Withdrawal appends an [OpWithdraw].
func (w Writer) Withdrawal(wd Withdrawal) Writer {
	w, start := w.Begin(OpWithdraw)
	return w.Text(wd.ID).span(wd.Span).Text(wd.Span.Tag).position(wd.Through).Finish(start)
}

// Withdrawal reads the content of an [OpWithdraw].
func (r *Reader) Withdrawal() Withdrawal {
	wd := Withdrawal{ID: r.Text(), Span: r.Span()}
	wd.Span.Tag, wd.Through = r.Text(), r.Intake()
	return wd
}
