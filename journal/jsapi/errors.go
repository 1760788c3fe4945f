package jsapi

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Server error codes that nats.go has no name for.
const (
	accountFull        jetstream.ErrorCode = 10002
	noPeers            jetstream.ErrorCode = 10005
	ClusterUnavailable jetstream.ErrorCode = 10008
	notLeader          jetstream.ErrorCode = 10009
	serverFull         jetstream.ErrorCode = 10023
	tooManyStreams     jetstream.ErrorCode = 10027
	storageFull        jetstream.ErrorCode = 10047
	messageTooLarge    jetstream.ErrorCode = 10054
	notClustered       jetstream.ErrorCode = 10074
	storeFailed        jetstream.ErrorCode = 10077 // The reason is a stream's limit, or a fault.
	headerTooLarge     jetstream.ErrorCode = 10097
	streamOffline      jetstream.ErrorCode = 10118
	noSuchTier         jetstream.ErrorCode = 10120
	duplicateInFlight  jetstream.ErrorCode = 10158
	WriteInFlight      jetstream.ErrorCode = 10164
	tooManyRequests    jetstream.ErrorCode = 10167
)

// ErrNoLeader means that a stream is electing one.
var ErrNoLeader = errors.New("it has no leader")

// ErrNoDomain means that no server of a JetStream domain can be reached.
var ErrNoDomain = errors.New("no JetStream answers in the domain")

// NameDomain adds [ErrNoDomain] to an error which says only that nobody answered.
func NameDomain(js jetstream.JetStream, err error) error {
	if domain := js.Options().Domain; domain != "" && (errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrJetStreamNotEnabled)) {
		return fmt.Errorf("%w %q: check its name, and the leaf node's link (%w)", ErrNoDomain, domain, err)
	} else if errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
		return fmt.Errorf("%w: enable it or, on a leaf node, name the hub's domain with --js-domain", err)
	}
	return err
}

// Code is the server's code for err, or zero if err is not the server's.
func Code(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// IsFull reports whether the server or the account has no room for a write or a stream.
func IsFull(err error) bool {
	code := Code(err)
	return code == accountFull || code == serverFull || code == storageFull || code == noPeers && strings.Contains(err.Error(), "insufficient storage")
}

// IsStreamFull reports whether a stream refused a message at a limit of its own.
func IsStreamFull(err error) bool {
	return Code(err) == storeFailed && strings.Contains(err.Error(), "maximum")
}

// IsTooLarge reports whether a stream refused a message for its size.
func IsTooLarge(err error) bool { return Code(err) == messageTooLarge || Code(err) == headerTooLarge }

// IsBusy reports whether a stream has neither stored nor refused a message, and may take it later.
func IsBusy(err error) bool {
	code := Code(err)
	return code == ClusterUnavailable || code == duplicateInFlight || code == tooManyRequests
}

// MayPass reports whether opening or creating a stream is worth another try: the
// cluster is forming or electing, or someone else is creating that stream. For a
// moment, its name is then in use and yet it is not found.
func MayPass(err error) bool {
	switch Code(err) {
	case jetstream.JSErrCodeStreamNameInUse, jetstream.JSErrCodeStreamNotFound, noPeers, ClusterUnavailable, notLeader, streamOffline:
		return true
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrNoResponders) ||
		errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, ErrNoLeader) || errors.Is(err, jetstream.ErrJetStreamNotEnabled)
}
