package webhook

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// leastKeyBytes is the shortest key that Standard Webhooks allows. A shorter one could be found from one signed call.
const leastKeyBytes = 24

func newSigner(secret string) (*standardwebhooks.Webhook, error) {
	const remedy = `make a key with "openssl rand -base64 32"`
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"))
	if err != nil {
		return nil, errors.New(`the callback secret is not "whsec_" and a base64 key: ` + remedy)
	}
	if len(key) < leastKeyBytes {
		return nil, fmt.Errorf("the callback secret's key is shorter than %d bytes, so it could be guessed: %s", leastKeyBytes, remedy)
	}
	return standardwebhooks.NewWebhookRaw(key)
}
