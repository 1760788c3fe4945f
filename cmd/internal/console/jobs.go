package console

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// createJob is an add that answers as a resource does: 201 and a Location for a new job.
func (a *api) createJob(w http.ResponseWriter, c *call) error {
	body, err := a.readBody(w, c)
	if err != nil {
		return err
	}
	header, body, err := a.addRequest(c, payload.OpAdd, body)
	if err != nil {
		return err
	}
	reply, err := a.request(c, payload.OpAdd, header, body)
	if err != nil {
		return err
	}
	var added payload.Added
	status := http.StatusOK
	if json.Unmarshal(reply, &added) == nil && added.Status == payload.StatusCreated {
		status = http.StatusCreated
		w.Header().Set("Location", "/v1/tenants/"+c.tenant+"/jobs/"+escapeID(added.ID))
	}
	writeJSON(w, status, reply)
	return nil
}

// escapeID also hides the ids "." and "..", which a path would resolve.
func escapeID(id string) string {
	if id == "." || id == ".." {
		return strings.ReplaceAll(id, ".", "%2E")
	}
	return url.PathEscape(id)
}

func (a *api) updateJob(w http.ResponseWriter, c *call) error {
	body, err := a.readBody(w, c)
	if err != nil {
		return err
	}
	var update payload.Update
	if err := payload.Decode(body, &update); err != nil {
		return err
	}
	if update.ID, err = c.jobID(update.ID); err != nil {
		return err
	}
	if body, err = json.Marshal(update); err != nil {
		return err
	}
	return a.relay(w, c, payload.OpUpdate, nil, body)
}

// jobID settles between the id in the path, if there is one, and that in the body.
func (c *call) jobID(inBody string) (string, error) {
	inPath := c.query["id"]
	switch {
	case inPath == "":
		return inBody, nil
	case inBody != "" && inBody != inPath:
		return "", payload.Invalid(payload.FieldID, "%s in the body differs from %s in the path: leave it out of the body", payload.Quote(inBody), payload.Quote(inPath))
	}
	return inPath, nil
}

// addRequest turns a JSON job into the headers and body that add and submit take.
func (a *api) addRequest(c *call, op payload.Op, body []byte) (header payload.Header, content []byte, err error) {
	var spec payload.Spec
	if err := payload.Decode(body, &spec); err != nil {
		return nil, nil, err
	}
	if spec.ID, err = c.jobID(spec.ID); err != nil {
		return nil, nil, err
	}
	spec.RequestID = c.idempotencyKey()
	carryTrace(c.Header, &spec)
	// Once the job's headers lie beside the scheduler's, they cannot be told apart.
	if err := spec.Validate(); err != nil {
		return nil, nil, err
	}
	if op == payload.OpSubmit {
		err = scheduler.CheckSubmission(c.Context(), &spec, time.Now(), func(_ context.Context, q payload.PreviewQuery) (payload.Preview, error) {
			return a.preview(c, q)
		})
	}
	return spec.RequestHeader(), spec.Payload, err
}

func batchRequest(c *call, body []byte) (payload.Header, []byte, error) {
	header := payload.Header{}
	if key := c.idempotencyKey(); key != "" {
		header[payload.HeaderMsgID] = []string{key}
	}
	if c.Header.Get(traceParent) == "" {
		return header, body, nil
	}
	var batch payload.Batch
	if err := payload.Decode(body, &batch); err != nil {
		return nil, nil, err
	}
	for i := range batch.Jobs {
		carryTrace(c.Header, &batch.Jobs[i])
	}
	body, err := json.Marshal(batch)
	return header, body, err
}

// W3C Trace Context asks for lower case, and NATS header names are case-sensitive.
const (
	traceParent = "traceparent"
	traceState  = "tracestate"
)

// carryTrace gives a job the request's trace context, unless it has its own.
func carryTrace(from http.Header, spec *payload.Spec) {
	parent := from.Get(traceParent)
	if parent == "" || spec.Headers.Get(traceParent) != "" {
		return
	}
	if spec.Headers == nil {
		spec.Headers = payload.Header{}
	}
	spec.Headers[traceParent] = []string{parent}
	if state := from.Values(traceState); len(state) > 0 && spec.Headers.Get(traceState) == "" {
		spec.Headers[traceState] = []string{strings.Join(state, ",")}
	}
}

func (a *api) preview(c *call, q payload.PreviewQuery) (preview payload.Preview, _ error) {
	body, _ := json.Marshal(q) // A spec always encodes.
	reply, err := a.request(c, payload.OpPreview, nil, body)
	if err == nil {
		err = json.Unmarshal(reply, &preview)
	}
	return preview, err
}
