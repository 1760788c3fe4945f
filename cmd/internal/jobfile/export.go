package jobfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/cmd/internal/show"
	"github.com/natsched/natsched/payload"
)

// Export writes a line for every calendar, runner, job and dead firing, and counts the last two.
func Export(ctx context.Context, c *client.Client, w io.Writer, progress *show.Progress) (int, error) {
	stats, err := c.Stats(ctx)
	if err != nil {
		return 0, err
	}
	if err := writeSettings(ctx, c, w); err != nil {
		return 0, err
	}
	return writeLines(c.ExportJSON(ctx), stats.Jobs+stats.Dead, w, progress)
}

func writeLines(jobs iter.Seq2[[]byte, error], total int, w io.Writer, progress *show.Progress) (int, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	count, seen := 0, seenIDs{}
	for job, err := range jobs {
		var ref payload.Ref
		if err == nil {
			err = json.Unmarshal(job, &ref, jsontext.AllowDuplicateNames(true))
		}
		if err != nil {
			return count, err
		}
		if seen.add(ref, count+1) != nil {
			continue // its id was used again during the export, and an import takes each id once
		}
		if err := show.EncodedJSON(out, append(job, '\n')); err != nil {
			return count, err
		}
		count++
		progress.Report("Exported", count, total)
	}
	return count, out.Flush()
}

// Replace gives path what write produces, readable only by its owner. If anything
// fails, a file that was there is left as it was. A device or a pipe is just written to.
func Replace(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".natsched-export-")
	if err != nil {
		return fmt.Errorf("create %s: %w", path, errors.Unwrap(err))
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
