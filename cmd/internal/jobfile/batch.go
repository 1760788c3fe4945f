package jobfile

import (
	"bytes"
	"encoding/json"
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

// ReadBatch reads a job from each line, or the batch operation's own
// {"jobs":[…]}. messageBytes is the size of the largest NATS message.
func ReadBatch(r io.Reader, messageBytes int64) (Batch, error) {
	var batch Batch
	limit := 4 * messageBytes // white space is not sent
	text, err := io.ReadAll(io.LimitReader(withoutByteOrderMark(r), limit+1))
	if err != nil {
		return batch, err
	}
	if int64(len(text)) > limit {
		return batch, fmt.Errorf("a batch must fit in one NATS message of %s: split it, or use import", humanize.IBytes(uint64(messageBytes)))
	}
	var whole struct{ Jobs json.RawMessage }
	if json.Unmarshal(text, &whole) == nil && whole.Jobs != nil {
		var request payload.Batch
		err = payload.Decode(text, &request)
		batch.Jobs = request.Jobs
	} else {
		err = eachLine(bytes.NewReader(text), func(number int, line []byte) error {
			var job payload.Spec
			err := decodeLine(number, line, &job)
			batch.Jobs, batch.lines = append(batch.Jobs, job), append(batch.lines, number)
			return err
		})
	}
	if err == nil && len(batch.Jobs) == 0 {
		err = errors.New("the batch holds no job: put one JSON object on each line")
	}
	return batch, err
}

// Locate gives the line of the job that a refusal is about.
func (b Batch) Locate(refusal error) error { return locate(refusal, b.lines) }
