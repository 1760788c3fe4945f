// Package jserror tells JetStream's errors apart, for the journal, the leases and the service alike.
package jserror

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Server error codes that nats.go has no name for.
const (
	accountFull        jetstream.ErrorCode = 10002
	NoPeers            jetstream.ErrorCode = 10005
	ClusterUnavailable jetstream.ErrorCode = 10008
	notLeader          jetstream.ErrorCode = 10009
	serverFull         jetstream.ErrorCode = 10023
	storageFull        jetstream.ErrorCode = 10047
	NotClustered       jetstream.ErrorCode = 10074
	streamOffline      jetstream.ErrorCode = 10118
)

// Code is the server's code for err, or zero if err is not the server's.
func Code(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// IsFull reports whether the server or the account has no room for a write.
func IsFull(err error) bool {
	code := Code(err)
	return code == accountFull || code == serverFull || code == storageFull
}

// MayPass reports whether opening or creating a stream is worth another try: the
// cluster is forming or electing, or someone else is creating that stream. For a
// moment, its name is then in use and yet it is not found.
func MayPass(err error) bool {
	switch Code(err) {
	case jetstream.JSErrCodeStreamNameInUse, jetstream.JSErrCodeStreamNotFound, NoPeers, ClusterUnavailable, notLeader, streamOffline:
		return true
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrNoResponders) ||
		errors.Is(err, nats.ErrReconnectBufExceeded)
}
