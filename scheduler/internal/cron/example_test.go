package cron_test

import (
	"fmt"
	"log"
	"time"

	"github.com/natsched/natsched/scheduler/internal/cron"
)

func Example() {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	entry, err := cron.Parse("0 15 10 ? * 6L", "", berlin) // 10:15 on each month's last Friday
	if err != nil {
		log.Fatal(err)
	}
	start := time.Date(2027, time.March, 1, 0, 0, 0, 0, berlin)
	fmt.Println(entry.Dialect(), entry.Count(start, start.AddDate(1, 0, 0)))
	if tick, ok := entry.Next(start); ok {
		fmt.Println(tick.In(berlin).Format(time.RFC1123))
	}
	// Output:
	// quartz 12
	// Fri, 26 Mar 2027 10:15:00 CET
}
