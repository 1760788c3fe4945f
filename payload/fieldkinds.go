package payload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

func textField(name Field, header string, at func(*Spec) *string, check func(*Spec) error) field {
	return field{
		name: name, header: header, check: check,
		set:   func(s *Spec, text string) error { *at(s) = text; return nil },
		get:   func(s *Spec) string { return *at(s) },
		clear: func(s *Spec) { *at(s) = "" },
	}
}

func tidyZone(s *Spec) error {
	if s.Zone == "" {
		return nil
	}
	zone, err := s.Location()
	if err == nil {
		s.Zone = zone.String()
	}
	return err
}

func tidyCron(s *Spec) error {
	if s.Cron == "" {
		return nil
	}
	if s.Cron = strings.Join(strings.Fields(s.Cron), " "); s.Cron == "" {
		return errors.New("is blank: give an entry, or leave it out")
	}
	return nil
}

func keywordField[T ~string](name Field, header string, at func(*Spec) *T, words ...T) field {
	set := func(s *Spec, text string) error {
		i := slices.IndexFunc(words, func(word T) bool { return strings.EqualFold(string(word), text) })
		if i < 0 {
			return fmt.Errorf("is not known: use one of %q", words)
		}
		*at(s) = words[i]
		return nil
	}
	return field{
		name: name, header: header, set: set,
		get:   func(s *Spec) string { return string(*at(s)) },
		clear: func(s *Spec) { *at(s) = "" },
		check: func(s *Spec) error {
			if *at(s) == "" {
				return nil
			}
			return set(s, strings.TrimSpace(string(*at(s))))
		},
	}
}

func durationField(name Field, header string, least time.Duration, at func(*Spec) *time.Duration) field {
	inRange := func(d time.Duration) error {
		switch {
		case d < 0:
			return errNegative
		case d < least:
			return fmt.Errorf("is too short: give %s or more", least)
		case d > MaxAhead:
			return errTooLong
		case name == FieldPeriod && d%time.Millisecond != 0:
			return errors.New("is not a whole number of milliseconds: round it")
		}
		return nil
	}
	return field{
		name: name, header: header,
		set: func(s *Spec, text string) (err error) {
			if *at(s), err = ParseDuration(text); err != nil {
				return err
			}
			return inRange(*at(s))
		},
		get: func(s *Spec) string {
			if *at(s) == 0 {
				return ""
			}
			return FormatDuration(*at(s))
		},
		clear: func(s *Spec) { *at(s) = 0 },
		check: func(s *Spec) error {
			if *at(s) == 0 {
				return nil
			}
			return inRange(*at(s))
		},
	}
}

// delayField differs from other durations in that zero is a value.
func delayField() field {
	f := durationField(FieldDelay, "Sched-Delay", 0, func(s *Spec) *time.Duration { return &s.Delay })
	set, get := f.set, f.get
	f.set = func(s *Spec, text string) error {
		err := set(s, text)
		s.Immediate = s.Delay == 0
		return err
	}
	f.get = func(s *Spec) string {
		if s.Immediate && s.Delay == 0 {
			return "0s"
		}
		return get(s)
	}
	f.clear = func(s *Spec) { s.Delay, s.Immediate = 0, false }
	return f
}

func timeField(name Field, header string, at func(*Spec) *time.Time) field {
	return field{
		name: name, header: header,
		set: func(s *Spec, text string) error {
			if name == FieldAt && s.Zone == "" && (!s.Every.IsZero() || s.Calendar != "") {
				s.Zone = zoneNamedIn(text) // Intervals and time off are in the local time of the start.
			}
			zone, err := s.namedZone()
			if err != nil {
				return err
			}
			written, err := parseWithOffset(text, zone)
			if *at(s) = written.UTC(); name == FieldAt && err == nil {
				s.adoptOffset(written)
			}
			return err
		},
		get: func(s *Spec) string {
			if at(s).IsZero() {
				return ""
			}
			return FormatTime(*at(s))
		},
		clear: func(s *Spec) { *at(s) = time.Time{} },
		check: func(s *Spec) error {
			switch t := *at(s); {
			case t.IsZero():
			case t.Unix() < 0:
				return errTooOld
			case t.UTC().Year() > 9999:
				return errTooLate
			}
			return nil
		},
	}
}

var errNotCount = fmt.Errorf("is not a whole number from 1 to %d", math.MaxInt32)

func countField(name Field, header string, at func(*Spec) *int) field {
	return field{
		name: name, header: header, bare: true,
		set: func(s *Spec, text string) error {
			n, err := strconv.ParseInt(text, 10, 32)
			if err != nil || n < 1 {
				return errNotCount
			}
			*at(s) = int(n)
			return nil
		},
		get: func(s *Spec) string {
			if *at(s) == 0 {
				return ""
			}
			return strconv.Itoa(*at(s))
		},
		clear: func(s *Spec) { *at(s) = 0 },
		check: func(s *Spec) error {
			if *at(s) < 0 || *at(s) > math.MaxInt32 {
				return errNotCount
			}
			return nil
		},
	}
}

func repeatField() field {
	errNotRepeat := fmt.Errorf(`is not a count: give a whole number up to %d, or "forever"`, math.MaxInt32)
	return field{
		name: FieldRepeat, header: "Sched-Repeat", bare: true,
		set: func(s *Spec, text string) error {
			if strings.EqualFold(text, "forever") {
				s.Repeat = new(Forever)
				return nil
			}
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n > math.MaxInt32 {
				return errNotRepeat
			}
			s.Repeat = new(int(max(n, Forever)))
			return nil
		},
		get: func(s *Spec) string {
			if s.Repeat == nil {
				return ""
			}
			return strconv.Itoa(max(*s.Repeat, Forever))
		},
		clear: func(s *Spec) { s.Repeat = nil },
		check: func(s *Spec) error {
			if s.Repeat != nil && *s.Repeat > math.MaxInt32 {
				return errNotRepeat
			}
			return nil
		},
	}
}

func boolField(name Field, header string, at func(*Spec) *bool) field {
	return field{
		name: name, header: header, bare: true,
		set: func(s *Spec, text string) (err error) {
			if *at(s), err = strconv.ParseBool(strings.ToLower(text)); err != nil {
				return errors.New("is not known: use true or false")
			}
			return nil
		},
		get: func(s *Spec) string {
			if *at(s) {
				return "true"
			}
			return ""
		},
		clear: func(s *Spec) { *at(s) = false },
	}
}
