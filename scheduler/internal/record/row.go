package record

// Row is all that an index knows of a job, as the index on disk holds it. That is a cache, so this is no part of the journal's format.
type Row struct {
	Key     []byte
	State   State
	Record  Location
	Start   Start
	Profile []byte
}

// Row begins with the key, so that [SplitRow] can take it off.
func (w Writer) Row(key []byte, s *State, at Location, start Start, profile string) Writer {
	return append(w.Bytes(key).State(s).location(at).Byte(start.kind).Int(start.value), profile...)
}

// SplitRow parts an encoded row's key from the rest.
func SplitRow(encoded []byte) (key, rest []byte) {
	r := Reader{data: encoded}
	return r.Bytes(), r.rest()
}

// Decode keeps parts of both of its arguments.
func (row *Row) Decode(key, rest []byte) error {
	r := Reader{data: rest}
	r.State(&row.State)
	row.Key, row.Record, row.Start, row.Profile = key, r.location(), Start{r.Byte(), r.Int()}, r.rest()
	return r.End()
}

// Target is empty if the profile is malformed.
func (row *Row) Target() string {
	target, _, _ := SplitProfile(row.Profile)
	return string(target)
}

// JobID is the row's own id, or that of the job whose firing it is.
func (row *Row) JobID() string {
	if row.State.Is(FlagAlone) {
		return row.State.JobID
	}
	return string(row.Key)
}
