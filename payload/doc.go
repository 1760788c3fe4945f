// Package payload is the vocabulary that natsched and its clients share: a job
// and its fields, the requests and replies, events, errors, and how each is
// written in NATS headers and in JSON.
//
// It checks what can be told from a value alone. Whether a cron entry ever
// fires, or a tenant may use a target, is for the scheduler to say.
package payload
