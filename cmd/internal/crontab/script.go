package crontab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

type variable struct{ name, value string }

// variables are those in force at a line, in the order of the crontab.
type variables []variable

func (v *variables) set(name, value string) {
	*v = append(slices.DeleteFunc(*v, func(old variable) bool { return old.name == name }), variable{name, value})
}

// runEntry ends every script. Like cron, it gathers both outputs and waits until they are closed, so a
// process in the background may finish. It hides exit code 75, with which a worker would run it again.
const runEntry = `code=$({ { entry 3>&-; echo $? >&3; } 2>&1 | cat >&2; } 3>&1)
[ "$code" != 75 ] || { echo 'Its exit code was 75.' >&2; code=1; }
exit "$code"
`

// script runs a command as cron does: at home, with the variables unexpanded, in their shell.
func script(vars variables, line string) string {
	var text strings.Builder
	text.WriteString("entry() (\n")
	for _, v := range vars {
		fmt.Fprintf(&text, "  export %s=%s\n", v.name, quoted(v.value))
	}
	text.WriteString("  cd 2>/dev/null || cd /\n")
	if command, input := splitInput(line); input == "" {
		fmt.Fprintf(&text, "  \"$SHELL\" -c %s </dev/null\n", quoted(command))
	} else {
		fmt.Fprintf(&text, "  printf %%s %s | \"$SHELL\" -c %s\n", quoted(input), quoted(command))
	}
	return text.String() + ")\n" + runEntry
}

// splitInput follows Debian's cron. The first % begins standard input, and each later one ends a line.
// \% is a percent sign, and in the command \\ is one backslash.
func splitInput(line string) (command, input string) {
	command = beforeInput.FindString(line)
	input = inInput.Replace(strings.TrimPrefix(line[len(command):], "%"))
	if input != "" && !strings.HasSuffix(input, "\n") {
		input += "\n"
	}
	return inCommand.Replace(command), input
}

var (
	beforeInput = regexp.MustCompile(`^(?:\\.?|[^\\%])*`)
	inCommand   = strings.NewReplacer(`\%`, "%", `\\`, `\`)
	inInput     = strings.NewReplacer(`\%`, "%", "%", "\n")
	plainWord   = regexp.MustCompile(`^[\w/.:,+-]+$`)
)

// quoted has the shell print any byte that is not UTF-8, since YAML cannot hold it.
func quoted(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	var text strings.Builder
	for word != "" {
		r, size := utf8.DecodeRuneInString(word)
		switch {
		case r == '\'':
			text.WriteString(`'\''`)
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&text, `'"$(printf '\%o')"'`, word[0])
		default:
			text.WriteRune(r)
		}
		word = word[size:]
	}
	return "'" + text.String() + "'"
}
