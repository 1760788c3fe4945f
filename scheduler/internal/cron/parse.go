package cron

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var macros = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

const removeCommand = "an entry holds only the schedule, and Sched-Target says where the job goes"

var (
	// No field starts or ends with a comma, or is a lone dash, so these spaces
	// cannot be the ones between fields.
	innerSpaces = strings.NewReplacer(" , ", ",", ", ", ",", " ,", ",", " - ", "-")
	hashed      = regexp.MustCompile(`^[Hh]($|[(/,])`)
	letters     = regexp.MustCompile(`[A-Z]{2,}`)
)

// parse returns an entry that lacks only its zone.
func parse(expr string, dialect Dialect) (*Entry, error) {
	dialect, err := readDialect(dialect)
	if err != nil {
		return nil, err
	}
	words, err := split(expr, dialect)
	if err != nil {
		return nil, err
	}
	candidates := []Dialect{dialect}
	switch {
	case dialect != "":
	case len(words) == 7:
		candidates = []Dialect{Quartz}
	case len(words) == 6 && slices.Contains(words, "?"):
		candidates = []Dialect{Quartz, Spring, Unix}
	default:
		candidates = []Dialect{Unix}
	}
	var first error
	for _, candidate := range candidates {
		entry, err := compile(words, candidate)
		if err == nil {
			return entry, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, explain(first, words, candidates[0])
}

func readDialect(dialect Dialect) (Dialect, error) {
	switch Dialect(strings.ToLower(strings.TrimSpace(string(dialect)))) {
	case "":
		return "", nil
	case Unix:
		return Unix, nil
	case Spring:
		return Spring, nil
	case Quartz:
		return Quartz, nil
	}
	return "", fmt.Errorf("dialect %.40q is unknown: use unix, spring or quartz, or leave it out", dialect)
}

// split returns the entry's fields as they were typed, with a macro written out.
func split(expr string, dialect Dialect) ([]string, error) {
	words := strings.Fields(innerSpaces.Replace(strings.Join(strings.Fields(expr), " ")))
	if len(words) == 0 {
		return nil, errors.New(`the entry is empty: give five to seven fields, such as "0 9 * * MON-FRI"`)
	}
	first := strings.ToLower(words[0])
	if i := slices.IndexFunc(words, hashed.MatchString); i >= 0 {
		return nil, fmt.Errorf("%q is Jenkins' way to spread jobs out: give a fixed value, and spread them with Sched-Jitter", words[i])
	}
	if !strings.HasPrefix(first, "@") {
		return words, nil
	}
	fields, known := macros[first]
	switch {
	case first == "@reboot":
		return nil, fmt.Errorf("%q names no time, and jobs outlive restarts: "+
			"have your program add a job with Sched-Delay 0 when it starts", words[0])
	case !known:
		return nil, fmt.Errorf("%q is unknown: use @hourly, @daily, @midnight, @weekly, @monthly, @yearly or @annually",
			words[0])
	case len(words) > 1:
		return nil, fmt.Errorf("%q follows %s: remove it; %s", strings.Join(words[1:], " "), first, removeCommand)
	case dialect == Quartz:
		return nil, fmt.Errorf("%q is not part of the quartz dialect: leave Sched-Dialect out or set it to unix", words[0])
	}
	return strings.Fields("0 " + fields), nil
}

// compile turns five to seven fields into the sets of values they match.
func compile(words []string, dialect Dialect) (*Entry, error) {
	if err := checkLength(words, dialect); err != nil {
		return nil, err
	}
	withoutSeconds := len(words) == 5
	if withoutSeconds {
		words = append([]string{"0"}, words...)
	}
	var matches [year + 1]match
	for position, text := range words {
		var err error
		if matches[position], err = fieldAt(position, dialect).parse(text); err != nil {
			return nil, err
		}
	}
	if dialect == Quartz && (words[dayOfMonth] == "?") == (words[dayOfWeek] == "?") {
		return nil, fmt.Errorf(`day-of-month field %q and day-of-week field %q: Quartz needs "?" in exactly one of them, `+
			"the one that does not pick the days", words[dayOfMonth], words[dayOfWeek])
	}

	restricts := func(text string) bool { return text != "?" && text[0] != '*' }
	cal := calendar{
		seconds: setOf(matches[second].values),
		minutes: setOf(matches[minute].values),
		hours:   setOf(matches[hour].values),
		months:  setOf(matches[month].values),
	}
	if len(words) > year && words[year] != "*" {
		cal.years = matches[year].values
	}
	either := dialect != Spring && restricts(words[dayOfMonth]) && restricts(words[dayOfWeek])
	if err := cal.fillDays(matches[dayOfMonth], matches[dayOfWeek], either); err != nil {
		return nil, err
	}
	return &Entry{
		calendar: cal, dialect: dialect, realTime: words[minute][0] == '*' || words[hour][0] == '*',
		words: words, matches: matches, withoutSeconds: withoutSeconds, either: either,
	}, nil
}

func checkLength(words []string, dialect Dialect) error {
	const (
		five = "minute hour day-of-month month day-of-week"
		six  = "second " + five
	)
	var fix string
	switch n := len(words); {
	case n > 7:
		fix = "give at most seven, and remove any command; " + removeCommand
	case dialect == Quartz && n < 6:
		fix = "Quartz needs six (" + six + ") and an optional year"
	case dialect == Spring && n < 6:
		fix = "Spring needs six (" + six + ")"
	case dialect != Quartz && n == 7:
		fix = "only Quartz has a year, so remove the seventh or set Sched-Dialect to quartz"
	case n < 5:
		fix = "give five (" + five + ") with spaces between, or six with seconds first"
	default:
		return nil
	}
	return fmt.Errorf("wrong number of fields (%d) in %q: %s", len(words), strings.Join(words, " "), fix)
}

// explain improves err when the entry would be right in the tool it came from.
func explain(err error, words []string, dialect Dialect) error {
	compiles := func(words []string, dialect Dialect) bool {
		_, err := compile(words, dialect)
		return err == nil
	}
	switch {
	case len(words) > 5 && looksLikeCommand(words[5]) && compiles(words[:5], Unix):
		return fmt.Errorf("day-of-week field %q is not a weekday: use SUN to SAT or, if %q is a command, remove it; %s",
			words[5], strings.Join(words[5:], " "), removeCommand)
	case len(words) != 6:
		return err
	case dialect == Quartz && compiles(words, Spring):
		return fmt.Errorf("%w; for a Spring entry, set Sched-Dialect to spring", err)
	case compiles(append([]string{"0"}, words...), Quartz):
		return fmt.Errorf("%w; six fields start with seconds, so if these end with a year, put a 0 in front", err)
	}
	return err
}

// looksLikeCommand reports whether text holds a word that no weekday explains.
func looksLikeCommand(text string) bool {
	weekdays := fieldAt(dayOfWeek, Unix)
	return slices.ContainsFunc(letters.FindAllString(strings.ToUpper(text), -1), func(word string) bool {
		_, err := weekdays.value(strings.TrimRight(word, "LC"))
		return err != nil
	})
}
