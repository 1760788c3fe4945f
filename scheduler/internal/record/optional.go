package record

// A state ends with a bit for each of these parts that is not zero, and then those parts in this order.
// A new part takes the next bit.
const (
	partWait = 1 << iota
	partShiftedTo
	partShiftOwed
	partPausedUntil
	partByHand  // The bit says it all.
	partSnoozed // So does this.

	knownParts = 1<<iota - 1
)

func (s *State) presentParts() (present uint64) {
	mark := func(part uint64, isPresent bool) {
		if isPresent {
			present |= part
		}
	}
	mark(partWait, s.Wait != 0)
	mark(partShiftedTo, s.ShiftedTo != 0)
	mark(partShiftOwed, s.ShiftOwed != 0)
	mark(partPausedUntil, s.PausedUntil != 0)
	mark(partByHand, s.ByHand)
	mark(partSnoozed, s.Snoozed)
	return present
}

func (w Writer) optionalParts(s *State, present uint64) Writer {
	w = w.Uint(present)
	for _, value := range [...]int64{s.Wait, s.ShiftedTo, s.ShiftOwed, s.PausedUntil} {
		if value != 0 {
			w = w.Int(value)
		}
	}
	return w
}

func (r *Reader) optionalParts(s *State) {
	present := r.Uint()
	if present&^knownParts != 0 {
		r.fail()
	}
	number := func(part uint64) int64 {
		if present&part == 0 {
			return 0
		}
		return r.Int()
	}
	s.Wait = number(partWait)
	s.ShiftedTo = number(partShiftedTo)
	s.ShiftOwed = number(partShiftOwed)
	s.PausedUntil = number(partPausedUntil)
	s.ByHand = present&partByHand != 0
	s.Snoozed = present&partSnoozed != 0
}
