package payload

import json "github.com/go-json-experiment/json/v1"

// Batch adds all of its jobs, or none. They must fit in one NATS message.
type Batch struct {
	Jobs []Spec `json:"jobs"`
}

// UnmarshalJSON says which job is at fault.
func (b *Batch) UnmarshalJSON(data []byte) error {
	var raw struct {
		Jobs []json.RawMessage `json:"jobs"`
	}
	err := Decode(data, &raw)
	if err == nil {
		b.Jobs, err = decodeJobs[Spec](raw.Jobs)
	}
	return err
}

func decodeJobs[T any, P interface {
	*T
	json.Unmarshaler
}](raw []json.RawMessage) ([]T, error) {
	jobs := make([]T, len(raw))
	for i := range raw {
		if err := P(&jobs[i]).UnmarshalJSON(raw[i]); err != nil {
			return nil, InJob(i, err)
		}
	}
	return jobs, nil
}

// InJob says that a refusal is about the job at an index of a batch or an
// import. Its message then begins like "jobs[3]: ".
func InJob(index int, err error) *Error { return InList(ListJobs, index, err) }

// BatchAdded answers a batch, job by job.
type BatchAdded struct {
	Jobs []Added `json:"jobs"`
}

// ExportQuery asks for a page of every job and dead firing. Each job that
// exists throughout an export is on exactly one page.
type ExportQuery struct {
	Paging
}

// ExportPage answers an export. It may be empty and still have a cursor.
// Its jobs stay encoded, since most go straight to a file.
type ExportPage struct {
	Jobs   []json.RawMessage `json:"jobs"` // each an [Exported]
	Total  int               `json:"total"`
	Cursor string            `json:"cursor,omitempty"` // absent on the last page
}

// Import stores exported jobs with their progress, all of them or none.
// Each replaces a job of its id, unless its IfExists says otherwise.
type Import struct {
	Jobs   []Exported `json:"jobs"`
	DryRun bool       `json:"dry_run,omitempty"` // only check them
}

// UnmarshalJSON says which job is at fault.
func (i *Import) UnmarshalJSON(data []byte) error {
	var raw struct {
		Jobs   []json.RawMessage `json:"jobs"`
		DryRun bool              `json:"dry_run"`
	}
	err := Decode(data, &raw)
	if err == nil {
		i.DryRun = raw.DryRun
		i.Jobs, err = decodeJobs[Exported](raw.Jobs)
	}
	return err
}

// Imported answers an import.
type Imported struct {
	Imported int `json:"imported"`
}
