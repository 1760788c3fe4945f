package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/natsched/natsched/broker/ports"
)

// NodeVerb is the hidden verb of natsched that calls [RunNode].
const NodeVerb = "bench-node"

// RunNode runs a plain nats-server from a configuration file, until stdin closes.
func RunNode(configFile string, stdin io.Reader) error {
	opts, err := server.ProcessConfigFile(configFile)
	if err != nil {
		return err
	}
	node, err := server.NewServer(opts)
	if err != nil {
		return err
	}
	node.Start()
	_, err = io.Copy(io.Discard, stdin)
	return err
}

// child is a process of ours, which can be killed and started again.
type child struct {
	program string
	args    []string
	cmd     *exec.Cmd
	log     bytes.Buffer
}

func (c *child) start(ctx context.Context) error {
	c.cmd = exec.CommandContext(ctx, c.program, c.args...)
	// The user's own NATS and natsched settings are not for these servers.
	c.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NATS") })
	c.cmd.Stderr = &c.log
	if _, err := c.cmd.StdinPipe(); err != nil {
		return err
	}
	return c.cmd.Start()
}

// run is for a process that ends by itself.
func (c *child) run(ctx context.Context) error {
	err := c.start(ctx)
	if err == nil {
		err = c.cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%w: %s", err, &c.log)
	}
	return nil
}

func (c *child) kill() {
	if c.cmd != nil && c.cmd.Process != nil {
		_ = c.cmd.Process.Kill() // It may have ended already.
		_ = c.cmd.Wait()         // The error only says that it was killed.
	}
}

func (c *child) residentMB() (float64, error) {
	p, err := process.NewProcess(int32(c.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	memory, err := p.MemoryInfo()
	if err != nil {
		return 0, err
	}
	return float64(memory.RSS) / 1e6, nil
}

func (c *child) cpuSeconds() (float64, error) {
	p, err := process.NewProcess(int32(c.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	times, err := p.Times()
	if err != nil {
		return 0, err
	}
	return times.User + times.System, nil
}

// freeAddresses finds ports that stay the same over a restart.
func freeAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		port, err := ports.Unused()
		if err != nil {
			return nil, err
		}
		addresses[i] = fmt.Sprint("127.0.0.1:", port)
	}
	return addresses, nil
}
