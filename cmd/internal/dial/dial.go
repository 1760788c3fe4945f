// Package dial connects to NATS with the settings that the nats command takes,
// its saved contexts included.
package dial

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/natsched/natsched/journal/jsapi"
	"github.com/synadia-io/orbit.go/natscontext"
)

// ErrUnreachable means that no NATS server answered.
var ErrUnreachable = errors.New("no NATS server answers")

// Settings say which server to use and how to log in. Each overrides what a
// context says.
type Settings struct {
	// Server holds URLs, separated by commas.
	Server string
	// Context names a context of the nats command. With no Server either, the
	// selected context is used, and failing that 127.0.0.1:4222.
	Context string

	User, Password, Token  string
	Creds, NKey            string // files
	TLSCert, TLSKey, TLSCA string // files
	TLSFirst               bool   // The TLS handshake comes before the server's greeting.
	InboxPrefix            string

	// JSDomain names a JetStream domain. Connect fills it in from a context, and JSAPIPrefix too.
	JSDomain, JSAPIPrefix string
}

// Options turns the credentials and TLS settings into connection options.
func (s Settings) Options() ([]nats.Option, error) {
	var login, options []nats.Option
	switch {
	case s.User != "":
		login = append(login, nats.UserInfo(s.User, s.Password))
	case s.Password != "":
		options = append(options, func(o *nats.Options) error { o.Password = s.Password; return nil }) // for a context's user
	}
	if s.Token != "" {
		login = append(login, nats.Token(s.Token))
	}
	if s.Creds != "" {
		login = append(login, nats.UserCredentials(s.Creds))
	}
	if s.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(s.NKey)
		if err != nil {
			return nil, fmt.Errorf("read --nkey: %w", err)
		}
		login = append(login, option)
	}
	if login != nil {
		options = append(append(options, forgetLogin), login...)
	}
	if (s.TLSCert == "") != (s.TLSKey == "") {
		return nil, errors.New("--tlscert and --tlskey go together: give both")
	}
	if s.TLSCert != "" {
		options = append(options, nats.ClientCert(s.TLSCert, s.TLSKey))
	}
	if s.TLSCA != "" {
		options = append(options, nats.RootCAs(s.TLSCA))
	}
	if s.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	if s.InboxPrefix != "" {
		options = append(options, nats.CustomInboxPrefix(s.InboxPrefix))
	}
	return options, nil
}

// forgetLogin drops a context's credentials, which would clash with others.
func forgetLogin(o *nats.Options) error {
	o.User, o.Password, o.Token, o.Nkey, o.UserJWT, o.SignatureCB = "", "", "", "", nil, nil
	return nil
}

// Connect fails if no server answers now. Once made, the connection reconnects
// for ever. No error holds a credential from a URL.
func (s *Settings) Connect(extra ...nats.Option) (*nats.Conn, error) {
	options, err := s.Options()
	if err != nil {
		return nil, err
	}
	tried := "" // stays empty if a context or a file cannot be read
	options = append(options,
		nats.Timeout(5*time.Second),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(100*time.Millisecond),
		nats.ReconnectJitter(100*time.Millisecond, 250*time.Millisecond),
		nats.PingInterval(5*time.Second), // so that a dead link is noticed within seconds
		nats.IgnoreAuthErrorAbort(),
	)
	options = append(append(options, extra...), func(o *nats.Options) error {
		if s.Server != "" {
			o.Servers = strings.FieldsFunc(s.Server, func(r rune) bool { return r == ',' || r == ' ' })
		}
		if len(o.Servers) == 0 {
			o.Servers = []string{nats.DefaultURL}
		}
		tried = Redact(o.Servers...)
		o.AsyncErrorCB = withoutRepeats(o.AsyncErrorCB)
		return nil
	})

	var nc *nats.Conn
	if s.Server != "" && s.Context == "" {
		// The selected context's credentials are not for this server.
		nc, err = nats.Connect("", options...)
	} else {
		var context natscontext.Settings
		if nc, context, err = natscontext.Connect(s.Context, options...); s.JSDomain == "" {
			s.JSDomain, s.JSAPIPrefix = context.JSDomain, context.JSAPIPrefix
		}
	}
	if err != nil {
		return nil, explain(err, tried)
	}
	return nc, nil
}

func withoutRepeats(report nats.ErrHandler) nats.ErrHandler {
	if report == nil {
		return nil
	}
	refusals := new(jsapi.Refusals)
	return func(nc *nats.Conn, sub *nats.Subscription, err error) {
		if !refusals.IsRepeat(err) {
			report(nc, sub, err)
		}
	}
}

// JetStream reaches the JetStream that the settings name.
func (s *Settings) JetStream(nc *nats.Conn) (jetstream.JetStream, error) {
	if s.JSDomain == "" && s.JSAPIPrefix != "" {
		return jetstream.NewWithAPIPrefix(nc, s.JSAPIPrefix)
	}
	return jsapi.New(nc, s.JSDomain)
}

func explain(err error, tried string) error {
	_, malformed := errors.AsType[*url.Error](err)
	switch {
	case malformed: // its text would repeat the URL
		return errors.New("the NATS server's URL is malformed: write it like nats://host:4222, and percent-encode any user and password")
	case tried == "":
		return fmt.Errorf("read the NATS connection settings: %w", err)
	case errors.Is(err, nats.ErrNoServers):
		return fmt.Errorf("%w at %s", ErrUnreachable, tried)
	case errors.Is(err, nats.ErrAuthorization):
		return fmt.Errorf("the NATS server at %s refused the login: check --user and --password, --token, --creds or --nkey, and that they have not expired", tried)
	case jsapi.IsAtConnectionLimit(err):
		return fmt.Errorf("the NATS server at %s takes no more connections: raise max_connections of the server or the account", tried)
	case jsapi.WasHungUpOn(err):
		return fmt.Errorf("the NATS server at %s closed the connection (%w): give --tlsfirst if it has handshake_first, or see whether it has reached max_connections", tried, err)
	}
	return fmt.Errorf("connect to NATS at %s: %w", tried, err)
}

// Redact lists server URLs without their users, passwords and tokens.
func Redact(urls ...string) string {
	shown := make([]string, len(urls))
	for i, text := range urls {
		shown[i] = text
		if at := strings.LastIndex(text, "@"); at >= 0 {
			shown[i] = text[at+1:]
			if scheme, _, ok := strings.Cut(text[:at], "://"); ok {
				shown[i] = scheme + "://" + shown[i]
			}
		}
	}
	return strings.Join(shown, ",")
}
