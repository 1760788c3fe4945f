// Package intake knows the stream in which a tenant's submissions wait: how it is made,
// closed and opened again, and how it is copied with each submission's place and time.
package intake

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// The most that an intake holds. The bytes are for all of an instance's tenants together.
const (
	MostSubmissions = 10_000_000
	MostBytes       = 1 << 30
)

// These are in the stream's metadata.
const (
	identityKey = "natsched.id"
	largestKey  = "natsched.max_msg_size"
	copiedKey   = "natsched.copied" // It has the sequence of the last submission that was copied in, and when that was first stored.
)

// A stream must have a subject even while it takes no submissions. Each of these says why it takes none.
const (
	copyPrefix  = "$NATSCHED.copy."
	movedPrefix = "$NATSCHED.moved."
)

// privateSubject is one that no other stream has, even in a JetStream that is linked to this one.
func privateSubject(prefix, tenant string) string { return prefix + tenant + "." + rand.Text() }

func openSubject(tenant string) string { return payload.Subject(tenant, payload.OpSubmit) }

func closedSubject(tenant string) string { return openSubject(tenant) + ".closed" }

func hasSubject(cfg *jetstream.StreamConfig, prefix string) bool {
	return len(cfg.Subjects) == 1 && strings.HasPrefix(cfg.Subjects[0], prefix)
}

// Name is that of a tenant's stream.
func Name(tenant string) string { return "natsched-submit-" + tenant }

// Config is that of a new, open intake with no limit in bytes. The duplicate
// window is left to the server, whose default is two minutes or its own limit.
func Config(tenant, identity string, replicas, largest int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: Name(tenant), Description: "natsched: jobs that wait for a scheduler", Subjects: []string{openSubject(tenant)},
		Replicas: replicas, MaxMsgs: MostSubmissions, MaxMsgSize: int32(largest), Discard: jetstream.DiscardNew, AllowDirect: true,
		Metadata: map[string]string{identityKey: identity, largestKey: fmt.Sprint(largest)},
	}
}

// Identity tells a stream from an earlier one of its name. A copy has that of its original.
func Identity(info *jetstream.StreamInfo) string {
	return cmp.Or(info.Config.Metadata[identityKey], payload.FormatTime(info.Created))
}

// Last is the position of a stream's latest submission.
func Last(info *jetstream.StreamInfo) scheduler.IntakePosition {
	last := scheduler.IntakePosition{Stream: Identity(info), Sequence: info.State.LastSeq, Stored: info.State.LastTime.UnixNano()}
	var sequence uint64
	var stored int64
	if _, err := fmt.Sscan(info.Config.Metadata[copiedKey], &sequence, &stored); err == nil && sequence == last.Sequence {
		last.Stored = stored
	}
	return last
}

// Find asks the leader of a tenant's intake about it. It returns nil if there is none.
func Find(ctx context.Context, js jetstream.JetStream, tenant string) (*jetstream.StreamInfo, error) {
	stream, err := js.Stream(ctx, Name(tenant))
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", Name(tenant), err)
	}
	return stream.CachedInfo(), jsapi.CheckLeader(stream.CachedInfo())
}

// Delete removes a tenant's intake, if it has one.
func Delete(ctx context.Context, js jetstream.JetStream, tenant string) error {
	if err := js.DeleteStream(ctx, Name(tenant)); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("delete stream %s: %w", Name(tenant), err)
	}
	return nil
}

// update changes a stream's configuration, of which change gets a copy.
func update(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo, change func(*jetstream.StreamConfig)) (jetstream.Stream, error) {
	cfg := info.Config
	cfg.Metadata = map[string]string{identityKey: Identity(info)}
	maps.Copy(cfg.Metadata, info.Config.Metadata)
	change(&cfg)
	stream, err := js.UpdateStream(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("change stream %s: %w", cfg.Name, err)
	}
	return stream, nil
}

// LimitMessages makes an intake refuse submissions over a size, unless an operator has set a limit.
// A limit of our own changes with the server's max_payload.
func LimitMessages(ctx context.Context, js jetstream.JetStream, stream jetstream.Stream, largest int) (jetstream.Stream, error) {
	info := stream.CachedInfo()
	limit := int(info.Config.MaxMsgSize)
	isOperators := limit > 0 && info.Config.Metadata[largestKey] != fmt.Sprint(limit)
	if isOperators || limit == largest {
		return stream, nil
	}
	return update(ctx, js, info, func(cfg *jetstream.StreamConfig) {
		cfg.MaxMsgSize, cfg.Metadata[largestKey] = int32(largest), fmt.Sprint(largest)
	})
}

// Reopen makes an intake take submissions, if it has been closed or is a new copy.
func Reopen(ctx context.Context, js jetstream.JetStream, tenant string, stream jetstream.Stream) (jetstream.Stream, error) {
	info := stream.CachedInfo()
	if hasSubject(&info.Config, movedPrefix) {
		return nil, fmt.Errorf("stream %s is what natsched move has left behind: to begin anew here, remove it with nats stream rm", Name(tenant))
	}
	if !hasSubject(&info.Config, closedSubject(tenant)) && !hasSubject(&info.Config, copyPrefix) {
		return stream, nil
	}
	return update(ctx, js, info, func(cfg *jetstream.StreamConfig) { cfg.Subjects = []string{openSubject(tenant)} })
}

// Close makes a tenant's intake take no submissions until [Reopen]. It keeps those that it has.
func Close(ctx context.Context, js jetstream.JetStream, tenant string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	info, err := Find(ctx, js, tenant)
	if err == nil && info != nil && slices.Contains(info.Config.Subjects, openSubject(tenant)) {
		_, err = update(ctx, js, info, func(cfg *jetstream.StreamConfig) { cfg.Subjects = []string{closedSubject(tenant)} })
	}
	if err != nil {
		return fmt.Errorf("stream %s still takes submissions: change its subject to %s with nats stream edit: %w", Name(tenant), closedSubject(tenant), err)
	}
	return nil
}

// CloseForGood closes the intake of a tenant that has moved. Once it returns, the stream's state has all that was ever acknowledged.
func CloseForGood(ctx context.Context, js jetstream.JetStream, tenant string) error {
	info, err := Find(ctx, js, tenant)
	if err != nil || info == nil {
		return err
	}
	if !hasSubject(&info.Config, movedPrefix) {
		stream, err := update(ctx, js, info, func(cfg *jetstream.StreamConfig) { cfg.Subjects = []string{privateSubject(movedPrefix, tenant)} })
		if err != nil {
			return err
		}
		info = stream.CachedInfo()
	}
	// Submissions that the server had received may still be in the stream's queue. This is answered after them.
	_, err = js.Publish(ctx, info.Config.Subjects[0], nil)
	if err != nil && !jsapi.LacksRoom(err) {
		return fmt.Errorf("wait for the last submissions in stream %s: %w", Name(tenant), err)
	}
	return nil
}

// CheckWritable returns an error if permissions, or another stream, would keep a tenant from having an intake.
func CheckWritable(ctx context.Context, js jetstream.JetStream, tenant string) error {
	switch other, err := js.StreamNameBySubject(ctx, openSubject(tenant)); {
	case err == nil && other != Name(tenant):
		return fmt.Errorf("stream %s takes the subject %s, which the tenant's intake needs: narrow that stream's subjects", other, openSubject(tenant))
	case err != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
		return fmt.Errorf("look for a stream that takes %s: %w", openSubject(tenant), err)
	}
	return jsapi.CheckPermitted(js.Conn(), copyPrefix+tenant+".probe")
}
