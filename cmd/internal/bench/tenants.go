package bench

import (
	"fmt"
	"net/http"
	"time"
)

var (
	rowTenantsReady   = &measure{"1,000 new tenants are ready", seconds, "", 20}
	rowTenantsRestart = &measure{"The same after kill -9", seconds, "", 20}
	rowTenantMemory   = &measure{"Memory of an idle tenant", megabytes, "", 1.05}
	rowTenantsCPU     = &measure{"1,000 idle tenants use", ofACore, "", 10}
)

// measureTenants counts the embedded server in, and takes off the memory of an instance with one tenant.
func measureTenants(r *run) error {
	const settle, span = 40 * time.Second, 20 * time.Second
	return r.with(func(c *contender) error {
		serve, tenants := c.children[0], c.count(1000)
		alone, err := serve.residentMB()
		if err != nil {
			return err
		}
		for i := range tenants - 1 {
			serve.args = append(serve.args, "--tenant", fmt.Sprint("t", i))
		}
		serve.args = append(serve.args, "--tenant", c.tenant)
		if err := c.restartUntilReady(rowTenantsReady); err != nil {
			return err
		}
		if err := c.sleepUntil(time.Now().Add(settle)); err != nil {
			return err
		}
		before, err := serve.cpuSeconds()
		if err != nil {
			return err
		}
		if err := c.sleepUntil(time.Now().Add(span)); err != nil {
			return err
		}
		after, err := serve.cpuSeconds()
		if err != nil {
			return err
		}
		resident, err := serve.residentMB()
		if err != nil {
			return err
		}
		c.record(rowTenantsCPU, true, 100*(after-before)/span.Seconds())
		c.record(rowTenantMemory, true, (resident-alone)/float64(tenants-1))
		return c.restartUntilReady(rowTenantsRestart)
	}, natsched)
}

func (c *contender) restartUntilReady(row *measure) error {
	c.stop()
	began := time.Now()
	if err := c.start(); err != nil {
		return err
	}
	if err := c.awaitReady(c.http); err != nil {
		return err
	}
	c.record(row, true, time.Since(began).Seconds())
	return nil
}

func (r *run) awaitReady(address string) error {
	return r.await(func() error {
		request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, "http://"+address+"/readyz", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the instance is not ready: %s", response.Status)
		}
		return nil
	})
}
