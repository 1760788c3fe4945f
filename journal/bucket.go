package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
)

// bucket holds a run of commits. Commit n is message n of its stream. A journal
// begins in its base bucket, which stays for good, and goes on in parts.
type bucket struct {
	name    string
	subject string
	first   uint64 // This is the first commit that it can hold.

	info atomic.Pointer[jetstream.StreamInfo] // This is the server's latest report.
	// unsealed is the last message that is known to be no seal. Only that one may be followed by a commit.
	unsealed atomic.Uint64
	sealedAt atomic.Uint64 // This is zero until the seal has been written or read here.
}

// Bucket is the name of the KV bucket in which the named journal begins.
func Bucket(name string) string { return "natsched-jobs-" + name }

func keySubject(bucket, secret string) string { return "$KV." + bucket + "." + keyPrefix + secret }

func partPrefix(journal string) string { return "natsched-part-" + journal + "-" }

// partName ends in random letters so that no name is used twice. A deposed leader
// could otherwise make a part again that has been trimmed, and write to it.
func partName(journal string, first uint64) string {
	return fmt.Sprint(partPrefix(journal), first, "-", rand.Text()[:6])
}

var partSuffix = regexp.MustCompile(`^([1-9]\d*)-[A-Z2-7]{6}$`)

// parsePart returns nil for a name that is not that of one of the journal's parts.
func parsePart(journal, secret, name string) *bucket {
	suffix, ours := strings.CutPrefix(name, partPrefix(journal))
	match := partSuffix.FindStringSubmatch(suffix)
	if !ours || match == nil {
		return nil
	}
	first, err := strconv.ParseUint(match[1], 10, 64)
	if err != nil {
		return nil
	}
	part := &bucket{name: name, subject: keySubject(name, secret), first: first}
	part.unsealed.Store(first - 1)
	return part
}

// listParts finds the parts whose key has a secret, which may be "*", oldest first.
func listParts(ctx context.Context, js jetstream.JetStream, journal, secret string) (parts []*bucket, err error) {
	streams := js.StreamNames(ctx, jetstream.WithStreamListSubject(keySubject("*", secret)))
	for stream := range streams.Name() {
		if part := parsePart(journal, secret, strings.TrimPrefix(stream, "KV_")); part != nil {
			parts = append(parts, part)
		}
	}
	if err := streams.Err(); err != nil {
		return nil, fmt.Errorf("list the buckets of %s: %w", Bucket(journal), err)
	}
	slices.SortFunc(parts, byFirst)
	return parts, nil
}

func (b *bucket) stream() string { return "KV_" + b.name }

func (b *bucket) state() *jetstream.StreamState { return &b.info.Load().State }

// firstKept is the first commit that has not been trimmed.
func (b *bucket) firstKept() uint64 { return max(b.state().FirstSeq, b.first) }

// end is the number of a sealed bucket's seal.
func (b *bucket) end() uint64 { return max(b.sealedAt.Load(), b.state().LastSeq) }

// wasWritten tells a part that has taken a commit from one that was only made ready.
func (b *bucket) wasWritten() bool { return b.state().LastSeq >= b.first }

func (b *bucket) noteUnsealed(seq uint64) {
	for known := b.unsealed.Load(); known < seq && !b.unsealed.CompareAndSwap(known, seq); {
		known = b.unsealed.Load()
	}
}

// refresh asks the bucket's leader for its state. It returns a handle of its own,
// since Stream.Info is not safe beside other calls.
func (j *Journal) refresh(ctx context.Context, b *bucket) (jetstream.Stream, error) {
	stream, err := j.js.Stream(ctx, b.stream())
	if err != nil {
		return nil, fmt.Errorf("read the state of %s: %w", b.stream(), err)
	}
	info := stream.CachedInfo()
	if !slices.Contains(info.Config.Subjects, b.subject) {
		return nil, &ReplacedError{Bucket(j.cfg.Name)}
	}
	if err := jsapi.CheckLeader(info); err != nil {
		return nil, err
	}
	b.info.Store(info)
	return stream, nil
}

// readSeal returns the part that a bucket's last message names, or nil if that is no seal.
func (j *Journal) readSeal(ctx context.Context, b *bucket, last uint64) (*bucket, error) {
	if last <= b.unsealed.Load() {
		return nil, nil
	}
	frame, err := j.readMessage(ctx, b, last)
	if errors.Is(err, errNoReplicaHasIt) {
		return nil, fmt.Errorf("read the end of %s: %w", b.stream(), jsapi.ErrNoLeader)
	} else if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil // A seal is never trimmed.
	} else if err != nil {
		return nil, fmt.Errorf("read the end of %s: %w", b.stream(), err)
	}
	seal := openSeal(last, frame)
	if err := j.checkMoved(last, seal); err != nil {
		return nil, err
	}
	next := parsePart(j.cfg.Name, j.Secret(), seal)
	if next == nil {
		b.noteUnsealed(last)
	} else {
		b.sealedAt.Store(last)
	}
	return next, nil
}

func deleteBucket(ctx context.Context, js jetstream.JetStream, name string) error {
	if err := js.DeleteStream(ctx, "KV_"+name); err != nil && !isAbsent(err) {
		return fmt.Errorf("delete bucket %s: %w", name, err)
	}
	return nil
}

func isAbsent(err error) bool { return jsapi.Code(err) == jetstream.JSErrCodeStreamNotFound }
