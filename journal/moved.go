package journal

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/natsched/natsched/journal/jsapi"
)

// movedPrefix begins the body of the seal that ends a journal for good. A [Destination] follows, as JSON.
const movedPrefix = "moved "

// Destination is where a journal has been moved to.
type Destination struct {
	Server      string `json:"server"`      // This is for people to read, and has no credentials.
	Fingerprint string `json:"fingerprint"` // of the journal there
}

// MovedError reports a journal that takes no more commits, because it goes on in another JetStream.
type MovedError struct {
	Bucket string
	Last   uint64 // This is its last commit here.
	To     Destination
}

func (e *MovedError) Error() string {
	return fmt.Sprintf("journal %s has moved to %s: serve the tenant there or, if natsched move was cut short, run it again", e.Bucket, e.To.Server)
}

// Unreadable says that no later commit will be read here.
func (*MovedError) Unreadable() uint64 { return math.MaxUint64 }

// Is makes the error an [ErrFenced], since a writer is shut out as by any successor.
func (*MovedError) Is(target error) bool { return target == ErrFenced }

// Fingerprint tells a journal from any other of its name, without giving its [Journal.Secret] away.
func (j *Journal) Fingerprint() string {
	sum := sha256.Sum256([]byte(j.Secret()))
	return fmt.Sprintf("%x", sum[:8])
}

// MarkMoved ends the journal, provided that its last commit is the one given. From then on,
// whatever looks for its end gets a [*MovedError]. It may be tried again until the outcome is known.
func (j *Journal) MarkMoved(ctx context.Context, last uint64, to Destination) error {
	end, err := j.settledInfo(ctx)
	if moved, ok := errors.AsType[*MovedError](err); ok && moved.To == to {
		return nil
	}
	if err != nil {
		return err
	}
	if end.last != last || end.missing != nil {
		return ErrFenced
	}
	destination, _ := json.Marshal(to) // Strings always encode.
	seal := appendSeal(nil, last+1, j.writer, movedPrefix+string(destination))
	err = j.publish(ctx, end.head, last+1, seal)
	if jsapi.IsFull(err) {
		j.spendReserve(ctx)
		err = j.publish(ctx, end.head, last+1, seal)
	}
	if err != nil {
		return fmt.Errorf("mark %s as moved: %w", j.base.name, err)
	}
	return nil
}

// checkMoved returns a [*MovedError] if the body of the seal at seq says so.
func (j *Journal) checkMoved(seq uint64, seal string) error {
	destination, isMoved := strings.CutPrefix(seal, movedPrefix)
	if !isMoved {
		return nil
	}
	moved := &MovedError{Bucket: j.base.name, Last: seq - 1}
	_ = json.Unmarshal([]byte(destination), &moved.To) // The seal has passed its checksum.
	return moved
}

// Remains is what a journal that has moved still holds.
type Remains struct{ *Journal }

// Bounds gives the first and last commits before the move.
func (r Remains) Bounds(ctx context.Context) (first, last uint64, err error) {
	first, last, err = r.Journal.Bounds(ctx)
	if moved, ok := errors.AsType[*MovedError](err); ok {
		return r.chain.Load().oldest().firstKept(), moved.Last, nil
	}
	return first, last, err
}
