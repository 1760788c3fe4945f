package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"

	json "github.com/go-json-experiment/json/v1"

	"github.com/natsched/natsched/payload"
)

// importChunkBytes keeps a large import from holding up the tenant's other requests.
const importChunkBytes = 256 << 10

// Import stores exported jobs with their progress, and says how many it stored.
// Each replaces a job of its id, unless its IfExists says otherwise.
//
// A bad job is refused before any is stored. The jobs go in order, in as many
// messages as they need: if one fails, as when the store fills up, those before it stay.
func (c *Client) Import(ctx context.Context, jobs []payload.Exported) (int, error) {
	if err := checkExported(jobs); err != nil {
		return 0, err
	}
	return c.importChunks(ctx, jobs, false)
}

// CheckImport is a dry run of [Client.Import]. A refusal of one job is a [*JobError].
func (c *Client) CheckImport(ctx context.Context, jobs []payload.Exported) error {
	if err := checkExported(jobs); err != nil {
		return err
	}
	_, err := c.importChunks(ctx, jobs, true)
	return err
}

func checkExported(jobs []payload.Exported) error {
	for i, job := range jobs {
		if err := job.Validate(); err != nil {
			return &JobError{i, err}
		}
	}
	return nil
}

func (c *Client) importChunks(ctx context.Context, jobs []payload.Exported, dryRun bool) (imported int, err error) {
	for first := 0; first < len(jobs); {
		r, count, err := c.nextChunk(jobs[first:], dryRun)
		if err != nil {
			return imported, &JobError{first + count, err}
		}
		if dryRun {
			r.effect = reads
		} else if first == 0 && count < len(jobs) {
			// One message is stored whole or not at all. Several need a dry run for that.
			if _, err := c.importChunks(ctx, jobs, true); err != nil {
				return 0, err
			}
		}
		reply, err := call[payload.Imported](ctx, c, r)
		if err != nil {
			err = placeJob(err, first)
			if _, placed := errors.AsType[*JobError](err); !placed && count == 1 && errors.Is(err, ErrTooLarge) {
				err = &JobError{first, err}
			}
			return imported, err
		}
		imported += reply.Imported
		first += count
	}
	return imported, nil
}

// nextChunk makes a request of the first count jobs. On an error, count is the index of the job at fault.
func (c *Client) nextChunk(jobs []payload.Exported, dryRun bool) (r request, count int, err error) {
	const closing = "]}"
	room := min(int(c.nc.MaxPayload()), importChunkBytes) - len(closing)
	body := fmt.Appendf(make([]byte, 0, min(room, len(jobs)<<10)), `{"dry_run":%t,"jobs":[`, dryRun)
	for ; count < len(jobs) && len(jobs[count].Payload) <= room; count++ {
		job, err := jobs[count].MarshalJSON()
		if err != nil {
			return r, count, err
		}
		if len(body)+len(job) > room {
			break
		}
		body = append(append(body, job...), ',')
	}
	if count > 0 {
		return c.newRequest(payload.OpImport, nil, append(bytes.TrimSuffix(body, []byte(",")), closing...)), count, nil
	}

	// A large job goes alone, with its payload after the JSON and not in base64.
	job := jobs[0]
	job.Payload = nil
	if body, err = json.Marshal(payload.Import{Jobs: []payload.Exported{job}, DryRun: dryRun}); err != nil {
		return r, 0, err
	}
	header := Header{payload.HeaderPayloadBytes: {strconv.Itoa(len(jobs[0].Payload))}}
	return c.newRequest(payload.OpImport, header, append(body, jobs[0].Payload...)), 1, nil
}
