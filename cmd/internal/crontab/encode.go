package crontab

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

const heading = `# Each payload is a script. Run them with: natsched work %s --concurrency 16 -- sh
#
# Unlike cron:
# - A job's runs never overlap. A time that passes during a run is dropped, unless the run ends within a minute of it.
# - Commands also get the worker's environment, and its PATH unless the crontab sets one.
# - Output goes to the worker's standard error, and is not mailed.`

func (c *reader) encode() ([]byte, error) {
	jobs := &yaml.Node{Kind: yaml.SequenceNode}
	for _, j := range c.jobs {
		item := &yaml.Node{Kind: yaml.MappingNode, HeadComment: comment(j.comments)}
		put(item, string(payload.FieldID), text(j.id))
		put(item, string(payload.FieldTarget), text(c.Target))
		put(item, string(payload.FieldCron), text(j.cron))
		put(item, string(payload.FieldZone), text(j.zone))
		// Cron neither makes up for a missed time nor tries again.
		put(item, string(payload.FieldMisfire), text(string(payload.MisfireSkip)))
		put(item, string(payload.FieldAttempts), &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: "1"})
		put(item, "payload_text", text(j.script))
		jobs.Content = append(jobs.Content, item)
	}
	set := &yaml.Node{Kind: yaml.MappingNode}
	put(set, string(payload.FieldSet), text(c.Set))
	put(set, payload.ListJobs, jobs)
	return yaml.Dump(&yaml.Node{
		Kind: yaml.DocumentNode, Content: []*yaml.Node{set}, FootComment: comment(c.comments),
		HeadComment: fmt.Sprintf(heading, quoted(c.Target)),
	}, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// comment spells out the characters that YAML forbids, or takes for the end of a line.
func comment(lines []string) string { return show.Lines(strings.Join(lines, "\n")) }

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func put(mapping *yaml.Node, key string, value *yaml.Node) {
	mapping.Content = append(mapping.Content, text(key), value)
}
