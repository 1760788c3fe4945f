package console

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

// limited makes a handler count against the quota of requests.
func (a *api) limited(next handler) handler {
	return func(w http.ResponseWriter, c *call) error {
		if err := a.requests.take(c.tenant); err != nil {
			return err
		}
		defer a.requests.release(c.tenant)
		return next(w, c)
	}
}

// fromURL runs an operation whose request is the URL's id and query.
func (a *api) fromURL(op payload.Op) handler {
	return a.limited(func(w http.ResponseWriter, c *call) error {
		if c.ContentLength != 0 {
			return payload.Errorf(payload.CodeInvalidRequest, "%s takes no body: give its fields in the query, or POST them to …/%s", c.Method, op)
		}
		return a.relay(w, c, op, nil, c.query.body())
	})
}

// fromBody runs an operation whose request is the body, whatever its Content-Type.
func (a *api) fromBody(op payload.Op) handler {
	return a.limited(func(w http.ResponseWriter, c *call) error {
		body, err := a.readBody(w, c)
		if err != nil {
			return err
		}
		header := payload.Header{}
		switch op {
		case payload.OpAdd, payload.OpSubmit:
			header, body, err = a.addRequest(c, op, body)
		case payload.OpBatch:
			header, body, err = batchRequest(c, body)
		case payload.OpImport:
			if size := c.Header.Get(payload.HeaderPayloadBytes); size != "" {
				header[payload.HeaderPayloadBytes] = []string{size}
			}
		}
		if err != nil {
			return err
		}
		return a.relay(w, c, op, header, body)
	})
}

// readBody has room for the largest job that NATS carries, in base64.
func (a *api) readBody(w http.ResponseWriter, c *call) ([]byte, error) {
	limit := a.conn.get().MaxPayload() * 3 / 2
	tooLarge := payload.Errorf(payload.CodeTooLarge, "the body is over the limit of %d bytes: send fewer jobs at once, or store the data elsewhere and schedule a reference to it", limit)
	if c.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, c.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	}
	if err != nil {
		return nil, payload.Errorf(payload.CodeInvalidRequest, "the body did not arrive whole within %s: send it again", readTimeout)
	}
	return body, nil
}

// relay answers with the scheduler's own reply.
func (a *api) relay(w http.ResponseWriter, c *call, op payload.Op, header payload.Header, body []byte) error {
	reply, err := a.requestOnce(c, op, header, body)
	switch {
	case err != nil:
		return err
	case op == payload.OpPayload:
		w.Header().Set("Content-Disposition", "attachment")
		write(w, http.StatusOK, "application/octet-stream", reply)
	default:
		writeJSON(w, http.StatusOK, reply)
	}
	return nil
}

// onlyReads are the operations that a read-only token allows. An export is not among them, since it has credentials.
var onlyReads = []payload.Op{
	payload.OpGet, payload.OpPayload, payload.OpList, payload.OpTimeline, payload.OpWhy, payload.OpPreview,
	payload.OpRunners, payload.OpActivity, payload.OpCalendars, payload.OpHistory, payload.OpStats,
}

// requestOnce honours an Idempotency-Key for the changes that the scheduler does not.
func (a *api) requestOnce(c *call, op payload.Op, header payload.Header, body []byte) ([]byte, error) {
	key := c.idempotencyKey()
	if key == "" || op == payload.OpAdd || op == payload.OpSubmit || op == payload.OpBatch || op == payload.OpExport || slices.Contains(onlyReads, op) {
		return a.request(c, op, header, body)
	}
	// The answer is wanted even if this caller has gone.
	c.Request = c.WithContext(context.WithoutCancel(c.Context()))
	return a.repeats.do(nameOfChange(c.tenant, key, op, body), func() ([]byte, error) { return a.request(c, op, header, body) })
}

func (a *api) request(c *call, op payload.Op, header payload.Header, body []byte) ([]byte, error) {
	tenant, err := client.New(a.conn.get(), c.tenant)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.Context(), answerTimeout)
	defer cancel()
	reply, err := tenant.Request(ctx, op, header, body)
	if err != nil {
		// Only the scheduler's or the client's own refusal proves that nothing changed.
		return nil, payload.AsError(err, payload.CodeOutcomeUnknown)
	}
	return reply, nil
}

func (c *call) idempotencyKey() string { return strings.TrimSpace(c.Header.Get("Idempotency-Key")) }
