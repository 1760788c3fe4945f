// Command outbox schedules a job exactly when a database transaction commits. The transaction
// writes the job to a table, and a relay moves it from there to the scheduler.
//
//	outbox shop.db place order-7
//	outbox shop.db relay
//
// Only the relay needs `natsched serve` to be running.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	_ "modernc.org/sqlite"

	"github.com/natsched/natsched/broker/client"
	"github.com/natsched/natsched/payload"
)

const timeToPay = 30 * time.Minute

const schema = `
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT NOT NULL)`

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) (err error) {
	places, relays := len(args) == 3 && args[1] == "place", len(args) == 2 && args[1] == "relay"
	if !places && !relays {
		return errors.New("usage: outbox DATABASE place ORDER, or outbox DATABASE relay")
	}
	db, err := open(ctx, args[0])
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if places {
		return place(ctx, db, args[2], time.Now())
	}
	nc, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL))
	if err != nil {
		return err
	}
	defer nc.Close()
	c, err := client.New(nc, "default")
	if err != nil {
		return err
	}
	return relay(ctx, db, c)
}

func open(ctx context.Context, path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)")
	if err == nil {
		_, err = db.ExecContext(ctx, schema)
	}
	return db, err
}

// place stores an order and its time-out, or neither.
func place(ctx context.Context, db *sql.DB, order string, now time.Time) error {
	// A time, unlike a delay, means the same however long the row waits.
	job := client.Spec{ID: "timeout-" + order, Target: "orders.timeout", At: now.Add(timeToPay), Payload: []byte(order)}
	// A job that the scheduler refuses would hold up the rows behind it.
	if err := job.Validate(); err != nil {
		return err
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if _, err = tx.ExecContext(ctx, "INSERT INTO outbox (job) VALUES (?)", encoded); err == nil {
		_, err = tx.ExecContext(ctx, "INSERT INTO orders (id) VALUES (?)", order)
	}
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// relay empties the outbox. If it dies between an add and the delete, the next one
// sends that job again, and "once" makes nothing of it, even if the job has fired meanwhile.
func relay(ctx context.Context, db *sql.DB, c *client.Client) error {
	for {
		var seq int64
		var encoded []byte
		err := db.QueryRowContext(ctx, "SELECT seq, job FROM outbox ORDER BY seq LIMIT 1").Scan(&seq, &encoded)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err != nil {
			return err
		}
		var job client.Spec
		if err := json.Unmarshal(encoded, &job); err != nil {
			return err
		}
		job.IfExists = payload.IfExistsOnce
		added, err := c.Add(ctx, job)
		if err != nil {
			return err
		}
		fmt.Println(added.Status, added.ID)
		if _, err := db.ExecContext(ctx, "DELETE FROM outbox WHERE seq = ?", seq); err != nil {
			return err
		}
	}
}
