package sim

import (
	"slices"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler/internal/record"
)

// anySelection is by id, by range or by target.
func (c *clients) anySelection(state payload.State) payload.Selection {
	from := c.wall().Add(c.upTo(6*sec) - 3*sec)
	sel := pick(c.world, payload.ByID(c.anyID()), payload.DueBetween(from, from.Add(c.upTo(2*sec))), payload.All())
	if sel.State = state; sel.All || c.oneIn(3) {
		sel.Target = pick(c.world, "work.*", pick(c.world, targets...))
	}
	if c.oneIn(5) {
		sel.All, sel.Tag = false, pick(c.world, "t1", "t2")
	}
	return sel
}

func (c *clients) period() time.Duration { return 200*ms + c.millis(2*sec) }

// jobIDs are few, so that requests meet. The long ones are kept apart in the index.
var jobIDs = func() (ids []string) {
	for letter := range 24 {
		ids = append(ids, string(slices.Repeat([]byte{'a' + byte(letter)}, 1+letter%3/2*40)))
	}
	return ids
}()

func (c *clients) anyTarget() string {
	if c.settings.focus == onWorkers && !c.oneIn(10) {
		return pick(c.world, "work.a", "work.b")
	}
	return pick(c.world, targets...)
}

func (c *clients) anyID() string { return pick(c.world, jobIDs...) }

func (c *clients) newOrder(id string) order {
	// Some due times are round, so that a replacement may keep its job's.
	o := order{Spec: pick(c.world,
		payload.Spec{Immediate: true}, payload.Spec{Delay: c.millis(sec)}, payload.Spec{Delay: c.millis(pick(c.world, 5*sec, 10*time.Minute))},
		payload.Spec{At: c.wall().Add(c.upTo(2 * sec)).Truncate(sec)},
		payload.Spec{Period: c.period(), Spacing: pick(c.world, payload.SpacingRate, payload.SpacingDelay)},
		pick(c.world, payload.Spec{Period: c.period(), Repeat: new(2)}, payload.Spec{Cron: "* * * * * *"}, payload.Spec{Cron: "*/2 * * * * *", Period: 300 * ms, Repeat: new(2)}),
	)}
	o.ID, o.Target, o.Attempts, o.Backoff = id, c.anyTarget(), pick(c.world, 1, 3), pick(c.world, 20*ms, 200*ms)
	o.Jitter, o.IfExists = pick(c.world, 0, 0, 100*ms), pick(c.world, "", "", "", "", "", "", payload.IfExistsKeep, payload.IfExistsFail)
	o.Key, o.Priority = pick(c.world, "", "", "k1", "k2"), pick(c.world, 0, 0, -1, 5)
	o.Tags = pick(c.world, nil, nil, []string{"t1"}, []string{"t1", "t2"})
	if isBurst := o.Cron != "" && o.Period > 0; !isBurst && c.oneIn(5) {
		o.Calendar, o.OffDay = calendarName, payload.OffDayNext
	}
	if o.Target != streamSubject && !payload.IsURL(o.Target) && c.oneIn(4) {
		o.Ack = c.settings.ack
	}
	if o.Attempts == 1 {
		o.Backoff = 0
	}
	if c.oneIn(8) {
		o.Misfire, o.Grace = payload.MisfireSkip, 150*ms
	}
	o.declared, o.Payload = c.model.declare(id)
	switch {
	case o.Period > 0 || o.Cron != "":
		if o.Misfire == "" && o.Spacing != payload.SpacingDelay && c.oneIn(2) {
			o.Misfire = payload.MisfireAll
		}
		c.recurring = append(c.recurring, o)
	case o.At.IsZero():
		o.declared.notBefore = record.CeilUnixMilli(c.wall().Add(o.Delay))
	default:
		o.declared.notBefore = o.At.UnixMilli()
	}
	return o
}
