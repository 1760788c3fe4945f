package gateway

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/natsched/natsched/journal/jsapi"
)

const (
	// The server lists this many streams in one reply, whatever its size.
	streamsPerPage = 256
	// streamInfoBytes is about twice what a replicated stream takes in that reply.
	streamInfoBytes = 4 << 10
	infosAtOnce     = 16
)

// describeStreams gives the configurations of the named streams, but for those that do not answer.
func describeStreams(ctx context.Context, js jetstream.JetStream, names []string) (infos []*jetstream.StreamInfo) {
	if !jsapi.MayCutLink(js, int64(min(len(names), streamsPerPage))*streamInfoBytes) {
		for info := range js.ListStreams(ctx).Info() {
			infos = append(infos, info)
		}
		return infos
	}
	infos = make([]*jetstream.StreamInfo, len(names))
	var requests errgroup.Group
	requests.SetLimit(infosAtOnce)
	for i, name := range names {
		requests.Go(func() error {
			if stream, err := js.Stream(ctx, name); err == nil {
				infos[i] = stream.CachedInfo()
			}
			return nil
		})
	}
	_ = requests.Wait() // None returns an error.
	return slices.DeleteFunc(infos, func(info *jetstream.StreamInfo) bool { return info == nil })
}
