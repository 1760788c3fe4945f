package payload

import (
	"cmp"
	"regexp"
	"strings"
)

var (
	zonePrefix   = regexp.MustCompile(`(?i)^(?:CRON_)?TZ ?= ?["']?([^\s"']+)["']? (.+)$`)
	wrappedEntry = regexp.MustCompile(`(?i)^(?:(cron|rate|at) ?\( ?(.*?) ?\)|@(every|at) (.+))$`)
)

// unwrapEntry moves what other systems write in a cron entry's place to the fields that mean the same.
func (s *Spec) unwrapEntry() error {
	if s.Cron == "" {
		return nil
	}
	if parts := zonePrefix.FindStringSubmatch(s.Cron); parts != nil {
		named := Spec{Zone: parts[1]}
		if err := cmp.Or(CheckZone(named.Zone), tidyZone(&named)); err != nil {
			return err
		}
		if s.Zone != "" && s.Zone != named.Zone {
			return Invalid(FieldZone, "is %s, and the cron entry names %s: keep one", s.Zone, named.Zone)
		}
		s.Zone, s.Cron = named.Zone, parts[2]
	}
	parts := wrappedEntry.FindStringSubmatch(s.Cron)
	if parts == nil {
		return nil
	}
	switch form, inner := strings.ToLower(parts[1]+parts[3]), parts[2]+parts[4]; form {
	case "cron":
		if len(strings.Fields(inner)) != 6 {
			return Invalid(FieldCron, "%s needs EventBridge's six fields: minute, hour, day, month, weekday and year", Quote(s.Cron))
		}
		s.Cron, s.Dialect = "0 "+inner, "" // Seven fields are Quartz's, whose weekdays EventBridge shares.
		return nil
	case "at":
		return s.replaceEntry(FieldAt, inner)
	default:
		return s.replaceEntry(FieldPeriod, inner)
	}
}

func (s *Spec) replaceEntry(name Field, text string) error {
	if s.Get(name) != "" {
		return Invalid(name, "is given twice, since the cron entry %s is one too: keep one", Quote(s.Cron))
	}
	read := Spec{Zone: cmp.Or(s.Zone, "UTC")}
	if err := fieldNamed(name).set(&read, text); err != nil {
		return Invalid(FieldCron, "%s: %s %v", Quote(s.Cron), Quote(text), err)
	}
	s.Cron, s.Dialect = "", ""
	return s.Set(name, read.Get(name))
}

const serverSchedule = "Nats-Schedule"

// isServerTrace reports whether nats-server put a header on a message that one of its schedules fired.
func isServerTrace(header string) bool {
	return strings.EqualFold(header, "Nats-Scheduler") || strings.EqualFold(header, "Nats-Schedule-Next")
}

// addServerSchedule takes the headers with which nats-server schedules a message in a stream.
func (g *givenFields) addServerSchedule(header string, values []string) error {
	switch strings.ToLower(header[len(serverSchedule):]) {
	case "":
		g.serverEntry = true
		return g.addOurs(fieldNamed(FieldCron).header, values)
	case "-target":
		return g.addOurs(fieldNamed(FieldTarget).header, values)
	case "-time-zone":
		return g.addOurs(fieldNamed(FieldZone).header, values)
	}
	return Errorf(CodeInvalidRequest, "header %s has no counterpart here: of nats-server's, give only Nats-Schedule, -Target and -Time-Zone", Quote(header))
}

// readAsServer makes a six-field entry mean in the Unix dialect what it means to nats-server.
func (s *Spec) readAsServer() {
	const dayOfMonth, dayOfWeek = 3, 5
	words := strings.Fields(s.Cron)
	if len(words) != 6 || s.Dialect != "" || strings.ContainsAny(s.Cron, "@(=") {
		return
	}
	words[dayOfMonth], words[dayOfWeek] = closeSteps(words[dayOfMonth], "1", "31"), closeSteps(words[dayOfWeek], "0", "6")
	s.Cron, s.Dialect = strings.ReplaceAll(strings.Join(words, " "), "?", "*"), DialectUnix
}

// closeSteps gives each step its range, since to nats-server a step restricts its field, and the week ends on Saturday.
func closeSteps(field, first, last string) string {
	terms := strings.Split(field, ",")
	for i, term := range terms {
		switch start, step, stepped := strings.Cut(term, "/"); {
		case start != "*" && start != "?":
			if stepped && !strings.Contains(start, "-") {
				terms[i] = start + "-" + last + "/" + step
			}
		case stepped && step != "1":
			terms[i] = first + "-" + last + "/" + step
		default:
			return "*"
		}
	}
	return strings.Join(terms, ",")
}
