package journal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// chain is what is known of a journal's buckets. It is replaced, and never changed.
type chain struct {
	// buckets begins with the base and ends with the head, which takes the commits. The others are sealed.
	buckets []*bucket
	// strays were made ready for a roll, and no seal is known to name them.
	strays []*bucket
}

func byFirst(a, b *bucket) int { return cmp.Compare(a.first, b.first) }

func named(name string) func(*bucket) bool { return func(b *bucket) bool { return b.name == name } }

func (c *chain) head() *bucket { return c.buckets[len(c.buckets)-1] }

func (c *chain) sealed() []*bucket { return c.buckets[:len(c.buckets)-1] }

// holding is the only bucket that can have a commit.
func (c *chain) holding(seq uint64) *bucket {
	i, found := slices.BinarySearchFunc(c.buckets, seq, func(b *bucket, seq uint64) int { return cmp.Compare(b.first, seq) })
	if !found {
		i = max(i-1, 0)
	}
	return c.buckets[i]
}

// oldest is the first bucket that holds more than its seal.
func (c *chain) oldest() *bucket {
	for _, b := range c.sealed() {
		if b.firstKept() < b.end() {
			return b
		}
	}
	return c.head()
}

func (c *chain) sealedBytes() (bytes int64) {
	for _, b := range c.sealed() {
		bytes += int64(b.state().Bytes)
	}
	return bytes
}

func (j *Journal) head() *bucket { return j.chain.Load().head() }

// changeChain lets change work on a copy, which then becomes the chain.
func (j *Journal) changeChain(change func(*chain)) {
	j.chainMu.Lock()
	defer j.chainMu.Unlock()
	old := j.chain.Load()
	c := &chain{buckets: slices.Clone(old.buckets), strays: slices.Clone(old.strays)}
	change(c)
	j.chain.Store(c)
}

// forget takes a part that has been deleted out of the chain.
func (j *Journal) forget(part *bucket) {
	j.changeChain(func(c *chain) {
		c.buckets, c.strays = slices.DeleteFunc(c.buckets, named(part.name)), slices.DeleteFunc(c.strays, named(part.name))
	})
}

// ending is where a journal ends.
type ending struct {
	head *bucket
	info *jetstream.StreamInfo // of the head
	last uint64
	// missing is the part that the head's seal names, if the server does not have it or has emptied it.
	missing *bucket
}

// findEnd follows seals to the bucket that has the last commit.
func (j *Journal) findEnd(ctx context.Context) (ending, error) {
	for {
		end := ending{head: j.head()}
		stream, err := j.refresh(ctx, end.head)
		if err == nil {
			end.info, end.last = stream.CachedInfo(), stream.CachedInfo().State.LastSeq
			end.missing, err = j.readSeal(ctx, end.head, end.last)
		}
		switch {
		case isAbsent(err) && end.head != j.base:
			// Another leader has rolled, and trimmed this part.
			err = j.loadChain(ctx, nil)
		case err == nil && end.last < end.head.first-1:
			end.last, end.missing = end.head.first-1, end.head
			return end, nil
		case err != nil || end.missing == nil:
			return end, err
		default:
			if err = j.loadChain(ctx, end.missing); err == nil && j.head() == end.head {
				end.last--
				return end, nil
			}
		}
		if err != nil {
			return end, err
		}
	}
}

// loadChain lists the parts, since seals alone cannot lead past one that was trimmed. A part
// belongs to the chain if it has taken a commit, or if a seal names it, as one does next unless that is nil.
func (j *Journal) loadChain(ctx context.Context, next *bucket) error {
	j.chainMu.Lock()
	defer j.chainMu.Unlock()
	if _, err := j.refresh(ctx, j.base); err != nil {
		return err
	}
	for absent := map[string]bool{}; ; {
		parts, err := listParts(ctx, j.js, j.cfg.Name, j.Secret())
		if err != nil {
			return err
		}
		if next != nil && !slices.ContainsFunc(parts, named(next.name)) {
			parts = append(parts, next) // On a cluster, the list may lag.
			slices.SortFunc(parts, byFirst)
		}
		c, gone, err := j.link(ctx, slices.DeleteFunc(parts, func(b *bucket) bool { return absent[b.name] }), next)
		if isAbsent(err) {
			// The leader has trimmed since the list was made, and may have rolled too.
			absent[gone.name] = true
			continue
		}
		if err == nil {
			err = j.checkContinues(ctx, c)
		}
		if err == nil {
			j.chain.Store(c)
		}
		return err
	}
}

// link sorts parts into a chain. With an error, it returns the part that could not be read.
func (j *Journal) link(ctx context.Context, parts []*bucket, next *bucket) (c *chain, failed *bucket, err error) {
	old, c := j.chain.Load(), &chain{buckets: []*bucket{j.base}}
	for _, part := range parts {
		known := old.holding(part.first)
		if known.name == part.name {
			part = known
		}
		if part != known || part == old.head() {
			if _, err := j.refresh(ctx, part); err != nil {
				return nil, part, err
			}
		}
		if part == known || part.wasWritten() || next != nil && part.name == next.name {
			c.buckets = append(c.buckets, part)
		} else {
			c.strays = append(c.strays, part)
		}
	}
	return c, nil, nil
}

// checkContinues refuses parts that outlived a base which was restored from before its seal.
func (j *Journal) checkContinues(ctx context.Context, c *chain) error {
	if len(c.buckets) == 1 || !j.base.info.Load().Created.After(c.buckets[1].info.Load().Created) {
		return nil
	}
	if next, err := j.readSeal(ctx, j.base, j.base.state().LastSeq); err != nil || next != nil {
		return err
	}
	return &UnsafeError{Stream: j.base.stream(), Fault: fmt.Sprintf(
		"was restored from a snapshot, and parts such as %s are left from before; remove them with nats stream rm", c.buckets[1].stream())}
}
