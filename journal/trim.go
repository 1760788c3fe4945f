package journal

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Trim drops the commits before one, and returns the first that is left. The
// writer should call it every few seconds, since it also refreshes [Journal.Room].
func (j *Journal) Trim(ctx context.Context, before uint64) (first uint64, err error) {
	end, err := j.settle(ctx)
	if err == nil && before > j.chain.Load().oldest().firstKept() {
		if err = j.dropBefore(ctx, min(before, end.last+1)); err == nil {
			end, err = j.settle(ctx)
		}
	}
	if err != nil {
		return 0, fmt.Errorf("trim the journal: %w", err)
	}
	j.measureDisk()
	j.deleteStrays(ctx, end.last)
	c := j.chain.Load()
	if i := slices.IndexFunc(c.buckets, func(b *bucket) bool { return b.checkSettings() != nil }); i >= 0 {
		j.warnUnsafe.Do(func() { j.log.Error(fmt.Sprint(c.buckets[i].checkSettings())) })
	}
	return c.oldest().firstKept(), nil
}

// settle also reads the base, whose byte limit holds for the whole journal.
func (j *Journal) settle(ctx context.Context) (ending, error) {
	if j.head() != j.base {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if _, err := j.refresh(ctx, j.base); err != nil {
			return ending{}, err
		}
	}
	return j.info(ctx)
}

// dropBefore goes from the oldest bucket on, so that a crash leaves no gap.
func (j *Journal) dropBefore(ctx context.Context, before uint64) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	buckets := j.chain.Load().buckets
	for i, b := range buckets {
		keep := before
		if i+1 < len(buckets) {
			// Until the next part has a commit, this one's seal is all that ties it to the journal.
			if b != j.base && before > buckets[i+1].first {
				if err := deleteBucket(ctx, j.js, b.name); err != nil {
					return err
				}
				j.forget(b)
				continue
			}
			keep = min(before, b.end())
		}
		if keep > b.firstKept() {
			if err := j.purge(ctx, b, keep); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Journal) purge(ctx context.Context, b *bucket, before uint64) error {
	stream, err := j.refresh(ctx, b)
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSequence(before))
	}
	if err == nil {
		_, err = j.refresh(ctx, b)
	}
	return err
}

// deleteStrays removes each part whose first commit has been written elsewhere, since no seal can name it any more.
func (j *Journal) deleteStrays(ctx context.Context, last uint64) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c := j.chain.Load()
	for _, stray := range c.strays {
		if stray.first > last || slices.ContainsFunc(c.buckets, named(stray.name)) {
			continue
		}
		if err := deleteBucket(ctx, j.js, stray.name); err != nil {
			j.log.Warn("an empty bucket is left over: remove it with nats stream rm", "stream", stray.stream(), "error", err)
		}
		j.changeChain(func(c *chain) { c.strays = slices.DeleteFunc(c.strays, named(stray.name)) })
	}
}

// Destroy deletes the journal and every job in it.
func (j *Journal) Destroy(ctx context.Context) error {
	if err := deleteAll(ctx, j.js, j.cfg.Name); err != nil {
		return err
	}
	return Accept(ctx, j.cfg.Witness)
}

// deleteAll takes the parts of earlier journals of that name too. It goes from
// the newest bucket back, so that what a crash leaves is seen to lack its end.
func deleteAll(ctx context.Context, js jetstream.JetStream, name string) error {
	parts, err := listParts(ctx, js, name, "*")
	if err != nil {
		return err
	}
	for _, part := range slices.Backward(parts) {
		if err := deleteBucket(ctx, js, part.name); err != nil {
			return err
		}
	}
	return deleteBucket(ctx, js, Bucket(name))
}
