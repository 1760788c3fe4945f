// Package console serves a scheduler over HTTP: the web console, the REST API,
// Prometheus metrics and health checks.
//
// The API passes each request on over NATS, so any instance answers for any
// tenant, with the same code that answers a NATS client.
package console

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/natsched/natsched/broker/service"
)

// DefaultAddr is where the console listens unless told otherwise.
const DefaultAddr = "127.0.0.1:8422"

const (
	headerTimeout  = 10 * time.Second
	readTimeout    = 30 * time.Second
	answerTimeout  = 20 * time.Second // long enough to ride out a failover
	writeTimeout   = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Config says where the console listens and who may use it. With no token at
// all it listens on loopback only, and is open to every program on the machine.
type Config struct {
	// Addr is a HOST:PORT; port 0 picks a free one. Empty means DefaultAddr,
	// which gives way to a free port if it is taken.
	Addr string
	// Token is a bearer token that opens every tenant.
	Token string
	// TenantTokens maps a tenant to a bearer token that opens only that tenant.
	TenantTokens map[string]string
	// ReadToken and TenantReadTokens are like those two, and allow no change, pull or export.
	ReadToken        string
	TenantReadTokens map[string]string
	// CertFile and KeyFile are a certificate chain and its key, in PEM. With them the console speaks HTTPS alone.
	CertFile, KeyFile string
	// RequireToken keeps the API shut even if no token is set. Set it where
	// NATS asks for credentials, or the console would be a way around them.
	RequireToken bool
	// Hosts are further DNS names by which clients reach the console, such as
	// a proxy's. They need a token.
	Hosts []string
	// Version is shown on the page and in the metrics.
	Version string
	// Logger gets notices and HTTP errors. Nil means slog.Default().
	Logger *slog.Logger
}

// Server is a console that holds its port.
type Server struct {
	conn     connection
	listener net.Listener
	http     *http.Server
	hosts    hostRule
	keys     keyring
	tls      *tls.Config // This is nil for plain HTTP.
	version  string
	log      *slog.Logger

	closing context.Context // ends the event streams and the pulls, which only wait
	close   context.CancelFunc
	serving sync.WaitGroup
}

// Check finds the mistakes that [Listen] would, short of binding the port, so
// that they can show before anything else starts.
func (cfg Config) Check() error {
	_, err := new(Server).configure(cfg, cmp.Or(strings.TrimSpace(cfg.Addr), DefaultAddr))
	return err
}

// Listen checks cfg and binds the port. Requests wait until [Server.Serve] is called.
func Listen(cfg Config) (*Server, error) { return listen(cfg, DefaultAddr) }

func listen(cfg Config, defaultAddr string) (*Server, error) {
	s := &Server{version: cfg.Version, log: cmp.Or(cfg.Logger, slog.Default())}
	addr := cmp.Or(strings.TrimSpace(cfg.Addr), defaultAddr)
	local, err := s.configure(cfg, addr)
	if err != nil {
		return nil, err
	}
	if err := s.bind(local, addr == defaultAddr); err != nil {
		return nil, fmt.Errorf("console cannot listen on %s (choose another address with --http, or none with --http off): %w", addr, err)
	}
	if cfg.RequireToken && s.keys.empty() {
		s.log.Warn("the console, its API and /metrics are locked, because NATS requires credentials: " + howToSetToken)
	}
	if s.tls != nil {
		s.listener = tls.NewListener(s.listener, s.tls)
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.http = &http.Server{
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      readTimeout + answerTimeout + writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	return s, nil
}

// configure sets who may connect, and resolves the address to bind.
func (s *Server) configure(cfg Config, addr string) (*net.TCPAddr, error) {
	local, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("console address %q is not a HOST:PORT such as %s: %w", addr, DefaultAddr, err)
	}
	if s.keys, err = newKeyring(cfg); err != nil {
		return nil, err
	}
	if s.tls, err = loadTLS(cfg.CertFile, cfg.KeyFile); err != nil {
		return nil, err
	}
	exposed := !local.IP.IsLoopback()
	switch {
	case exposed && s.keys.empty():
		return nil, fmt.Errorf("console address %s can be reached from other machines, so it needs a token: %s, or listen on %s", addr, howToSetToken, DefaultAddr)
	case len(cfg.Hosts) > 0 && s.keys.empty():
		return nil, fmt.Errorf("console host name %q lets other machines in, so it needs a token: %s", cfg.Hosts[0], howToSetToken)
	}
	if s.hosts, err = newHostRule(addr, exposed, cfg.Hosts); err != nil {
		return nil, err
	}
	return local, nil
}

func loadTLS(certFile, keyFile string) (*tls.Config, error) {
	switch {
	case certFile == "" && keyFile == "":
		return nil, nil
	case certFile == "" || keyFile == "":
		return nil, errors.New("console TLS needs a certificate and its key: give both --http-cert and --http-key")
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("console TLS cannot use --http-cert %s with --http-key %s: %w", certFile, keyFile, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}, nil
}

func (s *Server) bind(local *net.TCPAddr, mayMove bool) (err error) {
	if s.listener, err = net.Listen("tcp", local.String()); err == nil || !mayMove {
		return err
	}
	if s.listener, err = net.Listen("tcp", (&net.TCPAddr{IP: local.IP}).String()); err == nil {
		s.log.Warn("the console's default port is taken, so it listens on another", "taken", local.String(), "url", s.URL())
	}
	return err
}

// Serve starts answering and returns at once. Call it once. Requests go out on
// nc; svc and m, which should be svc's Observer, feed /readyz and /metrics.
func (s *Server) Serve(nc *nats.Conn, svc *service.Service, m *Metrics) {
	s.conn.nc = nc
	api := &api{
		conn: &s.conn, svc: svc, keys: s.keys, version: s.version, closing: s.closing,
		metrics:  m.gatherer(svc, &s.conn, s.version),
		requests: newQuota("requests", maxRequestsPerTenant, maxRequests),
		streams:  newQuota("event streams", maxStreamsPerTenant, maxStreams),
		pulls:    newQuota("pulls", maxPullsPerTenant, maxPulls),
		repeats:  &repeats{byName: map[digest]*attempt{}},
	}
	s.http.Handler = guard(s.hosts, api.handler())
	s.serving.Go(func() {
		if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the console stopped", "error", err)
		}
	})
}

// URL is where a browser on this machine finds the console.
func (s *Server) URL() string {
	addr := *s.listener.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.tls != nil {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// Shutdown frees the port, ends the event streams and the pulls, and waits for the
// other requests. If ctx ends first it cuts them off, and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.close()
	err := s.http.Shutdown(ctx)
	if err != nil {
		err = errors.Join(err, s.http.Close())
	}
	s.serving.Wait()
	s.conn.close()
	s.listener.Close() // still open if Serve was never called
	return err
}
