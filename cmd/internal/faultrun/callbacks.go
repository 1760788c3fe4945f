package faultrun

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/client"
)

const highestCallRate = 20

// callbacks is a receiver that no fault strikes. Its calls are judged as a worker's handlers are.
type callbacks struct {
	*httptest.Server

	mu    sync.Mutex
	calls []handling
}

func startCallbacks() *callbacks {
	c := new(callbacks)
	c.Server = httptest.NewServer(c)
	return c
}

func (c *callbacks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	body, err := io.ReadAll(r.Body)
	firing, ok := client.ParseFiring("", nats.Header(r.Header), body)
	if err != nil || !ok {
		http.Error(w, "this is not a whole firing", http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, handling{Firing: firing.ID, Job: firing.Job, Payload: string(body), Due: firing.Due, Began: began, Finished: true, Called: true})
}

func (c *callbacks) job(n uint64) client.Spec {
	return client.Spec{ID: fmt.Sprint("call-", n), Target: c.URL}
}

func (c *callbacks) received() []handling {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}
