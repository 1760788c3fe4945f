package record

// Calendar appends an [OpCalendar], which sets a calendar to some JSON, or with none removes it.
func (w Writer) Calendar(name string, encoded []byte) Writer {
	w, start := w.Begin(OpCalendar)
	return w.Text(name).Bytes(encoded).Finish(start)
}
