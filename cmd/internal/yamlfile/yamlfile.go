// Package yamlfile reads YAML that a person wrote, and names the cause when it is not valid.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is for a file that is over its limit.
var ErrTooLarge = errors.New("the file is over the limit")

// Read gives the root of each document that is not empty. An error never holds the file's text, which may be secret.
func Read(r io.Reader, maxBytes int) (roots []*yaml.Node, _ error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), int64(maxBytes)+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%w of %d MiB", ErrTooLarge, maxBytes>>20)
	}
	lines := bytes.Split(text, []byte("\n"))
	if i := slices.IndexFunc(lines, func(line []byte) bool { return !utf8.Valid(line) }); i >= 0 {
		return nil, fmt.Errorf("line %d: the text is not UTF-8: save the file as UTF-8", i+1)
	}
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, explain(err, lines)
	}
	for _, document := range documents {
		if len(document.Content) > 0 && !IsNull(document.Content[0]) {
			roots = append(roots, document.Content[0])
		}
	}
	for _, root := range roots {
		if line := misplacedSpaceIn(root, lines); line > 0 {
			return nil, fmt.Errorf("line %d: %s", line, noBreakSpace)
		}
	}
	return roots, nil
}

// IsNull reports whether a value is null, ~ or left empty.
func IsNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// slips are what people often write on a line that YAML refuses.
var slips = []struct {
	line *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`(?i)cron:\s+[*@]`), "YAML needs quotes around a cron entry that begins with * or @: add them"},
	{regexp.MustCompile(`^ *\t`), "YAML allows no tab in an indent: use spaces"},
	{regexp.MustCompile("^```"), "this is Markdown's fence, and not YAML: remove it"},
}

const noBreakSpace = "a no-break space stands where YAML needs a plain one: type it again"

var misplacedSpace = regexp.MustCompile(`^[ -]*([\w-]+:)?\x{A0}`)

func explain(err error, lines [][]byte) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok || syntax.Mark.Line < 1 {
		return err
	}
	lines = lines[:min(syntax.Mark.Line, len(lines))]
	for _, slip := range slips {
		if slip.line.Match(lines[len(lines)-1]) {
			return fmt.Errorf("line %d: %s", len(lines), slip.fix)
		}
	}
	if i := slices.IndexFunc(lines, misplacedSpace.Match); i >= 0 {
		return fmt.Errorf("line %d: %s", i+1, noBreakSpace)
	}
	return fmt.Errorf("line %d, or just before it: not valid YAML: %s", syntax.Mark.Line, syntax.Message)
}

// misplacedSpaceIn finds a no-break space that leaves the YAML valid, and gives it another shape.
// One in quotes or in a block of text is meant.
func misplacedSpaceIn(node *yaml.Node, lines [][]byte) (line int) {
	isPlain := node.Kind == yaml.ScalarNode && node.Style == 0
	if isPlain && node.Line >= 1 && node.Line <= len(lines) && misplacedSpace.Match(lines[node.Line-1]) {
		return node.Line
	}
	for i := 0; i < len(node.Content) && line == 0; i++ {
		line = misplacedSpaceIn(node.Content[i], lines)
	}
	return line
}
