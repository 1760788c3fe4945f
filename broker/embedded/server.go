// Package embedded runs a nats-server inside this process, set up to keep what
// it acknowledges: JetStream is on, every write is synced to disk, and no
// second server can open the same store.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/shirou/gopsutil/v4/disk"
)

// listenTimeout bounds the wait for listeners. It starts after the store has
// been recovered, which takes as long as it takes.
const listenTimeout = time.Minute

// Config says where a server listens and keeps its data.
type Config struct {
	// Listen is the HOST:PORT for clients; port 0 picks a free one. Empty
	// means what ConfigFile says, and otherwise 127.0.0.1:4222.
	Listen string
	// NoListen opens no port for clients, which leaves only [Server.Connect].
	NoListen bool
	// Store is the data directory, created if missing. It is required.
	Store string
	// ConfigFile is an optional nats-server configuration file. It cannot
	// move the store, or turn off JetStream or syncing.
	ConfigFile string
	// NoSync acknowledges writes before they reach the disk, so a power
	// failure loses them. It is for tests and comparisons only.
	NoSync bool
	// Logger gets the server's warnings and errors, and its notices at debug
	// level. Nil means slog.Default().
	Logger *slog.Logger
}

// Server is a running nats-server. Its methods are safe for concurrent use.
type Server struct {
	nats     *server.Server
	opts     *server.Options
	store    *Store
	log      *slog.Logger
	watch    *serverLog
	logins   []login // one for each account that has JetStream
	shutdown sync.Once

	mu    sync.Mutex
	conns []*nats.Conn
}

// Start locks the store and returns once the server accepts connections.
//
// It refuses a configuration in which any listener can be reached from beyond
// loopback without authentication, before opening that listener.
func Start(cfg Config) (*Server, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	store, err := LockStore(cfg.Store)
	if err != nil {
		return nil, err
	}
	s := &Server{store: store, log: cfg.Logger}
	if err := s.start(cfg); err != nil {
		s.Shutdown()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(cfg Config) (err error) {
	if s.opts, err = serverOptions(cfg, s.store.dir); err != nil {
		return err
	}
	logins, err := addLogins(s.opts)
	if err != nil {
		return err
	}
	if s.nats, err = server.NewServer(s.opts); err != nil {
		return fmt.Errorf("configure the NATS server: %w", err)
	}
	// Only now are the options final: NewServer fills in default hosts, and
	// adds an anonymous user when just the system account has users.
	if err := checkExposure(s.opts); err != nil {
		return err
	}

	s.watch = newServerLog(s.log)
	s.nats.SetLogger(s.watch, s.opts.Debug, s.opts.Trace)
	s.nats.Start()
	if err := s.awaitListeners(s.watch); err != nil {
		return fmt.Errorf("start the NATS server: %w", err)
	}

	for _, l := range logins {
		if s.hasJetStream(l.account) {
			s.logins = append(s.logins, l)
		}
	}
	s.warnOfStrandedStreams()
	return nil
}

func (s *Server) awaitListeners(log *serverLog) error {
	for deadline := time.Now().Add(listenTimeout); time.Now().Before(deadline); {
		if err := log.failure(); err != nil {
			return err
		}
		if s.nats.ReadyForConnections(50 * time.Millisecond) {
			log.started()
			return log.failure()
		}
	}
	return errors.New("its listeners did not open within " + listenTimeout.String())
}

func (s *Server) hasJetStream(account string) bool {
	acc, err := s.nats.LookupAccount(account)
	return err == nil && acc.JetStreamEnabled()
}

// warnOfStrandedStreams covers the day accounts are added to a configuration:
// the server then passes over the old account's streams without a word.
func (s *Server) warnOfStrandedStreams() {
	root := s.nats.StoreDir()
	accounts, _ := os.ReadDir(root) // The server has just read this directory.
	for _, account := range accounts {
		streams, _ := os.ReadDir(filepath.Join(root, account.Name(), "streams"))
		if len(streams) > 0 && account.Name() != s.opts.SystemAccount && !s.hasJetStream(account.Name()) {
			s.log.Warn("the store holds streams of an account that no longer has JetStream; jobs kept there will not fire",
				"account", account.Name(), "streams", len(streams))
		}
	}
}

// URL returns the address at which clients on this machine reach the server.
func (s *Server) URL() string {
	if s.opts.TLSConfig != nil {
		return "tls://" + s.hostPort()
	}
	return "nats://" + s.hostPort()
}

func (s *Server) hostPort() string {
	host := s.opts.Host
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = loopbackHost
	}
	return net.JoinHostPort(host, strconv.Itoa(s.opts.Port))
}

// Identity returns the name of the server's store; see [Store.Identity].
func (s *Server) Identity() string { return s.store.Identity() }

// Dir returns the directory of the server's store.
func (s *Server) Dir() string { return s.store.dir }

// Disk returns the free bytes and the size of the disk that holds the store.
func (s *Server) Disk() (free, size int64, err error) {
	usage, err := disk.Usage(s.store.dir)
	if err != nil {
		return 0, 0, err
	}
	return int64(min(usage.Free, math.MaxInt64)), int64(min(usage.Total, math.MaxInt64)), nil
}

// Writable is a context that ends, with the cause, when a write to the store has
// failed. The server then takes no more for that stream until it is started again.
func (s *Server) Writable() context.Context { return s.watch.writable }

// Shutdown closes the connections made by Connect, stops the server, waits for
// it, and then unlocks the store. It may be called more than once.
func (s *Server) Shutdown() {
	s.shutdown.Do(func() {
		s.closeConns()
		if s.nats != nil {
			s.nats.Shutdown()
			s.nats.WaitForShutdown()
		}
		if err := s.store.Unlock(); err != nil {
			s.log.Error("the store stays locked until this process exits", "error", err)
		}
	})
}
