package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// documentStart matches the first line of JSON that is not one job to a line.
var documentStart = regexp.MustCompile(`^(\[|\{\s*"jobs"\s*:|\{\s*$|\{.*[,\[{]$)`)

// document is a JSON array of jobs, an object {"jobs":[…]}, or indented jobs one after another.
type document struct {
	text    []byte
	visit   func(line int, job []byte) error
	line    int // This is the number of the line that holds the byte at counted.
	counted int
}

func (d *document) lineAt(offset int) int {
	d.line, d.counted = d.line+bytes.Count(d.text[d.counted:offset], []byte("\n")), offset
	return d.line
}

func (d *document) read() error {
	for decoder := json.NewDecoder(bytes.NewReader(d.text)); ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return d.explain(err)
		}
		if err := d.readValue(value, int(decoder.InputOffset())-len(value)); err != nil {
			return err
		}
	}
}

func (d *document) explain(err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return onLine(d.lineAt(len(bytes.TrimRight(d.text, " \t\r\n"))), errors.New("the JSON ends too soon: close each { and ["))
	}
	at := max(min(int(syntax.Offset), len(d.text))-1, d.counted)
	if before := bytes.TrimRight(d.text[:at], " \t\r\n"); len(before) > d.counted && bytes.HasSuffix(before, []byte(",")) && bytes.ContainsAny(d.text[at:at+1], "]}") {
		return onLine(d.lineAt(len(before)), errors.New("a comma follows the last item: remove it"))
	}
	return onLine(d.lineAt(at), fmt.Errorf("not valid JSON: %w", err))
}

// readValue is given valid JSON, and where it starts.
func (d *document) readValue(value json.RawMessage, start int) error {
	var wrapper map[string]json.RawMessage
	if json.Unmarshal(value, &wrapper) == nil && wrapper["jobs"] != nil {
		jobs := wrapper["jobs"]
		delete(wrapper, "total") // The export operation replies with this too.
		if len(wrapper) > 1 || jobs[0] != '[' {
			return onLine(d.lineAt(start), errors.New(`an object with "jobs" must hold only that list: remove its other fields`))
		}
		value, start = jobs, start+bytes.Index(value, jobs)
	}
	var jobs []json.RawMessage
	if value[0] != '[' || json.Unmarshal(value, &jobs) != nil {
		return d.visit(d.lineAt(start), value)
	}
	for _, job := range jobs {
		start += bytes.Index(d.text[start:], job)
		if err := d.visit(d.lineAt(start), job); err != nil {
			return err
		}
		start += len(job)
	}
	return nil
}
