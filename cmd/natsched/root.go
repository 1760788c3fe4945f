package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func init() { cobra.EnableCommandSorting = false }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "natsched",
		Short: "Schedule NATS messages and HTTP callbacks for later",
		Example: `  natsched serve
  natsched work orders.timeout -- cat
  natsched add orders.timeout '{"order":7}' --delay 30s`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmptyFlags(cmd); err != nil {
				return err
			}
			return readEnvironment(cmd)
		},
	}
	root.SetFlagErrorFunc(usageError)
	root.SetUsageTemplate(usageTemplate(root))
	addGroup(root, "Jobs", addCommand(), batchCommand(), applyCommand(), listCommand(), getCommand(), whyCommand(), updateCommand(), removeCommand(),
		pauseCommand(), resumeCommand(), shiftCommand(), runCommand(), nextCommand())
	addGroup(root, "Calendars", setCalendarCommand(), calendarsCommand(), removeCalendarCommand())
	addGroup(root, "Firings", workCommand(), watchCommand(), historyCommand(), retryCommand(), replayCommand(),
		registerCommand(), unregisterCommand(), runnersCommand())
	addGroup(root, "Operation", serveCommand(), statsCommand(), standbyCommand(), startCommand(),
		exportCommand(), importCommand(), backupCommand(), restoreCommand(), moveCommand(), journalCommand(), lockCommand(), benchCommand())
	root.AddCommand(benchNodeCommand())
	return root
}

func addGroup(root *cobra.Command, title string, verbs ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, verb := range verbs {
		verb.GroupID = title
		root.AddCommand(verb)
	}
}

// usageTemplate lists the connection flags, which most verbs share, after a verb's own.
func usageTemplate(root *cobra.Command) string {
	return strings.Replace(root.UsageTemplate(), "{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}", "{{flagSections .LocalFlags}}", 1)
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nRun '%s --help' for usage", err, cmd.CommandPath())
}

// takes checks the number of arguments.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, fmt.Errorf("an argument is missing: write natsched %s", cmd.Use))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("too many arguments: write natsched %s, with quotes around text that has spaces", cmd.Use))
		}
		return nil
	}
}

// takesProgram checks for one argument, then "--" and a program.
func takesProgram(cmd *cobra.Command, args []string) error {
	if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
		return usageError(cmd, fmt.Errorf("the command to run goes after \"--\": write natsched %s", cmd.Use))
	}
	return nil
}
