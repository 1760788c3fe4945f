// Package conformance holds the scenarios that every client must pass. Each runs
// against the Go and the TypeScript client and worker, as processes that the test
// drives with one JSON object a line. The worker of
// examples/nodeworker passes those for workers. Another language joins by adding a driver.
package conformance
