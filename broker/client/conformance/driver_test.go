//go:build unix

package conformance

import (
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	. "github.com/natsched/natsched/broker/expect"
	"github.com/natsched/natsched/payload"
)

// quick is the payload of a firing that is done at once. Any other runs until the command end.
const quick = "quick"

type millis int64

func (m millis) duration() time.Duration { return time.Duration(m) * time.Millisecond }

// command is a line of a driver's input. A driver obeys its commands concurrently.
type command struct {
	N           int    `json:"n"`
	Do          string `json:"do"` // This is add, remove, work, end, stall or drain.
	Job         job    `json:"job,omitzero"`
	ID          string `json:"id,omitempty"`
	Interrupt   bool   `json:"interrupt,omitempty"`
	Subject     string `json:"subject,omitempty"`
	Concurrency int    `json:"concurrency,omitempty"`
	Ack         millis `json:"ack,omitempty"`
	Timeout     millis `json:"timeout,omitempty"`
	Result      string `json:"result,omitempty"` // This is done, fail, retry, snooze, throttle or permanent.
	Wait        millis `json:"wait,omitempty"`   // This is a result's wait, a stall's length or a drain's deadline.
}

type job struct {
	ID       string           `json:"id,omitempty"`
	Target   string           `json:"target,omitempty"`
	Delay    millis           `json:"delay,omitempty"`
	Key      string           `json:"key,omitempty"`
	Tags     []string         `json:"tags,omitempty"`
	Zone     string           `json:"zone,omitempty"`
	Attempts int              `json:"attempts,omitempty"`
	Backoff  millis           `json:"backoff,omitempty"`
	IfExists payload.IfExists `json:"ifExists,omitempty"`
	Headers  payload.Header   `json:"headers,omitempty"`
	Payload  string           `json:"payload,omitempty"`
}

// line is a line of a driver's output: a command's answer, or news of a handler.
type line struct {
	answer
	Started *firing
	Aborted *abort
}

type answer struct {
	N       int
	ID      string
	Status  payload.Status
	Removed int
	Code    payload.Code
	Message string
}

type firing struct {
	ID, Job, Subject, Key, Zone, Payload string
	Due, At                              time.Time
	Run                                  int64
	Attempt                              int
	Last                                 bool
	Tags                                 []string
	Headers                              payload.Header
}

type abort struct {
	ID          string
	Interrupted bool
}

// driver is a client's process, as the test sees it.
type driver struct {
	*process
	rig   *rig
	input *json.Encoder
	sent  int

	mu      sync.Mutex
	answers map[int]answer
	started []firing
	aborted []abort
}

func (r *rig) driverAt(url string) *driver {
	cmd := r.language.command(url)
	input, output := Must(cmd.StdinPipe()), Must(cmd.StdoutPipe())
	d := &driver{process: r.start(cmd), rig: r, input: json.NewEncoder(input), answers: map[int]answer{}}
	go d.listen(output)
	return d
}

func (r *rig) driver() *driver { return r.driverAt(r.url) }

// worker starts a driver that works on the subject of the scenarios.
func (r *rig) worker(c command) *driver {
	d := r.driver()
	c.Do, c.Subject = "work", subject
	d.must(c)
	return d
}

func (d *driver) listen(output io.Reader) {
	for lines := json.NewDecoder(output); ; {
		var l line
		if lines.Decode(&l) != nil {
			return
		}
		d.mu.Lock()
		switch {
		case l.Started != nil:
			d.started = append(d.started, *l.Started)
		case l.Aborted != nil:
			d.aborted = append(d.aborted, *l.Aborted)
		default:
			d.answers[l.N] = l.answer
		}
		d.mu.Unlock()
	}
}

// send does not wait. It gives the command's number.
func (d *driver) send(c command) int {
	d.sent++
	c.N = d.sent
	if err := d.input.Encode(c); err != nil {
		d.rig.t.Fatalf("the driver is gone: %v", err)
	}
	return c.N
}

func (d *driver) answered(n int) (answer, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	a, ok := d.answers[n]
	return a, ok
}

func (d *driver) await(n int) (a answer) {
	d.rig.t.Helper()
	Eventually(d.rig.t, "the driver answers", func() (ok bool) { a, ok = d.answered(n); return ok })
	return a
}

func (d *driver) succeeds(n int) answer {
	d.rig.t.Helper()
	a := d.await(n)
	if a.Code != "" {
		d.rig.t.Fatalf("command %d failed with %s: %s", n, a.Code, a.Message)
	}
	return a
}

func (d *driver) must(c command) answer {
	d.rig.t.Helper()
	return d.succeeds(d.send(c))
}

func (d *driver) end(f firing, result string, wait millis) {
	d.rig.t.Helper()
	d.must(command{Do: "end", ID: f.ID, Result: result, Wait: wait})
}

func (d *driver) starts() []firing {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.started)
}

// start waits for the driver's nth firing, from 1.
func (d *driver) start(n int) firing {
	d.rig.t.Helper()
	Eventually(d.rig.t, "a handler starts", func() bool { return len(d.starts()) >= n })
	return d.starts()[n-1]
}

func (d *driver) aborts() []abort {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.aborted)
}

// abort waits until a handler is cancelled.
func (d *driver) abort() abort {
	d.rig.t.Helper()
	Eventually(d.rig.t, "a handler is cancelled", func() bool { return len(d.aborts()) > 0 })
	return d.aborts()[0]
}
