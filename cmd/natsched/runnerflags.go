package main

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/natsched/natsched/payload"
)

// bindRunner declares the settings that register and work share.
func bindRunner(cmd *cobra.Command, runner *payload.Runner) {
	flags := cmd.Flags()
	flags.Var((*duration)(&runner.Ack), "ack", "how long a firing may go unanswered before it is retried (default 30s)")
	flags.IntVar(&runner.MaxInFlight, "max-in-flight", 0, "highest `number` of firings under way at once (default: the workers' places, or 256 for subscribers)")
	flags.Var((*rateFlag)(&runner.Rate), "rate", "highest rate of firings over all workers, such as 5/s, 15/m or 100/h (default: no limit)")
	flags.IntVar(&runner.MaxPerKey, "max-per-key", 0, "highest `number` of firings of one key under way at once (default 1)")
	flags.Var((*rateFlag)(&runner.RatePerKey), "rate-per-key", "highest rate of firings of one key (default: no limit)")
	flags.Var((*switchFlag)(&runner.StrictOrder), "strict-order", "keep a key's later firings waiting while one is retried; --strict-order=false lets them pass (default true)")
	cmd.Flag("strict-order").NoOptDefVal = "true"
}

// rateFlag holds firings a second.
type rateFlag float64

func (r *rateFlag) Set(text string) error {
	perSecond, err := payload.ParseRate(text)
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	*r = rateFlag(perSecond)
	return nil
}

func (r *rateFlag) String() string { return strconv.FormatFloat(float64(*r), 'g', -1, 64) }
func (*rateFlag) Type() string     { return "rate" }

// switchFlag is a boolean that leaves its setting alone unless it is given.
type switchFlag payload.Switch

func (s *switchFlag) Set(text string) error {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return errors.New("it is neither true nor false")
	}
	*s = switchFlag(payload.SwitchOf(on))
	return nil
}

func (s *switchFlag) String() string { return payload.Switch(*s).String() }
func (*switchFlag) Type() string     { return "bool" }
