package embedded

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// listener is one way into the server.
type listener struct {
	name    string
	host    string
	enabled bool
	guarded bool
	remedy  string
}

// checkExposure refuses a listener that strangers could use from another machine.
func checkExposure(o *server.Options) error {
	for _, l := range listeners(o) {
		if l.enabled && !l.guarded && !isLoopback(l.host) {
			return fmt.Errorf("refusing to open the %s listener on %s without authentication: listen on %s, or %s",
				l.name, l.host, loopbackHost, l.remedy)
		}
	}
	return nil
}

func listeners(o *server.Options) []listener {
	const (
		addUsers = "set up users with passwords, a token, nkeys or client certificates in the --nats-config file, with no no_auth_user"
		addPeer  = "give its block in the --nats-config file an authorization with a user and password, or tls with verify and ca_file"
		turnOff  = "turn it off, since it has no authentication of its own"
	)
	ws, mqtt, leaf := &o.Websocket, &o.MQTT, &o.LeafNode
	wsCerts := verifiesPeers(ws.TLSConfig)
	wsLogin := overrideNeedsLogin(o, ws.Username, ws.Password, ws.Token, ws.NoAuthUser)
	mqttLogin := overrideNeedsLogin(o, mqtt.Username, mqtt.Password, mqtt.Token, mqtt.NoAuthUser)
	leafLogin := leafNeedsLogin(o)
	return []listener{
		{"client", o.Host, true, clientsAuthenticate(o), addUsers},
		{"websocket", ws.Host, ws.Port != 0, wsCerts || wsLogin, addUsers},
		{"mqtt", mqtt.Host, mqtt.Port != 0, verifiesPeers(mqtt.TLSConfig) || mqttLogin, addUsers},
		{"leafnode", leaf.Host, leaf.Port != 0, verifiesPeers(leaf.TLSConfig) || leafLogin, addUsers},
		// The websocket port carries these two as well, under their own logins.
		{"mqtt over websocket", ws.Host, ws.Port != 0 && mqtt.Port != 0, wsCerts || mqttLogin, addUsers},
		{"leafnode over websocket", ws.Host, ws.Port != 0 && leaf.Port != 0, wsCerts || leafLogin && ws.NoAuthUser == "", addUsers},
		{"cluster", o.Cluster.Host, o.Cluster.Port != 0,
			verifiesPeers(o.Cluster.TLSConfig) || o.Cluster.TLSMap || o.Cluster.Username != "" && o.Cluster.Password != "", addPeer},
		{"gateway", o.Gateway.Host, o.Gateway.Port != 0,
			verifiesPeers(o.Gateway.TLSConfig) || o.Gateway.TLSMap || o.Gateway.Username != "" && o.Gateway.Password != "", addPeer},
		{"monitoring", o.HTTPHost, o.HTTPPort != 0 || o.HTTPSPort != 0, false, turnOff},
		{"profiling", o.Host, o.ProfPort != 0, false, turnOff},
	}
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func clientsAuthenticate(o *server.Options) bool {
	return verifiesPeers(o.TLSConfig) && !o.AllowNonTLS || needsLogin(o)
}

// verifiesPeers reports whether a peer needs a certificate from a named
// authority. Without one, any publicly issued certificate would pass.
func verifiesPeers(c *tls.Config) bool {
	return c != nil && c.ClientAuth == tls.RequireAndVerifyClientCert && c.ClientCAs != nil
}

func operatorMode(o *server.Options) bool {
	return len(o.TrustedOperators) > 0 || len(o.TrustedKeys) > 0
}

// hasLogins reports whether the top level of the configuration names anyone.
func hasLogins(o *server.Options) bool {
	return len(o.Users) > 0 || len(o.Nkeys) > 0 || o.Username != "" || o.Authorization != ""
}

// needsLogin reports whether the top-level authorization asks everyone for a secret.
func needsLogin(o *server.Options) bool {
	if operatorMode(o) {
		return o.DefaultSentinel == ""
	}
	return hasLogins(o) && o.NoAuthUser == "" && (o.Username == "" || o.Password != "") && !admitsByName(o)
}

// admitsByName reports whether some user's name is all it takes to get in. A
// user with no password needs a certificate instead once a listener maps them.
func admitsByName(o *server.Options) bool {
	mapsCerts := o.TLSMap || o.Websocket.TLSMap && o.Websocket.Port != 0 || o.MQTT.TLSMap && o.MQTT.Port != 0
	return slices.ContainsFunc(o.Users, func(u *server.User) bool {
		return lacksPassword(u) && (!mapsCerts || len(u.AllowedConnectionTypes) > 0)
	})
}

// overrideNeedsLogin is needsLogin for a websocket or mqtt block, whose own
// authorization replaces the top-level one, except for the list of users.
func overrideNeedsLogin(o *server.Options, user, password, token, noAuthUser string) bool {
	switch {
	case noAuthUser != "":
		return false
	case user == "" && token == "":
		return needsLogin(o)
	default:
		return (token != "" || password != "") && !admitsByName(o)
	}
}

func leafNeedsLogin(o *server.Options) bool {
	switch leaf := &o.LeafNode; {
	case leaf.Username != "":
		return leaf.Password != ""
	case leaf.Nkey != "":
		return true
	case len(leaf.Users) > 0:
		return leaf.TLSMap || !slices.ContainsFunc(leaf.Users, lacksPassword)
	default:
		return needsLogin(o)
	}
}

func lacksPassword(u *server.User) bool { return u.Password == "" }
