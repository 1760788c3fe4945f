// Package config reads the file in which serve finds each tenant's settings.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/natsched/natsched/broker/service"
	"github.com/natsched/natsched/cmd/internal/yamlfile"
	"github.com/natsched/natsched/payload"
)

const maxFileBytes = 4 << 20

// Tenant holds one tenant's settings. What is zero or nil was left out, so the
// flags of serve decide it; an empty list allows nothing.
type Tenant struct {
	Name           string
	Targets        []string
	CallbackHosts  []string
	CallbackSecret string
	MaxBytes       Bytes
	MaxJobs        Count
	HTTPToken      string
	HTTPReadToken  string
	Dialect        payload.Dialect
}

// Load returns the tenants in a YAML file, in its order. An error gives the
// line at fault, and never holds a secret.
func Load(path string) ([]Tenant, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	defer file.Close() //nolint:errcheck // only read from
	tenants, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tenants, nil
}

var errNoTenants = errors.New(`no tenant is named: put each under the key "tenants"`)

func parse(r io.Reader) ([]Tenant, error) {
	roots, err := yamlfile.Read(r, maxFileBytes)
	if err != nil {
		return nil, err
	}
	var tenants []Tenant
	for _, root := range roots {
		err := eachKey(root, func(key, value *yaml.Node) error {
			if plainKey(key) != "tenants" {
				return at(key, "unknown key %s: the file has the one key tenants", payload.Quote(key.Value))
			}
			if tenants != nil {
				return at(key, "tenants is given twice: put all tenants under one")
			}
			return eachKey(value, func(name, settings *yaml.Node) error {
				tenant, err := parseTenant(name, settings)
				tenants = append(tenants, tenant)
				return err
			})
		})
		if err != nil {
			return nil, err
		}
	}
	if tenants == nil {
		return nil, errNoTenants
	}
	return tenants, nil
}

func parseTenant(name, settings *yaml.Node) (Tenant, error) {
	t := Tenant{Name: strings.TrimSpace(name.Value)}
	if err := payload.CheckTenant(t.Name); err != nil {
		return t, at(name, "%v", err)
	}
	err := eachKey(settings, func(key, value *yaml.Node) error {
		switch plainKey(key) {
		case "targets":
			return readList(key, value, &t.Targets, payload.CheckPattern)
		case "callback_hosts":
			return readList(key, value, &t.CallbackHosts, func(host string) error {
				return service.CheckCallbacks([]string{host}, "")
			})
		case "callback_secret":
			return readValue(key, value, func(secret string) error {
				t.CallbackSecret = secret
				return service.CheckCallbacks(nil, secret)
			})
		case "max_bytes":
			return readValue(key, value, t.MaxBytes.Set)
		case "max_jobs":
			return readValue(key, value, t.MaxJobs.Set)
		case "dialect":
			return readValue(key, value, func(name string) (err error) {
				t.Dialect, err = payload.ParseDialect(name)
				return err
			})
		case "http_token":
			return readValue(key, value, func(token string) error { t.HTTPToken = token; return nil })
		case "http_read_token":
			return readValue(key, value, func(token string) error { t.HTTPReadToken = token; return nil })
		}
		return at(key, "unknown key %s: a tenant takes targets, callback_hosts, callback_secret, max_bytes, max_jobs, dialect, http_token and http_read_token",
			payload.Quote(key.Value))
	})
	return t, err
}

// plainKey lets a key be spelt as its flag is: Max-Bytes is max_bytes.
func plainKey(key *yaml.Node) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key.Value)), "-", "_")
}

func eachKey(node *yaml.Node, visit func(key, value *yaml.Node) error) error {
	if node = cmp.Or(node.Alias, node); node.ShortTag() == "!!null" {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return at(node, `expected keys here: write each as "key: value" on a line of its own`)
	}
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if first, twice := lines[plainKey(key)]; twice {
			return at(key, "%s repeats the key on line %d: keep one", payload.Quote(key.Value), first)
		}
		lines[plainKey(key)] = key.Line
		if err := visit(key, cmp.Or(value.Alias, value)); err != nil {
			return err
		}
	}
	return nil
}

func readValue(key, value *yaml.Node, set func(string) error) error {
	text := strings.TrimSpace(value.Value)
	if value.Kind != yaml.ScalarNode || value.ShortTag() == "!!null" || text == "" {
		return at(key, "%s needs a value: give one, or leave the key out", key.Value)
	}
	if err := set(text); err != nil {
		return at(value, "%s: %v", key.Value, err)
	}
	return nil
}

// readList takes a lone value as a list of one.
func readList(key, value *yaml.Node, list *[]string, check func(string) error) error {
	items := value.Content
	if value.Kind != yaml.SequenceNode {
		items = []*yaml.Node{value}
	}
	*list = []string{}
	for _, item := range items {
		err := readValue(key, cmp.Or(item.Alias, item), func(text string) error {
			*list = append(*list, text)
			return check(text)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func at(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", node.Line, fmt.Sprintf(format, args...))
}
