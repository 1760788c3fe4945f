package journal

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/natsched/natsched/journal/jsapi"
)

// A direct get goes to a replica at random. So many for each miss one less than once in a million times.
const samplesPerReplica = 16

// CheckReplicas returns an error unless all replicas are current and end at the same commit.
// Writing on would otherwise fork the journal. Nobody may be writing to it meanwhile.
func (j *Journal) CheckReplicas(ctx context.Context) error {
	if j.replicas == 1 {
		return nil
	}
	name := j.head().stream()
	// Journal.info would stop at the loss that brought the caller here.
	stream, err := j.js.Stream(ctx, name)
	if err != nil {
		return fmt.Errorf("read the state of %s: %w", name, err)
	}
	info := stream.CachedInfo()
	if err := jsapi.CheckLeader(info); err != nil {
		return err
	}
	for _, replica := range info.Cluster.Replicas {
		if !replica.Current || replica.Offline {
			return fmt.Errorf("the replica of %s on %s is not current, and may hold commits that the others lack: "+
				"start that server and let it catch up, or drop it with nats stream cluster peer-remove", name, replica.Name)
		}
	}
	// A replica that has cut its store short still counts as current, so each must be asked.
	ends := map[uint64]bool{}
	for range samplesPerReplica * j.replicas {
		end, err := j.endOfAnyReplica(ctx)
		if err != nil {
			return fmt.Errorf("ask the replicas of %s for their last commit: %w", name, err)
		}
		ends[end] = true
	}
	if len(ends) > 1 {
		return fmt.Errorf("the replicas of %s disagree: they end at commits %v, and the leader's at %d. "+
			"Move the leader to the fullest with nats stream cluster step-down, then copy it to the others with nats stream edit --replicas 1 and --replicas %d",
			name, slices.Sorted(maps.Keys(ends)), info.State.LastSeq, j.replicas)
	}
	return nil
}

// endOfAnyReplica is zero for a replica that holds no commit.
func (j *Journal) endOfAnyReplica(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := j.nc.RequestWithContext(ctx, jsapi.Subject(j.js, "DIRECT.GET."+j.head().stream()), fmt.Appendf(nil, `{"last_by_subj":%q}`, j.head().subject))
	if err != nil || msg.Header.Get("Status") == "404" {
		return 0, err
	}
	return strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
}
