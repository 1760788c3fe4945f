package crontab

import (
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strings"
)

var (
	firstWord = regexp.MustCompile(`^(\S+)\s+(.*)$`)
	userName  = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	// This is how a command begins when the entry has one time field too many.
	timeField = regexp.MustCompile(`^([\d*?/,-]+|(?i:SUN|MON|TUE|WED|THU|FRI|SAT)([,-]\S+)?)\s`)
	// Before a command, cronie and the BSDs take -n for no mail after a success, -q for no log and -s for no overlap.
	cronFlags = regexp.MustCompile(`^(?:-[nqs]+\s+)+`)
	// This comes before any % that begins the input.
	backslashPair = regexp.MustCompile(`^(?:[^\\%]|\\[^\\])*\\\\`)

	usualUsers = []string{"root", "www-data", "nobody", "daemon"}
	shellWords = strings.Fields("case cd command echo eval exec exit export for if printf set source test time trap ulimit umask unset until while")
)

// commandOf takes the user and cron's own flags from what follows an entry's times.
func (c *reader) commandOf(rest string) (command string, _ error) {
	words := firstWord.FindStringSubmatch(rest)
	mayNameUser := words != nil && userName.MatchString(words[1])
	switch command = rest; {
	case timeField.MatchString(rest):
		return "", errors.New("there are over five time fields, and a crontab has five: write this job in the YAML by hand")
	case c.System && !mayNameUser:
		return "", errors.New("a user and a command are expected: for a user's own crontab, leave out --system")
	case c.System:
		command = words[2]
		c.warn("the command will run as the worker's user, and not as " + words[1])
	case mayNameUser && slices.Contains(usualUsers, words[1]):
		return "", fmt.Errorf("the command begins with %q, which looks like a user: give --system", words[1])
	case mayNameUser && couldBeUser(words[1], words[2]):
		c.warn(fmt.Sprintf("%q is taken for a program, and could be a user: if it is one, give --system", words[1]))
	}
	if flags := cronFlags.FindString(command); flags != "" {
		c.warn(strings.TrimSpace(flags) + " is a flag of cron's, and is left out")
		command = command[len(flags):]
	}
	if backslashPair.MatchString(command) {
		c.warn(`\\ in a command is read as one backslash, as by Debian's cron: if yours keeps both, mend the script`)
	}
	return command, nil
}

// couldBeUser judges by this machine, which need not be the crontab's. So it is grounds only for a warning.
func couldBeUser(word, rest string) bool {
	if slices.Contains(shellWords, word) {
		return false
	}
	_, noProgram := exec.LookPath(word)
	_, noUser := user.Lookup(word)
	return noProgram != nil || noUser == nil && strings.HasPrefix(rest, "/")
}
