package jobfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/natsched/natsched/cmd/internal/yamlfile"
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
			if !yamlfile.IsNull(e.value) {
				f.Name = e.value.Value
			}
		case !slices.Contains([]string{payload.ListJobs, payload.ListCalendars, payload.ListRunners}, name):
			faults = append(faults, onLine(e.key.Line, fmt.Errorf("unknown key %s: a set has set, jobs, calendars and runners", payload.Quote(e.key.Value))))
		case e.value.Kind != yaml.SequenceNode && !yamlfile.IsNull(e.value):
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
	roots, err := yamlfile.Read(r, maxSetBytes)
	switch {
	case errors.Is(err, yamlfile.ErrTooLarge):
		return nil, fmt.Errorf("%w: split it into several sets", err)
	case err != nil:
		return nil, err
	case len(roots) == 0:
		return nil, errEmptyFile
	case len(roots) > 1:
		return nil, onLine(roots[1].Line, errors.New("a second document begins: keep one set to a file"))
	}
	return roots[0], nil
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
