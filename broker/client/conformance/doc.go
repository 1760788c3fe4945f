// Package conformance holds the scenarios that every client must pass. Each runs
// against the Go and the TypeScript client and worker, as processes that the test
// drives with one JSON object a line. Another language joins by adding a driver.
package conformance
