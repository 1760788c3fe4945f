package payload_test

import (
	"encoding/json"
	"fmt"

	"github.com/natsched/natsched/payload"
)

func ExampleSpec_ReadRequest() {
	var spec payload.Spec
	err := spec.ReadRequest(payload.Header{"Sched-Target": {"orders.timeout"}, "sched-delay": {"90 minutes"}}, []byte("hi"))
	if err == nil {
		err = spec.Validate()
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	text, _ := json.Marshal(spec)
	fmt.Println(string(text))

	fmt.Println(spec.Set(payload.FieldDelay, "30"))
	// Output:
	// {"target":"orders.timeout","delay":"1h30m","payload":"aGk="}
	// delay (Sched-Delay) "30" has no unit: add one, as in 250ms, 90s, 1h30m or 7d
}
