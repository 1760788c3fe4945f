package crontab

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

type variable struct{ name, value string }

// variables are those in force at a line, in the order of the crontab.
type variables []variable

func (v *variables) set(name, value string) {
	*v = append(slices.DeleteFunc(*v, func(old variable) bool { return old.name == name }), variable{name, value})
}

// script runs a command as cron does: at home, with the variables unexpanded, in their shell.
func script(vars variables, line string) string {
	var text strings.Builder
	shell := ""
	for _, v := range vars {
		fmt.Fprintf(&text, "export %s=%s\n", v.name, quoted(v.value))
		if v.name == "SHELL" && v.value != "/bin/sh" {
			shell = v.value
		}
	}
	command, input := splitInput(line)
	if shell != "" || input != "" {
		command = quoted(cmp.Or(shell, "/bin/sh")) + " -c " + quoted(command)
	}
	if input != "" {
		command = "printf %s " + quoted(input) + " | " + command
	}
	return text.String() + "cd\n" + command + "\n"
}

// splitInput follows cron, to which the first % begins standard input, each later one ends a line, and \% is a percent sign.
func splitInput(line string) (command, input string) {
	parts := []string{""}
	for _, piece := range pieces.FindAllString(line, -1) {
		switch piece {
		case "%":
			parts = append(parts, "")
		case `\%`:
			parts[len(parts)-1] += "%"
		default:
			parts[len(parts)-1] += piece
		}
	}
	if input = strings.Join(parts[1:], "\n"); input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return parts[0], input
}

var (
	pieces    = regexp.MustCompile(`\\.?|%|[^\\%]+`)
	plainWord = regexp.MustCompile(`^[\w/.:,+-]+$`)
	notInID   = regexp.MustCompile(`[^\pL\pN]+`)
	// These only prepare the way for the program that says what an entry is for.
	preamble = regexp.MustCompile(`^(?:(?:(?:cd|test|\[|command|\.|source) [^&;|]*(?:&&|;|\|\|)|\w+=\S*|[({]|(?:\S*/)?(?:env|nice|ionice|timeout|sh|bash|php|python3?|node|ruby|perl)\s|[-\d]\S*\s)\s*)*`)
)

func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// newID names a job after its program.
func (c *reader) newID(command string) string {
	const longest = 40
	command, _ = splitInput(command)
	program, _, _ := strings.Cut(preamble.ReplaceAllString(strings.Join(strings.Fields(command), " "), ""), " ")
	name := []rune(notInID.ReplaceAllString(strings.TrimSuffix(path.Base(program), path.Ext(program)), "-"))
	base := c.Set + "-" + cmp.Or(strings.Trim(string(name[:min(len(name), longest)]), "-"), "job")
	if c.ids[base]++; c.ids[base] > 1 {
		return fmt.Sprintf("%s.%d", base, c.ids[base])
	}
	return base
}
