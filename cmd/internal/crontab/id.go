package crontab

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"
)

var (
	notInID = regexp.MustCompile(`[^\pL\pN]+`)
	// These only prepare the way for the program that says what an entry is for.
	preamble   = regexp.MustCompile(`^(?:(?:(?:cd|test|\[|command|\.|source) [^&;|]*(?:&&|;|\|\|)|\w+=\S*|[({]|(?:\S*/)?(?:env|nice|ionice|timeout|sh|bash|php|python3?|node|ruby|perl)\s|[-\d]\S*\s)\s*)*`)
	subcommand = regexp.MustCompile(`^[a-z][a-z_:-]*$`)
)

// assignIDs makes each id from its entry's own line, so that a job keeps its id and its pause
// wherever the line moves. Equal lines are told apart by their variables and zone.
func assignIDs(set string, jobs []job) {
	entries := map[string]int{}
	for _, j := range jobs {
		entries[j.entry]++
	}
	taken := map[string]int{}
	for i, j := range jobs {
		content := j.entry
		if entries[j.entry] > 1 {
			content += "\n" + j.zone + "\n" + j.script
		}
		digest := sha256.Sum256([]byte(content))
		id := fmt.Sprintf("%s-%s-%x", set, nameOf(j.command), digest[:4])
		if taken[id]++; taken[id] > 1 {
			id = fmt.Sprintf("%s.%d", id, taken[id])
		}
		jobs[i].id = id
	}
}

// nameOf gives a command's program, and its subcommand if it has one.
func nameOf(command string) string {
	const longest = 40
	command, _ = splitInput(command)
	program, arguments, _ := strings.Cut(preamble.ReplaceAllString(strings.Join(strings.Fields(command), " "), ""), " ")
	words := strings.TrimSuffix(path.Base(program), path.Ext(program))
	if first, _, _ := strings.Cut(arguments, " "); subcommand.MatchString(first) {
		words += " " + first
	}
	name := []rune(notInID.ReplaceAllString(words, "-"))
	return cmp.Or(strings.Trim(string(name[:min(len(name), longest)]), "-"), "job")
}
