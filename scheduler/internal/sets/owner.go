package sets

import (
	"context"
	"slices"
	"strings"

	"github.com/natsched/natsched/payload"
)

func (p *plan) isOwn(set string) bool { return set != "" && (set == p.set.Name || set == p.formerName) }

// checkOwner lets a set take over what belongs to none.
func (p *plan) checkOwner(kind payload.ItemKind, name, owner string) error {
	if owner == "" || p.isOwn(owner) {
		return nil
	}
	p.otherSet.Store(&owner)
	remedy := "take it out of that set first, or name this one differently"
	if kind == payload.KindCalendar {
		remedy = "use it without declaring it, or name this one differently"
	}
	return payload.Errorf(payload.CodeConflict, "%s %s belongs to set %s: %s. To rename that set, apply it with only its name changed",
		kind, payload.Quote(name), payload.Quote(owner), remedy)
}

// planRename lets a set take over another that it repeats exactly. Any other change could mean
// that two files share an id by mistake, so the conflict then stands.
func (a *Applier) planRename(ctx context.Context, set payload.Set, formerName string, conflict error) (*plan, error) {
	p := a.newPlan(set)
	p.formerName = formerName
	err := p.make(ctx)
	if isPassing(err) {
		return nil, err
	}
	if err != nil || slices.ContainsFunc(p.reply.Differences, isMoreThanRename) {
		return nil, conflict
	}
	return p, nil
}

func isMoreThanRename(d payload.Difference) bool {
	if d.Action != payload.ActionChanged {
		return d.Action != payload.ActionEnded
	}
	return slices.ContainsFunc(d.Fields, func(c payload.FieldChange) bool {
		if c.Field == payload.FieldTags {
			return !slices.Equal(ownTags(strings.Split(c.From, ",")), ownTags(strings.Split(c.To, ",")))
		}
		return c.Field != payload.FieldSet
	})
}

// ownTags are a job's tags but for its set's.
func ownTags(tags []string) []string {
	return slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return payload.SetOf([]string{tag}) != "" })
}

// underFormerName is a job as the set declared it before it was renamed.
func (p *plan) underFormerName(spec payload.Spec) (_ declaredJob, err error) {
	spec.Tags = append(ownTags(spec.Tags), payload.SetTag(p.formerName))
	job := declaredJob{spec: &spec}
	job.draft, err = p.Drafts.Declare(&spec, p.now)
	return job, err
}
