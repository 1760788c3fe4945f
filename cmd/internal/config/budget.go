package config

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Bytes is a size from a flag or a file, such as 512MiB.
type Bytes int64

// Set reads a size. MB is a million bytes, and MiB is 2^20.
func (b *Bytes) Set(text string) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	// The library drops commas, which would turn 1,5GiB into 15GiB.
	if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("not a size above zero: write it like 512MiB or 1.5GiB")
	}
	*b = Bytes(n)
	return nil
}

func (b *Bytes) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*b)), " ", "") }

// Type names the value in a flag's help.
func (*Bytes) Type() string { return "size" }

// Count is a whole number above zero from a flag or a file.
type Count int

// Set reads a decimal number, in which underscores may group the digits.
func (c *Count) Set(text string) error {
	n, err := strconv.Atoi(strings.ReplaceAll(strings.TrimSpace(text), "_", ""))
	if err != nil || n < 1 {
		return errors.New("not a whole number above zero: write it like 50000")
	}
	*c = Count(n)
	return nil
}

func (c *Count) String() string { return strconv.Itoa(int(*c)) }

// Type names the value in a flag's help.
func (*Count) Type() string { return "number" }
