package scheduler_test

import (
	"fmt"
	"log"
	"time"

	"github.com/natsched/natsched/payload"
	"github.com/natsched/natsched/scheduler"
)

// Each tick of this entry starts a burst of two firings, ten minutes apart.
func ExamplePreview() {
	schedule := payload.Spec{Cron: "0 9 * * MON-FRI", Zone: "Europe/Berlin", Period: 10 * time.Minute, Repeat: new(1)}
	thursday := time.Date(2027, time.March, 25, 12, 0, 0, 0, time.UTC)

	preview, err := scheduler.Preview(payload.PreviewQuery{Spec: schedule, Count: 4}, thursday)
	if err != nil {
		log.Fatal(err)
	}
	for _, due := range preview.Next {
		fmt.Println(due)
	}
	// Output:
	// 2027-03-26T08:00:00.000Z
	// 2027-03-26T08:10:00.000Z
	// 2027-03-29T07:00:00.000Z
	// 2027-03-29T07:10:00.000Z
}
