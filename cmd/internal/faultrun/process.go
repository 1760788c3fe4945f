package faultrun

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// process is a node, a scheduler or a worker, through all its restarts.
type process struct {
	name, log string
	command   []string
	env       []string
	crashed   func(error) // it exited, and nobody had told it to

	cmd    *exec.Cmd
	exited chan struct{}

	mu        sync.Mutex
	now       sighting
	stopping  bool
	handlings []handling // These are a worker's, over all its restarts.
}

// sighting is what a process has logged since it last started.
type sighting struct {
	ready           bool
	clients, routes string    // a node's addresses
	http            string    // a scheduler's URL
	running         int       // how many handlers a worker has under way
	finished        time.Time // when the latest handler that a worker finished had begun
	elected         time.Time // when a scheduler last became the leader
}

func (p *process) seen() sighting {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now
}

func (p *process) start() error {
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.command[0], p.command[1:]...)
	// None of the caller's NATS settings may reach it.
	cmd.Env, cmd.SysProcAttr = append([]string{"TZ=UTC"}, p.env...), attributes
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = log.Close() // nothing was written
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	exited := make(chan struct{})
	p.mu.Lock()
	p.cmd, p.exited, p.stopping = cmd, exited, false
	p.mu.Unlock()
	go func() {
		defer close(exited)
		last := p.read(io.TeeReader(stderr, log))
		_, _ = cmd.Wait(), log.Close() // ProcessState tells how it ended
		p.mu.Lock()
		expected := p.stopping
		p.now = sighting{}
		p.mu.Unlock()
		if !expected {
			p.crashed(fmt.Errorf("%s ended by itself (%v): %s", p.name, cmd.ProcessState, last))
		}
	}()
	return nil
}

// read follows the log to its end, and returns the last line.
func (p *process) read(log io.Reader) (last string) {
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return last
		}
		last = string(line[:len(line)-1])
		var entry struct {
			Msg, Clients, Routes, HTTP string
			Handling                   handling
		}
		if json.Unmarshal(line, &entry) != nil {
			continue
		}
		p.mu.Lock()
		switch entry.Msg {
		case "ready":
			p.now.ready, p.now.clients, p.now.routes, p.now.http = true, entry.Clients, entry.Routes, entry.HTTP
		case "leading":
			p.now.elected = time.Now()
		case handlerStarted:
			p.now.running++
			p.handlings = append(p.handlings, entry.Handling)
		case handlerFailed:
			p.now.running--
		case handlerFinished:
			p.now.running--
			p.now.finished = entry.Handling.Began
			p.noteFinished(entry.Handling)
		}
		p.mu.Unlock()
	}
}

// end sends a signal that is meant to end the process, and returns a channel that tells when it has.
func (p *process) end(signal os.Signal) <-chan struct{} {
	p.mu.Lock()
	p.stopping = true
	p.mu.Unlock()
	_ = p.cmd.Process.Signal(signal) // fails only if it has ended already
	return p.exited
}
