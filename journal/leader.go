package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// readFromLeader goes to the API itself, since the jetstream package makes
// every get a direct one on a stream that allows them.
func (j *Journal) readFromLeader(ctx context.Context, seq uint64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	msg, err := j.nc.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET."+j.name, fmt.Appendf(nil, `{"seq":%d}`, seq))
	if err != nil {
		return nil, err
	}
	var reply struct {
		Error   *jetstream.APIError    `json:"error"`
		Message *struct{ Data []byte } `json:"message"`
	}
	switch err := json.Unmarshal(msg.Data, &reply); {
	case err != nil:
		return nil, err
	case reply.Error != nil && reply.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return nil, jetstream.ErrMsgNotFound
	case reply.Error != nil:
		return nil, reply.Error
	case reply.Message == nil:
		return nil, errors.New("the reply is not from JetStream")
	}
	return reply.Message.Data, nil
}
