package payload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// backoffField is one duration, which doubles, or a list of them.
func backoffField() field {
	one := durationField(FieldBackoff, "Sched-Backoff", time.Millisecond, func(s *Spec) *time.Duration { return &s.Backoff })
	f := one
	f.list = true
	f.clear = func(s *Spec) { s.Backoff, s.Backoffs = 0, nil }
	f.set = func(s *Spec, text string) error {
		if f.clear(s); !strings.Contains(text, ",") {
			return one.set(s, text)
		}
		for item := range strings.SplitSeq(text, ",") {
			var each Spec
			if err := one.set(&each, strings.TrimSpace(item)); err != nil {
				return fmt.Errorf("holds %s, which %w", Quote(item), err)
			}
			s.Backoffs = append(s.Backoffs, each.Backoff)
		}
		return checkBackoffs(s)
	}
	f.get = func(s *Spec) string {
		if len(s.Backoffs) == 0 {
			return one.get(s)
		}
		var waits []string
		for _, wait := range s.Backoffs {
			waits = append(waits, FormatDuration(wait))
		}
		if len(waits) == 1 {
			waits = append(waits, waits[0]) // Alone it would be read as one that doubles.
		}
		return strings.Join(waits, ",")
	}
	f.check = func(s *Spec) error { return cmp.Or(one.check(s), checkBackoffs(s)) }
	return f
}

func checkBackoffs(s *Spec) error {
	switch {
	case len(s.Backoffs) == 0:
	case s.Backoff != 0:
		return errors.New("is given both as one wait and as a list: keep one of the two")
	case len(s.Backoffs) > MaxBackoffs:
		return fmt.Errorf("has over %d waits: give fewer, since the last repeats", MaxBackoffs)
	case slices.Min(s.Backoffs) < time.Millisecond || slices.Max(s.Backoffs) > MaxAhead:
		return errors.New("has a wait that is out of range: give 1ms to 100 years")
	}
	return nil
}

// RetryWait is how long a firing waits after its nth failed attempt, before the spread that keeps retries apart.
func (s *Spec) RetryWait(failures int) time.Duration {
	if n := len(s.Backoffs); n > 0 {
		return s.Backoffs[min(max(failures, 1), n)-1]
	}
	first := cmp.Or(s.Backoff, DefaultBackoff)
	wait := first
	for ; failures > 1 && wait < MaxBackoff; failures-- {
		wait *= 2
	}
	return max(first, min(wait, MaxBackoff))
}

// IsLastAttempt reports whether a failure of this attempt makes the firing dead.
func (s *Spec) IsLastAttempt(attempt int) bool { return attempt >= cmp.Or(s.Attempts, DefaultAttempts) }

func tidyKey(s *Spec) error {
	if s.Key == "" {
		return nil
	}
	switch s.Key = strings.TrimSpace(s.Key); {
	case s.Key == "":
		return errors.New("is blank: give a key, or leave it out")
	case len(s.Key) > MaxIDBytes:
		return fmt.Errorf("is over the limit of %d bytes: shorten it", MaxIDBytes)
	case !isPlainText(s.Key):
		return errors.New("is not plain text: use UTF-8 without control characters")
	}
	return nil
}

func priorityField() field {
	errRange := fmt.Errorf("is not a whole number from -%d to %d", MaxPriority, MaxPriority)
	check := func(s *Spec) error {
		if s.Priority < -MaxPriority || s.Priority > MaxPriority {
			return errRange
		}
		return nil
	}
	f := countField(FieldPriority, "Sched-Priority", func(s *Spec) *int { return &s.Priority })
	f.check, f.set = check, func(s *Spec, text string) (err error) {
		if s.Priority, err = strconv.Atoi(text); err != nil {
			return errRange
		}
		return check(s)
	}
	return f
}

func tagsField() field {
	return field{
		name: FieldTags, header: "Sched-Tags", list: true, array: true, check: tidyTags,
		set: func(s *Spec, text string) error {
			s.Tags = strings.Split(text, ",")
			return tidyTags(s)
		},
		get:   func(s *Spec) string { return strings.Join(s.Tags, ",") },
		clear: func(s *Spec) { s.Tags = nil },
	}
}

// tidyTags sorts them, so that their order makes no other declaration.
func tidyTags(s *Spec) error {
	if len(s.Tags) == 0 {
		return nil
	}
	tags := make([]string, len(s.Tags))
	for i, tag := range s.Tags {
		tags[i] = strings.TrimSpace(tag)
		if err := checkTag(tags[i]); err != nil {
			return fmt.Errorf("holds a tag that %w", err)
		}
	}
	if slices.Sort(tags); len(slices.Compact(slices.Clone(tags))) > MaxTags {
		return fmt.Errorf("holds over %d tags: give fewer", MaxTags)
	}
	s.Tags = slices.Compact(tags)
	return nil
}

func checkTag(tag string) error {
	switch {
	case tag == "":
		return errors.New("is empty: give it some text")
	case len(tag) > MaxTagBytes:
		return fmt.Errorf("is over the limit of %d bytes: shorten it", MaxTagBytes)
	case strings.Contains(tag, ",") || !isPlainText(tag):
		return errors.New("is not plain text without commas")
	}
	return nil
}

// ParseRetryAfter reads [HeaderRetryAfter]: seconds, or a duration. The result is never zero, which stands for no such header.
func ParseRetryAfter(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	wait, err := ParseDuration(text)
	if err != nil || wait < 0 {
		return 0, fmt.Errorf("%s %s is not a wait: give seconds, or a duration such as 90s", HeaderRetryAfter, Quote(text))
	}
	return min(max(wait, time.Nanosecond), MaxAhead), nil
}
