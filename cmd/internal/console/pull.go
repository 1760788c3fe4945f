package console

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

// pull passes on a worker's request. Most pulls only wait, so they have a quota of their own, and end with the console.
func (a *api) pull(w http.ResponseWriter, c *call) error {
	if err := a.pulls.take(c.tenant); err != nil {
		return err
	}
	defer a.pulls.release(c.tenant)
	body, err := a.readBody(w, c)
	if err != nil {
		return err
	}
	var request payload.Pull
	if err := payload.Decode(body, &request); err != nil {
		return err
	}
	tenant, err := client.New(a.conn.get(), c.tenant)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	defer context.AfterFunc(a.closing, cancel)()
	pulled, err := tenant.Pull(ctx, request)
	if err != nil && a.closing.Err() != nil {
		return payload.Errorf(payload.CodeOutcomeUnknown, "this instance is shutting down: send the next pull to another")
	}
	if err != nil {
		return err
	}
	reply, err := json.Marshal(pulled)
	if err == nil {
		writeJSON(w, http.StatusOK, reply)
	}
	return err
}
