package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/natsched/natsched/cmd/internal/show"
)

// standardStream, in place of a file or a payload, means standard input or output.
const standardStream = "-"

// interruptible lets a signal end a wait for input, which a plain read would outlast.
func interruptible(ctx context.Context, input io.Reader) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
		defer stop()
		_, err := io.Copy(writer, input)
		writer.CloseWithError(err)
	}()
	return reader
}

// open reads the file that args name, or else standard input.
func (p *printer) open(ctx context.Context, args []string) (io.ReadCloser, error) {
	if len(args) > 0 && args[0] != standardStream {
		return os.Open(args[0])
	}
	if len(args) == 0 && show.IsTerminal(p.cmd.InOrStdin()) {
		return nil, usageError(p.cmd, errors.New("no input is given: name a file, or pipe it in"))
	}
	return interruptible(ctx, p.cmd.InOrStdin()), nil
}

// readPayload returns an argument's bytes, or for "-" those of standard input.
func (s *session) readPayload(ctx context.Context, arg string) ([]byte, error) {
	if arg != standardStream {
		return append([]byte{}, arg...), nil
	}
	hint := time.AfterFunc(2*time.Second, func() {
		s.remark("Waiting for the payload on standard input. For a job without one, give '' as the payload.")
	})
	defer hint.Stop()
	input := interruptible(ctx, s.cmd.InOrStdin())
	defer input.Close()
	limit := s.nc.MaxPayload()
	data, err := io.ReadAll(io.LimitReader(input, limit+1))
	if err == nil && int64(len(data)) > limit {
		err = fmt.Errorf("the payload is over the server's limit of %s: store the data elsewhere, and schedule a reference to it",
			humanize.IBytes(uint64(limit)))
	}
	return data, err
}

// confirm asks a question on the terminal. The answer is no unless it is yes.
func (s *session) confirm(ctx context.Context, question string) bool {
	s.cmd.PrintErr(question, " [y/N] ")
	input := interruptible(ctx, s.cmd.InOrStdin())
	defer input.Close()
	answer, _ := bufio.NewReader(input).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}
