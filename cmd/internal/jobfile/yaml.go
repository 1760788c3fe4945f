package jobfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/natsched/natsched/cmd/internal/yamlfile"
	"github.com/natsched/natsched/payload"
)

// entry is one key of a mapping, with its value.
type entry struct{ key, value *yaml.Node }

func plainName(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "-", "_")
}

func unaliased(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// entriesOf gives a mapping's entries in the order of the file, and then those that it merges in with <<.
func entriesOf(node *yaml.Node) ([]entry, error) {
	return mergedEntries(node, map[*yaml.Node]bool{})
}

func mergedEntries(node *yaml.Node, visited map[*yaml.Node]bool) (entries []entry, _ error) {
	if unaliased(node).Kind != yaml.MappingNode {
		return nil, onLine(node.Line, errors.New(`names and values are expected here: write each like "name: value"`))
	}
	if node = unaliased(node); visited[node] {
		return nil, nil
	}
	visited[node] = true
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := unaliased(pair[0]), unaliased(pair[1])
		switch first, twice := lines[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case key.Kind != yaml.ScalarNode:
			return nil, onLine(key.Line, errors.New("a name is not text: put quotes around a value that has braces"))
		case twice:
			return nil, onLine(key.Line, fmt.Errorf(`%s is on line %d too: keep one, or begin a new item with "- "`, payload.Quote(key.Value), first))
		default:
			entries, lines[key.Value] = append(entries, entry{key, value}), key.Line
		}
	}
	for _, other := range merged {
		more, err := mergedEntries(other, visited)
		if err != nil {
			return nil, err
		}
		for _, e := range more {
			if _, overridden := lines[e.key.Value]; !overridden {
				entries, lines[e.key.Value] = append(entries, e), e.key.Line
			}
		}
	}
	return entries, nil
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

var errExpands = errors.New("the file's aliases expand without end, or to over 64 MiB: write the values out")

// converter turns YAML into the JSON that package payload reads, so that a file means what a request does.
type converter struct {
	room  int // Aliases can make a small file stand for a vast one.
	depth int
}

// reading says what a scalar becomes in JSON.
type reading int

const (
	asText   reading = iota // It stays as it was typed, so that the id 007 is not 7.
	asYAML                  // It has the type that YAML gives it.
	asNumber                // It is a number if it looks like one, also in quotes.
	asSwitch                // It is true or false if it says so, also as yes or no.
)

var readings = map[payload.Field]reading{
	"payload_json": asYAML, "quiet": asSwitch, "strict_order": asSwitch,
	payload.FieldMaxInFlight: asNumber, payload.FieldRate: asNumber, payload.FieldMaxPerKey: asNumber, payload.FieldRatePerKey: asNumber,
}

var switches = map[string]string{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}

func (c *converter) item(node *yaml.Node) ([]byte, error) {
	return c.object(nil, node, func(name string) (string, reading) { return plainName(name), readings[payload.Field(plainName(name))] })
}

// isLeftOut reports whether a value stands for nothing. Only in a JSON payload is null a value.
func isLeftOut(node *yaml.Node, as reading) bool {
	return as != asYAML && yamlfile.IsNull(unaliased(node))
}

func (c *converter) object(out []byte, node *yaml.Node, member func(name string) (string, reading)) ([]byte, error) {
	entries, err := entriesOf(node)
	c.room -= len(entries)
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		_, as := member(e.key.Value)
		// In {a: hello, world} the last word is a name with no value, and must not vanish.
		isStrayWord := unaliased(node).Style&yaml.FlowStyle != 0 && e.value.Value == ""
		return isLeftOut(e.value, as) && !isStrayWord
	})
	out = append(out, '{')
	for i := 0; i < len(entries) && err == nil; i++ {
		name, as := member(entries[i].key.Value)
		out, err = c.value(append(c.text(separated(out, i), name), ':'), entries[i].value, as)
	}
	return append(out, '}'), err
}

func (c *converter) value(out []byte, node *yaml.Node, as reading) (_ []byte, err error) {
	const deepest, perNode = 100, 16
	c.depth++
	defer func() { c.depth-- }()
	if c.room -= perNode; c.room < 0 || c.depth > deepest {
		return nil, errExpands
	}
	switch node = unaliased(node); node.Kind {
	case yaml.MappingNode:
		return c.object(out, node, func(name string) (string, reading) { return name, as })
	case yaml.SequenceNode:
		out = append(out, '[')
		items := slices.DeleteFunc(slices.Clone(node.Content), func(item *yaml.Node) bool { return isLeftOut(item, as) })
		c.room -= len(node.Content) - len(items)
		for i := 0; i < len(items) && err == nil; i++ {
			out, err = c.value(separated(out, i), items[i], as)
		}
		return append(out, ']'), err
	}
	switch tag := node.ShortTag(); {
	case tag == "!!binary" || !strings.HasPrefix(tag, "!!"):
		return nil, onLine(node.Line, fmt.Errorf("the tag %s is not read: write the value itself, in quotes if ! is its first character", payload.Quote(tag)))
	case (as == asNumber || as == asYAML && (tag == "!!int" || tag == "!!float")) && jsonNumber.MatchString(node.Value):
		c.room -= len(node.Value)
		return append(out, node.Value...), nil
	case as == asSwitch && switches[strings.ToLower(node.Value)] != "":
		return append(out, switches[strings.ToLower(node.Value)]...), nil
	case as != asYAML:
	case tag == "!!null":
		return append(out, "null"...), nil
	case tag == "!!bool":
		return append(out, strings.ToLower(node.Value)...), nil
	case tag == "!!int" || tag == "!!float":
		return nil, onLine(node.Line, fmt.Errorf("%s may be a number or text: write it as JSON would, or put quotes around it", payload.Quote(node.Value)))
	}
	return c.text(out, node.Value), nil
}

func (c *converter) text(out []byte, text string) []byte {
	c.room -= len(text)
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Text always encodes.
	return append(out, strings.TrimSuffix(quoted.String(), "\n")...)
}

func separated(out []byte, index int) []byte {
	if index > 0 {
		return append(out, ',')
	}
	return out
}
