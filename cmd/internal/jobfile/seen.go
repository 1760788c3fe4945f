package jobfile

import (
	"crypto/sha256"
	"fmt"

	"github.com/natsched/natsched/payload"
)

// seenIDs holds the line on which each job was first seen. Hashes keep that to a
// few dozen bytes a job, however long its id.
type seenIDs map[[16]byte]int

// add refuses a job that was seen before.
func (s seenIDs) add(job payload.Ref, line int) error {
	kind, id := "id", job.ID
	if job.Firing != "" { // dead firings share their job's id
		kind, id = "firing", job.Firing
	}
	if id == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(kind + id))
	key := [16]byte(sum[:])
	if first, twice := s[key]; twice {
		return fmt.Errorf("%s %s is on line %d too: keep one of the two", kind, payload.Quote(id), first)
	}
	s[key] = line
	return nil
}
