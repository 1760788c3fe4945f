package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
)

// After a crash, nats-server reads all of each stream that has been written since it last saved
// that stream's state. So a journal rolls: it seals its bucket at a size, and goes on in a new one.
const (
	defaultRollBytes = 128 << 20

	// duplicateWindow is the least that the server allows. Commits have no message
	// ids, and at each start it reads all that lies within the window to find some.
	duplicateWindow = 100 * time.Millisecond
)

var errFewStreams = errors.New("the account limits its streams")

// shouldRoll is false on a cluster. With replicas the other servers carry on while one recovers, and with one
// the parts would be placed on any server, and the journal would need them all.
// It is false with a byte limit too, which the server can enforce only on one stream.
func (j *Journal) shouldRoll(head *bucket, seq uint64) (should bool) {
	j.withSpace(func(s *space) {
		should = s.limit == 0 && s.stored-s.sealed >= max(j.rollAgainAt, cmp.Or(j.cfg.RollBytes, defaultRollBytes))
	})
	return should && !onCluster(head.info.Load()) && seq > head.first+1
}

// onCluster allows for a lone leaf node, which gives its own name as its cluster's.
func onCluster(info *jetstream.StreamInfo) bool {
	named := info.Cluster != nil && info.Cluster.Name != "" && info.Cluster.Name != info.Cluster.Leader
	return named || info.Config.Replicas > 1
}

// roll tries to begin a part with commit seq. The seal takes that commit's place in the head, on
// the same condition, so either may land and never both. Append goes on whatever happens here.
func (j *Journal) roll(ctx context.Context, head *bucket, seq uint64) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	part := parsePart(j.cfg.Name, j.Secret(), partName(j.cfg.Name, seq))
	if err := j.prepare(ctx, head, part); err != nil {
		j.withSpace(func(s *space) { j.rollAgainAt = 2 * (s.stored - s.sealed) })
		j.log.Warn("the journal stays in its bucket, which NATS must read whole after a crash", "bucket", head.name, "cause", err)
		return
	}
	if j.publish(ctx, head, seq, appendSeal(nil, seq, j.writer, part.name)) != nil {
		return
	}
	j.rollAgainAt = 0
	head.sealedAt.Store(seq)
	// Only a purge that removes something makes the server save a stream's state.
	// Failing that it does so within minutes, which is soon enough for one bucket.
	stream, err := j.refresh(ctx, head)
	if err == nil && head.state().FirstSeq < head.first {
		err = stream.Purge(ctx, jetstream.WithPurgeSequence(head.first))
	}
	if err != nil {
		j.log.Debug("could not have the sealed bucket's state saved", "error", err)
	}
	j.changeChain(func(c *chain) {
		if c.strays = slices.DeleteFunc(c.strays, named(part.name)); c.head() == head {
			c.buckets = append(c.buckets, part)
		}
	})
	j.observe(part.info.Load())
}

// prepare makes a part, unless the account or the user's permissions stand against it.
func (j *Journal) prepare(ctx context.Context, head, part *bucket) error {
	if limits, err := jsapi.ReadLimits(ctx, j.js, 1); err != nil {
		return err
	} else if limits.Streams > 0 || limits.BytesRequired {
		return errFewStreams
	}
	// A denial is logged, so the probe leaves the secret out.
	if err := jsapi.CheckPermitted(j.nc, jsapi.KeySubject(j.js, keySubject(part.name, "probe"))); err != nil {
		return err
	}
	err := j.createPart(ctx, head, part)
	j.changeChain(func(c *chain) { c.strays = append(c.strays, part) })
	return err
}

// createPart gives a part the settings of the head, and one message before its
// first commit. That is there to be purged once the part is sealed.
func (j *Journal) createPart(ctx context.Context, head, part *bucket) error {
	cfg := head.info.Load().Config
	cfg.Name, cfg.Subjects, cfg.Description = part.stream(), []string{part.subject}, "natsched journal, continued"
	cfg.FirstSeq, cfg.Duplicates, cfg.Metadata = part.first-1, duplicateWindow, nil
	stream, err := j.js.CreateStream(ctx, cfg)
	if err == nil {
		part.info.Store(stream.CachedInfo())
		err = j.publish(ctx, part, part.first-1, nil)
	}
	// Instances that make a lost part again may both get this far.
	if err != nil && jsapi.Code(err) != jetstream.JSErrCodeStreamWrongLastSequence {
		return fmt.Errorf("create bucket %s: %w", part.name, err)
	}
	return nil
}
