package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/natsched/natsched/payload"
)

// Annotations of a flag.
const (
	noteVariable   = "variable"
	noteConnection = "connection"
)

func init() { cobra.AddTemplateFunc("flagSections", flagSections) }

func flagSections(flags *pflag.FlagSet) string {
	var own, connection pflag.FlagSet
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Annotations[noteConnection] != nil {
			connection.AddFlag(flag)
		} else {
			own.AddFlag(flag)
		}
	})
	text := own.FlagUsages()
	if connection.HasFlags() {
		text += "\nConnection Flags:\n" + connection.FlagUsages()
	}
	return strings.TrimRight(text, "\n")
}

// must stops at a mistake in how a flag is declared.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// fromVariable lets an environment variable stand in for a flag. It is not made
// the flag's default, which help would print.
func fromVariable(cmd *cobra.Command, flag, variable string) {
	must(cmd.Flags().SetAnnotation(flag, noteVariable, []string{variable}))
	cmd.Flag(flag).Usage += " [$" + variable + "]"
}

// readEnvironment leaves Changed false, so that it goes on meaning "on the command line".
func readEnvironment(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || flag.Annotations[noteConnection] != nil && cmd.Flags().Changed("context") {
			return
		}
		for _, variable := range flag.Annotations[noteVariable] {
			if text := os.Getenv(variable); text != "" && err == nil {
				if err = flag.Value.Set(text); err != nil {
					err = fmt.Errorf("%s: %w", variable, err)
				}
			}
		}
	})
	return err
}

// refuseEmptyFlags keeps an unset shell variable from widening a removal or
// switching a token off.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }) {
			err = fmt.Errorf("--%s is empty: give a value, or leave the flag out", flag.Name)
		}
	})
	return err
}

// completeWords has the shell offer the keywords that a flag takes.
func completeWords[T ~string](cmd *cobra.Command, flag string, words ...T) {
	choices := make([]string, len(words))
	for i, word := range words {
		choices[i] = string(word)
	}
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// keyword finds text among the words that a flag takes, in any letter case.
func keyword[T ~string](flag, text string, words ...T) (T, error) {
	for _, word := range words {
		if strings.EqualFold(string(word), strings.TrimSpace(text)) {
			return word, nil
		}
	}
	return "", fmt.Errorf("--%s %s is not known: use one of %q", flag, payload.Quote(text), words)
}

// duration is a flag that reads durations as jobs do, days included.
type duration time.Duration

func (d *duration) Set(text string) error {
	parsed, err := payload.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // The help text leaves out a default of "0".
	}
	return payload.FormatDuration(time.Duration(*d))
}

func (*duration) Type() string { return "duration" }

// tagFlag refuses a second tag, which would otherwise replace the first in silence.
type tagFlag string

func (t *tagFlag) Set(text string) error {
	if *t != "" {
		return errors.New("a selection takes one tag: run the command once for each")
	}
	*t = tagFlag(text)
	return nil
}

func (t *tagFlag) String() string { return string(*t) }
func (*tagFlag) Type() string     { return "tag" }

// commaList gathers each use of a flag into the text that a header would give.
type commaList struct{ items []string }

func (l *commaList) Set(text string) error {
	l.items = append(l.items, text)
	return nil
}

func (l *commaList) String() string { return strings.Join(l.items, ",") }
func (*commaList) Type() string     { return "list" }

// bindAtMost leaves the limit nil unless the flag is given.
func bindAtMost(cmd *cobra.Command) func() *int {
	atMost := cmd.Flags().Int("at-most", 0, "change nothing if more than this `number` match")
	return func() *int {
		if !cmd.Flags().Changed("at-most") {
			return nil
		}
		return atMost
	}
}

var fieldAndHeader = regexp.MustCompile(`^(\w+) \(Sched-[\w-]+\)`)

// inFlagTerms names the flag where a refusal names a field and its header.
func inFlagTerms(err error) string {
	return fieldAndHeader.ReplaceAllStringFunc(err.Error(), func(match string) string {
		field, _, _ := strings.Cut(match, " ")
		return "--" + flagName(payload.Field(field))
	})
}

func flagName(field payload.Field) string { return strings.ReplaceAll(string(field), "_", "-") }
