package jobfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/natsched/natsched/payload"
)

// Batch holds jobs to be added together.
type Batch struct {
	Jobs  []payload.Spec
	lines []int
}

// ReadBatch reads a job from each line, a JSON array or {"jobs":[…]}. messageBytes is the size
// of the largest NATS message, and binary allows a base64 payload that is not text.
func ReadBatch(r io.Reader, messageBytes int64, binary bool) (Batch, error) {
	var batch Batch
	limit := 4 * messageBytes // white space is not sent
	text, err := io.ReadAll(io.LimitReader(withoutByteOrderMark(r), limit+1))
	if err != nil {
		return batch, err
	}
	if int64(len(text)) > limit {
		return batch, fmt.Errorf("a batch must fit in one NATS message of %s: split it, or use import", humanize.IBytes(uint64(messageBytes)))
	}
	err = eachJob(bytes.NewReader(text), func(number int, line []byte) error {
		var job payload.Spec
		if err := decodeLine(number, line, &job); err != nil {
			return err
		}
		if err := checkText(line, job.Payload); err != nil && !binary {
			return onLine(number, err)
		}
		batch.Jobs, batch.lines = append(batch.Jobs, job), append(batch.lines, number)
		return nil
	})
	if err == nil && len(batch.Jobs) == 0 {
		err = errors.New("the batch holds no job: put one JSON object on each line")
	}
	return batch, err
}

// Locate gives the line of the job that a refusal is about.
func (b Batch) Locate(refusal error) error { return locate(refusal, b.lines) }
