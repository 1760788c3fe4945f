package sim

// plantedBug changes a text that occurs once in a file. In the new text, BUG is true in the run that tries this bug.
type plantedBug struct {
	name, file, old, new string
	caughtAs             string // This matches the complaint.
}

// anyComplaint is for a bug that shows in many ways.
const anyComplaint = `[\w ]+`

// when gives an expression of a type that has one value with the bug, and another without.
func when(kind, buggy, sound string) string {
	return "func() " + kind + " { if BUG { return " + buggy + " }; return " + sound + " }()"
}

// swap plants a bug that puts another expression in the place of one.
func swap(name, file, kind, sound, buggy, caughtAs string) plantedBug {
	return plantedBug{name, file, sound, when(kind, buggy, sound), caughtAs}
}

// skip plants a bug that leaves a statement out.
func skip(name, file, statement, caughtAs string) plantedBug {
	return plantedBug{name, file, statement, "func() { if !BUG { " + statement + " } }()", caughtAs}
}

var plantedBugs = []plantedBug{
	// No job is lost, and none comes back.
	swap("fence", "memjournal/memjournal.go", "bool", "seq != j.Last()+1", "false", "fence|lost|diverged|damaged|the term ended with"),
	swap("incarnation", "../core/delivery.go", "bool", "!f.IsOf(&s)", "false", "lost|schedule"),
	swap("recheck", "../core/compaction.go", "bool", "c.jobs.At(h).Record != old.At", "false", "returned"),
	skip("stale copy", "../core/compaction.go", "job.State = c.jobs.StateOf(h)", "returned"),
	{"recall", "../delivery/firing.go", "return !f.recalled", "return BUG || !f.recalled", "returned|early|lost|shift"},
	swap("overlap", "../core/agenda.go", "bool", "a.flights.isBusy(h)", "false", "overlap|repeated|returned"),

	// Tasks that span steps.
	swap("stale read", "../index/paging.go", "bool", "version < x.evictedAt", "false", anyComplaint),
	skip("change during a checkpoint", "../index/paging.go", "x.copyForCheckpoint(h)", anyComplaint),
	skip("sweep spares nothing", "../core/agenda.go", "a.sweeper.spare(h)", anyComplaint),
	skip("request passes a sweep", "../core/core.go", "c.sweeper.overtakeNamed(r)", "overtaken|returned|diverged"),
	swap("sweep drops the rest of a slice", "../core/sweep.go", "index.Slot", "index.Earlier(before, at)", "before", "lost|returned|shift|diverged"),
	swap("refit ends after a slice", "../core/calendars.go", "bool", "len(c.slots) == c.Limits.RefitSlice", "false", "time off"),
	{"changes are placed a slice at a time", "../core/agenda.go", "batch := a.changed\n", "batch := a.changed; if BUG { batch = batch[:min(len(batch), a.Limits.Slice)] }\n", "order|key order"},

	// Order and priorities.
	swap("equal times in reverse", "../dispatch/queue.go", "bool", "a.Serial < b.Serial", "a.Serial > b.Serial", "order|key order"),
	{"order of acceptance alone", "../core/agenda.go", "dispatch.Item{Due: e.Due,", "dispatch.Item{Due: " + when("int64", "0", "e.Due") + ",", "order|key order"},
	swap("lowest priority first", "../dispatch/gate.go", "bool", "l.levels[i].priority > priority", "l.levels[i].priority < priority", "priority"),
	swap("priority is ignored", "../core/agenda.go", "int8", "int8(a.jobs.RulesOf(h).Spec.Priority)", "0", "priority"),

	// Keys, windows, rates, holds and lateness.
	{"key admits one too many", "../dispatch/key.go", "return ln.perKey\n", "return " + when("int", "ln.perKey + 1", "ln.perKey") + "\n", "key|key order"},
	swap("key is scoped by target", "../dispatch/route.go", "bool", "r.narrowest == nil || payload.Covers(each.Target, r.scope)", "false", "key|order|key order"),
	swap("widest limit on a key", "../dispatch/route.go", "int", "min(perKey, cmp.Or(each.MaxPerKey, unlimited))", "cmp.Or(each.MaxPerKey, unlimited)", "key|key order"),
	swap("window admits one too many", "../dispatch/route.go", "int", "cmp.Or(r.MaxInFlight, payload.DefaultMaxInFlight)", "cmp.Or(r.MaxInFlight, payload.DefaultMaxInFlight) + 1", "window"),
	swap("only one runner's window", "../dispatch/pool.go", "[]*gate", "append(r.windows, &each.gate)", "[]*gate{&each.gate}", "window"),
	swap("rate a tenth too high", "../dispatch/gate.go", "time.Time", "g.nextAt.Add(g.interval)", "g.nextAt.Add(g.interval * 9 / 10)", "rate"),
	swap("key has no rate", "../dispatch/dispatch.go", "time.Time", "now.Add(ln.keyInterval)", "now", "rate"),
	{"idle key forgets its rate", "../dispatch/queue.go", "for _, q := range d.idleQueues {", "for _, q := range d.idleQueues { if BUG { d.dropIfIdle(q) }", "rate"},
	skip("key stays shut", "../dispatch/dispatch.go", "d.mayOpen(&q.gate)", "late"),
	swap("leader oversleeps", "../core/core.go", "time.Time", "time.UnixMilli(wake)", "time.UnixMilli(wake + 5)", "late"),
	swap("hold is ignored", "../dispatch/route.go", "bool", "d.isOnHold(ln.Target)", "false", "held"),

	// Workers that pull.
	swap("firings on their way take no place", "../delivery/pull.go", "int", "max(request.Free-inTransit, 0)", "request.Free", "places"),
	{"a firing takes no place", "../delivery/assign.go", "r.setFree(w, w.free-1)", "r.setFree(w, " + when("int", "w.free", "w.free-1") + ")", "places"},
	swap("firing on its way counts as lost", "../delivery/pull.go", "bool", "a.sentIn > received", "false", "overlap|places|group|key|window"),
	swap("stall loses a firing early", "../delivery/silence.go", "bool", "silentFor >= f.Confirm", "silentFor >= f.Confirm/2", "overlap|attempt|key|window"),
	swap("reconnection loses a firing", "../delivery/silence.go", "bool", "w.closedThrough.Sub(w.closedFrom) >= closedLimit", "w.closedThrough.Sub(w.closedFrom) >= time.Second", "overlap|attempt|key|window|lost|pulled"),
	{"lost answer uses an attempt", "../delivery/pull.go", "r.takeBack(a, Withdrawn)", "r.takeBack(a, " + when("Verdict", "Failed", "Withdrawn") + ")", "attempt"},
	{"crashed worker keeps its firings", "../delivery/silence.go", "w.closedFrom = r.Real", "w.closedFrom = r.Real.Add(" + when("time.Duration", "time.Minute", "0") + ")", "lost worker"},
	skip("free places wake nobody", "../dispatch/pool.go", "d.mayOpen(&c.gate)", "late"),
	swap("stray request brings a worker back", "../delivery/roster.go", "bool", "number <= d.number", "false", "order|late|attempt|overlap|key"),
	swap("drain uses an attempt", "../delivery/silence.go", "bool", "w.leaving || f.Overtaken", "f.Overtaken", "attempt"),
	swap("returned firing uses an attempt", "../delivery/reply.go", "Reply", "Reply{verdict: Unsent}", "Reply{verdict: Failed}", "attempt"),
	{"late success leaves the dead", "../core/claims.go", "if current {", "if current && !(BUG && c.jobs.At(h).Is(record.FlagDead)) {", "late success"},
	swap("one group is enough", "../delivery/assign.go", "bool", "precedence[o.Verdict] >= precedence[f.worst.Verdict]", "true", "lost"),
	{"second group gets nothing", "../dispatch/pool.go", "return r.crew.groups }", "return " + when("[][]*Pool", "r.crew.groups[:1]", "r.crew.groups") + " }", "lost"},
	{"each pool is a group", "../dispatch/pool.go", "i == 0 || p.Group", "BUG || i == 0 || p.Group", "group"},
	swap("one group's claim ends a firing", "../delivery/claim.go", "bool", "c.Groups == 1", "true", "lost"),
	swap("added again beside its orphan", "../core/flights.go", "bool", "len(fs.orphanByID) == 0", "true", "overlap"),
	swap("successor does not wait", "../delivery/roster.go", "bool", "last.Workers > 0", "false", "takeover"),
	{"claim takes no key", "../core/claims.go", "ln, claim.Labels.Key,", "ln, " + when("string", `""`, "claim.Labels.Key") + ",", "key|key order"},
	swap("successor forgets an interrupt", "../core/claims.go", "bool", "c.interrupts.cover(f)", "false", "interrupt"),
	{"interrupt is sent once", "../delivery/pull.go", "a.isInterrupted() && room", "a.isInterrupted() && !(BUG && a.told) && room", "interrupt"},
	swap("throttle rests one subject", "../dispatch/dispatch.go", "*gate", "&ln.narrowest.rest", "&ln.gate", "throttle"),
	swap("throttle waits for other groups", "../delivery/assign.go", "bool", "f.groups > 1", "false", "throttle"),
	swap("shared loss kills", "../delivery/silence.go", "bool", "f.Profile.Rules.Spec.IsLastAttempt(f.Attempt)", "false", "poison"),
	swap("last to be lost seems alone", "../delivery/silence.go", "bool", "w.hadSeveral || company > 1", "company > 1", "poison"),
	swap("suspect joins one that is apart", "../delivery/assign.go", "bool", "a.losses == 0", "!a.isApart()", "poison"),
	swap("absent workers' firings are published", "../dispatch/pool.go", "bool", "slices.ContainsFunc(d.rules.Pulled, covers)", "false", "pulled"),
	skip("no copies", "../delivery/assign.go", "r.subjects.publishCopy(f)", "copy"),

	// A key's order.
	swap("next of a key does not wait for the journal", "../dispatch/key.go", "bool", "q.isBehind(Unwritten)", "false", "key order"),
	swap("change ahead of the cursor holds up nobody", "../core/keyorder.go", "bool", "kind == dispatch.Delayed && !a.isReached(h)", "!a.isReached(h)", "key order"),
	swap("retry is passed", "../dispatch/key.go", "bool", "q.isBehind(Delayed)", "false", "key order"),

	// Subscribers and streams.
	swap("doubtful flush delivers", "../delivery/publish.go", "bool", "flush.Doubtful", "false", "lost|attempt|history"),
	{"refused batch delivers", "../delivery/atomic.go", "if verdict == Delivered {", "if verdict = " + when("Verdict", "Delivered", "verdict") + "; verdict == Delivered {", "lost"},

	// Time off.
	swap("time off is ignored when sending", "../timing/timeoff.go", "bool", "p.Calendar != nil && follows(s) && !p.IsOpen(s.Due)", "false", "time off"),
	swap("retries go out in a window", "../timing/start.go", "bool", "p.Calendar == nil || s.ByHand", "p.Calendar == nil || s.ByHand || s.Failures > 0", "time off"),
	swap("backlog goes on into a window", "../core/agenda.go", "bool", "a.startsAt(h, s) > a.now", "s.Due > a.now", "time off"),
	skip("no refit", "../core/calendars.go", "c.refit(at.Handle)", "time off"),
	swap("refit passes over a replaced job", "../core/calendars.go", "*Firing", "c.flights.current(at.Handle, &s)", "c.flights.of(at.Handle)", "time off|lost"),
	{"time off ends late", "../calendar/calendar.go", "return midnight + w.from, midnight + w.to, true", "return midnight + w.from, midnight + w.to + " + when("int64", "1", "0") + ", true", "due|shift"},

	// Submissions and later changes.
	swap("add withdraws no submission", "../core/precedence.go", "bool", "status == payload.StatusDuplicate", "true", "acknowledged order"),
	swap("update overtakes a submission", "../core/precedence.go", "bool", "!p.isAhead(request.Header().After)", "true", "acknowledged order"),

	// Pauses that end by themselves.
	swap("pause ends early", "../core/pauses.go", "int64", "p.now + 1", "p.now + 500", "pause|early"),
	swap("end of a pause stays on disk", "../core/pauses.go", "bool", "side.Frontier.Time <= p.now", "false", "stuck"),

	// Shifts.
	swap("shift goes the wrong way", "../timing/shift.go", "int64", "t+by", "t-by", "shift"),
	swap("shift moves a job twice", "../core/shift.go", "bool", "s.ChangedAt() >= v.Serial", "false", "lost|early|shift"),
	skip("successor drops a shift", "../core/core.go", "c.selector.resumeShift()", "shift"),
	swap("dry run shifts", "../core/shift.go", "bool", "v.request != nil && v.request.DryRun", "false", "shift"),
	swap("shift moves the schedule", "../timing/shift.go", "int64", "cmp.Or(s.Unshifted, s.Due)", "0", "schedule|shift"),
	swap("shift starts from the adjusted time", "../timing/shift.go", "int64", "cmp.Or(s.Tick, s.Due)", "s.Due", "shift"),
	swap("second shift of a running job undoes the first", "../core/shift.go", "int64", "s.ShiftOwed+v.By", "v.By", "shift"),
}
