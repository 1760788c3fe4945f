package jsapi

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

// Denial is something that NATS permissions forbade. The server reports one only
// as an error on the connection, which stays its last error until the next.
type Denial struct {
	Publish bool // It was a subscription otherwise.
	Subject string
}

var violation = regexp.MustCompile(`for (Publish|Subscription) to ("(?:[^"\\]|\\.)*")`)

// DenialIn reads a connection's error. It returns the zero Denial for any other error.
func DenialIn(err error) Denial {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return Denial{}
	}
	match := violation.FindStringSubmatch(err.Error())
	if match == nil {
		return Denial{}
	}
	subject, _ := strconv.Unquote(match[2]) // The server quotes as Go does.
	return Denial{Publish: match[1] == "Publish", Subject: subject}
}

// DeniedSince is the latest denial on a connection, unless that is the error
// which it had before. Each violation is a new value, even for the same subject.
func DeniedSince(nc *nats.Conn, before error) Denial {
	if last := nc.LastError(); !errors.Is(last, before) {
		return DenialIn(last)
	}
	return Denial{}
}

// CheckPermitted publishes an empty message to a subject that nothing listens on. That
// shows a denial at once, whereas a request that is forbidden only times out.
func CheckPermitted(nc *nats.Conn, subject string) error {
	before := nc.LastError()
	if err := cmp.Or(nc.Publish(subject, nil), nc.FlushTimeout(5*time.Second)); err != nil {
		return err
	}
	if DeniedSince(nc, before).Subject == subject {
		return fmt.Errorf("NATS permissions do not let this user publish to %s", subject)
	}
	return nil
}
