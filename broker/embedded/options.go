package embedded

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	loopbackHost = "127.0.0.1"

	// The server's own limit is three quarters of the disk space it finds on
	// start. That refuses a bucket whose byte limit is larger, and after a
	// restart on a fuller disk it can refuse even the writes that free space.
	// Tenants' budgets bound the store instead.
	defaultMaxStore = 1 << 50

	// The server drops a connection, and all that is queued for it, at this
	// backlog. Its own 64 MiB is within reach of a burst of large jobs.
	defaultMaxPending = 256 << 20

	// The server's own two seconds can pass on a busy machine.
	defaultAuthTimeoutSeconds = 10
)

// serverOptions lays what the scheduler depends on over the configuration file.
func serverOptions(cfg Config, storeDir string) (*server.Options, error) {
	opts := &server.Options{}
	if cfg.ConfigFile != "" {
		var err error
		if opts, err = server.ProcessConfigFile(cfg.ConfigFile); err != nil {
			return nil, fmt.Errorf("read NATS configuration %s: %w", cfg.ConfigFile, err)
		}
	}

	if listen := strings.TrimSpace(cfg.Listen); listen != "" {
		var err error
		if opts.Host, opts.Port, err = parseListen(listen); err != nil {
			return nil, err
		}
	}
	opts.Host = cmp.Or(opts.Host, loopbackHost)

	if opts.StoreDir != "" && !sameDir(opts.StoreDir, storeDir) {
		return nil, fmt.Errorf("%s sets store_dir to %s, but the store is %s: remove store_dir, or give the same directory to --store",
			cfg.ConfigFile, opts.StoreDir, storeDir)
	}
	opts.StoreDir = storeDir
	opts.JetStream = true
	opts.NoSigs = true
	opts.DontListen = cfg.NoListen

	if !cfg.NoSync && !opts.SyncAlways {
		if opts.SyncInterval != 0 {
			cfg.Logger.Warn("sync_interval is overridden: every write is synced before it is acknowledged", "file", cfg.ConfigFile)
		}
		opts.SyncAlways = true
	}

	if opts.JetStreamMaxStore <= 0 {
		opts.JetStreamMaxStore = defaultMaxStore
	}
	opts.MaxPending = cmp.Or(opts.MaxPending, defaultMaxPending)
	opts.AuthTimeout = cmp.Or(opts.AuthTimeout, opts.TLSTimeout+defaultAuthTimeoutSeconds)
	return opts, nil
}

// parseListen returns a host and port as the server's options spell them.
func parseListen(listen string) (string, int, error) {
	host, portText, splitErr := net.SplitHostPort(listen)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return "", 0, fmt.Errorf("listen address %q is not HOST:PORT with a port up to 65535, such as 127.0.0.1:4222", listen)
	}
	return cmp.Or(host, server.DEFAULT_HOST), cmp.Or(int(port), server.RANDOM_PORT), nil
}

func sameDir(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
