// Package jobfile moves jobs between a scheduler and files of JSON Lines.
package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

// maxLineBytes has room for the largest message that NATS allows, in base64.
const maxLineBytes = 96 << 20

func withoutByteOrderMark(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// eachJob visits the jobs of a file, with the line on which each starts, numbered as an editor does.
// The text is valid only during the call. JSON Lines are streamed, and any other JSON is read whole.
func eachJob(r io.Reader, visit func(line int, text []byte) error) error {
	scanner := bufio.NewScanner(withoutByteOrderMark(r))
	scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	var whole *document
	number, isFirst := 1, true
	for ; scanner.Scan(); number++ {
		text := bytes.TrimSpace(scanner.Bytes())
		if isFirst && documentStart.Match(text) {
			whole = &document{visit: visit, line: number}
		}
		switch isFirst = isFirst && len(text) == 0; {
		case whole != nil && len(whole.text) > maxLineBytes:
			return errTooLong
		case whole != nil:
			whole.text = append(append(whole.text, text...), '\n')
		case len(text) > 0 && scanner.Err() == nil:
			if err := visit(number, text); err != nil {
				return err
			}
		}
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return onLine(number, errTooLong)
	case err != nil || whole == nil:
		return err
	}
	return whole.read()
}

var errTooLong = errors.New("the JSON is over the limit of 96 MiB: put each job on a line of its own")

func decodeLine(number int, text []byte, job any) error {
	if text[0] != '{' || text[len(text)-1] != '}' {
		return onLine(number, errors.New("not one whole JSON object: put each job on a line of its own, from { to }"))
	}
	if err := payload.Decode(text, job); err != nil {
		return onLine(number, err)
	}
	return nil
}

func onLine(number int, err error) error { return fmt.Errorf("line %d: %w", number, err) }

// locate turns a refusal of one job of a request into a refusal of its line.
func locate(err error, lines []int) error {
	if refused, ok := errors.AsType[*client.JobError](err); ok && refused.Index < len(lines) {
		return onLine(lines[refused.Index], refused.Err)
	}
	return err
}
