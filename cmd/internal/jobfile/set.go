package jobfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/natsched/natsched/payload"
)

const (
	maxSetBytes = 8 << 20
	// mostFaults is as many of a file's as are reported together.
	mostFaults = 20
)

// SetFile is a set as a YAML file declares it.
type SetFile struct {
	payload.Set
	top   []entry
	items map[string][]*yaml.Node // These are by the name of their list.
}

// ReadSet reads YAML, and so JSON too. binary allows a base64 payload that is not text.
func ReadSet(r io.Reader, binary bool) (*SetFile, error) {
	root, err := readDocument(r)
	if err != nil {
		return nil, err
	}
	f := &SetFile{items: map[string][]*yaml.Node{}}
	if f.top, err = entriesOf(root); err != nil {
		return nil, err
	}
	var faults []error
	converter := &converter{room: 8 * maxSetBytes}
	for _, e := range f.top {
		switch name := plainName(e.key.Value); {
		case strings.HasPrefix(name, "x_"): // It is there for its anchors.
		case name == string(payload.FieldSet):
			f.Name = e.value.Value
		case !slices.Contains([]string{payload.ListJobs, payload.ListCalendars, payload.ListRunners}, name):
			faults = append(faults, onLine(e.key.Line, fmt.Errorf("unknown key %s: a set has set, jobs, calendars and runners", payload.Quote(e.key.Value))))
		case e.value.Kind != yaml.SequenceNode && !isNull(e.value):
			faults = append(faults, onLine(e.key.Line, fmt.Errorf(`%s is not a list: begin each item with "- "`, name)))
		default:
			for _, item := range e.value.Content {
				if err := f.readItem(name, item, converter, binary); errors.Is(err, errExpands) {
					return nil, err
				} else if err != nil && len(faults) < mostFaults {
					faults = append(faults, err)
				}
			}
		}
	}
	return f, errors.Join(faults...)
}

var errEmptyFile = errors.New(`the file is empty, so nothing was changed: it needs at least a line such as "set: billing"`)

func readDocument(r io.Reader) (*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(withoutByteOrderMark(r), maxSetBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSetBytes {
		return nil, errors.New("the file is over the limit of 8 MiB: split it into several sets")
	}
	if i := slices.IndexFunc(bytes.Split(text, []byte("\n")), func(line []byte) bool { return !utf8.Valid(line) }); i >= 0 {
		return nil, onLine(i+1, errors.New("the text is not UTF-8: save the file as UTF-8"))
	}
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, explainYAML(err, text)
	}
	documents = slices.DeleteFunc(documents, func(d yaml.Node) bool { return len(d.Content) == 0 || isNull(d.Content[0]) })
	switch len(documents) {
	case 0:
		return nil, errEmptyFile
	case 1:
		return documents[0].Content[0], nil
	}
	return nil, onLine(documents[1].Line, errors.New("a second document begins: keep one set to a file"))
}

// slips are what people often write on a line that YAML refuses.
var slips = []struct {
	line *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`(?i)cron:\s+[*@]`), "YAML needs quotes around a cron entry that begins with * or @: add them"},
	{regexp.MustCompile(`^ *\t`), "YAML allows no tab in an indent: use spaces"},
	{regexp.MustCompile("^```"), "this is Markdown's fence, and not YAML: remove it"},
}

var misplacedSpace = regexp.MustCompile(`^[ -]*(\w+:)?\x{A0}`)

func explainYAML(err error, text []byte) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok || syntax.Mark.Line < 1 {
		return err
	}
	lines := bytes.Split(text, []byte("\n"))
	lines = lines[:min(syntax.Mark.Line, len(lines))]
	for _, slip := range slips {
		if slip.line.Match(lines[len(lines)-1]) {
			return onLine(len(lines), errors.New(slip.fix))
		}
	}
	if i := slices.IndexFunc(lines, misplacedSpace.Match); i >= 0 {
		return onLine(i+1, errors.New("a no-break space stands where YAML needs a plain one: type it again"))
	}
	return fmt.Errorf("line %d, or just before it: not valid YAML: %s", syntax.Mark.Line, syntax.Message)
}

func (f *SetFile) readItem(list string, item *yaml.Node, c *converter, binary bool) error {
	encoded, err := c.item(item)
	if err != nil {
		return err
	}
	f.items[list] = append(f.items[list], item)
	switch list {
	case payload.ListCalendars:
		_, err = decodeOnto(&f.Calendars, encoded)
	case payload.ListRunners:
		_, err = decodeOnto(&f.Runners, encoded)
	default:
		var job payload.Spec
		if job, err = decodeOnto(&f.Jobs, encoded); err == nil && !binary {
			err = checkText(encoded, job.Payload)
		}
	}
	if err != nil {
		return onLine(lineOf(item, err), err)
	}
	return nil
}

func decodeOnto[T any](list *[]T, encoded []byte) (item T, err error) {
	err = payload.Decode(encoded, &item)
	*list = append(*list, item)
	return item, err
}

var itemPlace = regexp.MustCompile(`^(jobs|calendars|runners)\[(\d{1,9})\]: `)

// Locate gives the line that a refusal of the set is about.
func (f *SetFile) Locate(refusal error) error {
	place := itemPlace.FindStringSubmatch(refusal.Error())
	if place == nil {
		if line := fieldLine(f.top, refusal); line > 0 {
			return onLine(line, refusal)
		}
		return refusal
	}
	index, _ := strconv.Atoi(place[2])
	if index >= len(f.items[place[1]]) {
		return refusal
	}
	return onLine(lineOf(f.items[place[1]][index], refusal), errors.New(refusal.Error()[len(place[0]):]))
}

// lineOf is the line of the field that a refusal names, or else the item's first.
func lineOf(item *yaml.Node, refusal error) int {
	entries, _ := entriesOf(item) // It has been read before.
	if line := fieldLine(entries, refusal); line > 0 {
		return line
	}
	return item.Line
}

func fieldLine(entries []entry, refusal error) int {
	for _, e := range entries {
		name := plainName(e.key.Value)
		if errors.Is(refusal, payload.Invalid(payload.Field(name), "")) || strings.Contains(refusal.Error(), "unknown field "+payload.Quote(name)) {
			return e.key.Line
		}
	}
	return 0
}
