package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

const howToSetToken = "start natsched serve with --http-token, or with NATSCHED_HTTP_TOKEN set"

// digest stands in for a token, so that comparing does not give away its length.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(strings.TrimSpace(token))) }

// key is a token and the tenant it opens; with no tenant it opens all.
type key struct {
	digest digest
	tenant string
}

type keyring struct {
	keys     []key
	required bool
}

func newKeyring(cfg Config) (keyring, error) {
	ring := keyring{required: cfg.RequireToken}
	if cfg.Token != "" {
		if err := checkToken(cfg.Token); err != nil {
			return ring, fmt.Errorf("console token %w", err)
		}
		ring.keys = append(ring.keys, key{digest: digestOf(cfg.Token)})
	}
	for _, tenant := range slices.Sorted(maps.Keys(cfg.TenantTokens)) {
		token := cfg.TenantTokens[tenant]
		if err := payload.CheckTenant(tenant); err != nil {
			return ring, fmt.Errorf("console token: %w", err)
		}
		if err := checkToken(token); err != nil {
			return ring, fmt.Errorf("console token of tenant %s %w", tenant, err)
		}
		if digestOf(token) == digestOf(cfg.Token) {
			return ring, fmt.Errorf("console token of tenant %s is also the token for all tenants: give the tenant its own", tenant)
		}
		ring.keys = append(ring.keys, key{digestOf(token), tenant})
	}
	return ring, nil
}

func checkToken(token string) error {
	token = strings.TrimSpace(token)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("is blank, or is not printable ASCII: make one with `openssl rand -hex 32`")
	}
	return nil
}

func (k keyring) empty() bool { return len(k.keys) == 0 }

// grant is what a caller may see and change.
type grant struct {
	all     bool
	tenants []string
}

func (g grant) covers(tenant string) bool { return g.all || slices.Contains(g.tenants, tenant) }

// admit compares the request's token with every key, in constant time.
func (k keyring) admit(r *http.Request) (grant, error) {
	if k.empty() {
		if k.required {
			return grant{}, payload.Errorf(codeUnauthorized, "NATS requires credentials, so the console needs a token, and none is set: %s", howToSetToken)
		}
		return grant{all: true}, nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return grant{}, payload.Errorf(codeUnauthorized, `a token is needed: send it in the header "Authorization: Bearer TOKEN"`)
	}
	var granted grant
	given := digestOf(token)
	for _, key := range k.keys {
		switch {
		case subtle.ConstantTimeCompare(given[:], key.digest[:]) == 0:
		case key.tenant == "":
			granted.all = true
		default:
			granted.tenants = append(granted.tenants, key.tenant)
		}
	}
	if !granted.all && granted.tenants == nil {
		return granted, payload.Errorf(codeUnauthorized, "the token is not one of this console's: check that it was copied whole")
	}
	return granted, nil
}
