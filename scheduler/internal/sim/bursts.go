package sim

import (
	"fmt"
	"slices"

	"github.com/natsched/natsched/payload"
)

// addBurst makes a backlog in which order shows: jobs that are due together or nearly so, with few targets, keys and priorities.
func (c *clients) addBurst(t *term) {
	at := c.wall().Add(c.upTo(sec) - 200*ms).Truncate(ms)
	someTargets := pick(c.world, []string{c.anyTarget()}, []string{"work.a", "work.b"})
	keys := pick(c.world, []string{""}, []string{""}, []string{"k1"}, []string{"", "k1", "k2"})
	priorities := pick(c.world, []int{0}, []int{-1, 0, 5})
	calendar := pick(c.world, "", "", "", calendarName)
	size := 4 + c.rand.IntN(8)
	if c.settings.focus == onStream && c.oneIn(4) {
		// Only so many at once go as an atomic batch.
		size, someTargets, keys, calendar = len(jobIDs), []string{streamSubject}, []string{""}, ""
	}
	var orders []order
	for _, i := range c.rand.Perm(len(jobIDs))[:size] {
		o := order{Spec: payload.Spec{
			ID: jobIDs[i], At: at.Add(pick(c.world, 0, 0, ms, 5*ms)), Attempts: 1, Calendar: calendar,
			Target: pick(c.world, someTargets...), Key: pick(c.world, keys...), Priority: pick(c.world, priorities...),
		}}
		if calendar != "" {
			o.OffDay = payload.OffDayNext
		}
		o.declared, o.Payload = c.model.declare(o.ID)
		o.declared.notBefore = o.At.UnixMilli()
		c.allow(o.declared)
		orders = append(orders, o)
	}
	c.add(t, orders...)
}

// addLasting gives workers jobs whose ids no other request uses. The others are mostly replaced before a lost worker is given up.
func (c *clients) addLasting(t *term) {
	orders := make([]order, 1+c.rand.IntN(3))
	for i := range orders {
		o := order{Spec: payload.Spec{
			ID: fmt.Sprint("lasting", len(c.model.declarations)), Immediate: true, Attempts: pick(c.world, 1, 1, 3),
			Target: pick(c.world, "work.a", "work.b"), Key: pick(c.world, "", "", "k1", "k3"), Ack: pick(c.world, 0, c.settings.ack),
		}}
		if o.Attempts > 1 {
			o.Backoff = 50 * ms
		}
		o.declared, o.Payload = c.model.declare(o.ID)
		o.declared.poisonous = c.oneIn(30 / o.Attempts)
		c.allow(o.declared)
		orders[i] = o
	}
	c.add(t, orders...)
}

// keepSome leaves some kinds of change out of a seed. Together they keep undoing each other, and no backlog or limit would last.
func (c *clients) keepSome(changes ...func(*term)) []func(*term) {
	return slices.DeleteFunc(changes, func(func(*term)) bool { return c.oneIn(3) })
}
