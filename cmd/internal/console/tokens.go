package console

import (
	"cmp"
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
	digest   digest
	tenant   string
	readOnly bool
}

type keyring struct {
	keys     []key
	required bool
}

func newKeyring(cfg Config) (keyring, error) {
	ring := keyring{required: cfg.RequireToken}
	err := cmp.Or(ring.addAll(cfg.Token, cfg.TenantTokens, false), ring.addAll(cfg.ReadToken, cfg.TenantReadTokens, true))
	return ring, err
}

func (k *keyring) addAll(forAll string, byTenant map[string]string, readOnly bool) error {
	kind := "console token"
	if readOnly {
		kind = "read-only " + kind
	}
	if forAll != "" {
		if err := k.add(forAll, "", readOnly); err != nil {
			return fmt.Errorf("%s %w", kind, err)
		}
	}
	for _, tenant := range slices.Sorted(maps.Keys(byTenant)) {
		if err := payload.CheckTenant(tenant); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
		if err := k.add(byTenant[tenant], tenant, readOnly); err != nil {
			return fmt.Errorf("%s of tenant %s %w", kind, tenant, err)
		}
	}
	return nil
}

// add refuses a token that would give more than it seems to.
func (k *keyring) add(token, tenant string, readOnly bool) error {
	for _, other := range k.keys {
		switch {
		case other.digest != digestOf(token):
		case other.readOnly != readOnly:
			return errors.New("is also a token that may change jobs: give it a value of its own")
		case other.tenant == "":
			return errors.New("is also the token for all tenants: give the tenant its own")
		}
	}
	k.keys = append(k.keys, key{digestOf(token), tenant, readOnly})
	return checkToken(token)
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
	all      bool
	tenants  []string
	readOnly bool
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
			continue
		case key.tenant == "":
			granted.all = true
		default:
			granted.tenants = append(granted.tenants, key.tenant)
		}
		granted.readOnly = key.readOnly
	}
	if !granted.all && granted.tenants == nil {
		return granted, payload.Errorf(codeUnauthorized, "the token is not one of this console's: check that it was copied whole")
	}
	return granted, nil
}
