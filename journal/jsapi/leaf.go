package jsapi

import (
	"context"
	"math"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// MayCutLink reports whether a reply of JetStream's, of about so many bytes, could close a leaf link.
// JetStream does not keep its replies within max_payload, and a leaf link enforces that limit.
func MayCutLink(js jetstream.JetStream, replyBytes int64) bool {
	local, _ := js.Conn().ConnectedServerJetStream()
	remote := !local || js.Options().Domain != "" || js.Options().APIPrefix != ""
	return remote && replyBytes > js.Conn().MaxPayload()
}

// hasLongDetails reports whether it is unsafe to ask for a stream's details. They list each
// deleted message, which in a bucket of leases is each renewal, and may list it again as lost.
func hasLongDetails(ctx context.Context, js jetstream.JetStream, name string) (bool, error) {
	if !MayCutLink(js, math.MaxInt64) {
		return false, nil
	}
	stream, err := js.Stream(ctx, name)
	if err != nil {
		return false, err
	}
	const otherFields = 8 << 10
	state := stream.CachedInfo().State
	listed := len(strconv.FormatUint(state.LastSeq, 10) + ",")
	return MayCutLink(js, int64(otherFields+2*listed*state.NumDeleted)), nil
}
