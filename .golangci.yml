version: "2"

run:
  tests: true
  timeout: 8m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    # Imports point one way. docs/architecture.md has the layers.
    depguard:
      rules:
        payload:
          files: ["**/payload/*.go", "!$test"]
          deny: [{pkg: github.com/natsched/natsched, desc: the vocabulary imports nothing of ours}]
        journal:
          files: ["**/journal/**", "!$test"]
          deny:
            - {pkg: github.com/natsched/natsched/broker, desc: the journal knows nothing of tenants}
            - {pkg: "github.com/natsched/natsched/scheduler$", desc: commits are opaque to the journal}
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          deny:
            - {pkg: github.com/nats-io, desc: the scheduler knows nothing of NATS}
            - {pkg: github.com/natsched/natsched/journal, desc: the scheduler declares the Journal that it needs}
            - {pkg: github.com/natsched/natsched/broker, desc: the scheduler declares the Sender that it needs}
        pure:
          files: ["**/scheduler/internal/{record,calendar,timing,index,dispatch,delivery,core}/*.go", "!$test"]
          deny:
            - {pkg: "os$", desc: the core has no I/O}
            - {pkg: net, desc: the core has no I/O}
            - {pkg: log, desc: the core returns warnings as effects}
            - {pkg: math/rand, desc: the core has no randomness}
            - {pkg: crypto/rand, desc: the core has no randomness}
            - {pkg: github.com/google/uuid, desc: the core has no randomness}
            - {pkg: "sync$", desc: the core has one goroutine}
            - {pkg: github.com/cockroachdb, desc: only store/disk knows Pebble}
        record:
          files: ["**/scheduler/internal/{record,dispatch}/*.go", "!$test"]
          deny: [{pkg: github.com/natsched/natsched/scheduler, desc: these are leaves}]
        index:
          files: ["**/scheduler/internal/{timing,draft,index}/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/natsched/natsched/scheduler/internal/calendar
            - github.com/natsched/natsched/scheduler/internal/cron
            - github.com/natsched/natsched/scheduler/internal/record
            - github.com/natsched/natsched/scheduler/internal/timing
          deny: [{pkg: github.com/natsched/natsched/scheduler, desc: these lie below the core and the store}]
        client:
          files: ["**/broker/client/*.go", "!$test"]
          deny:
            - {pkg: github.com/nats-io/nats-server, desc: the client stays small}
            - {pkg: "github.com/natsched/natsched/scheduler$", desc: the client stays small}
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$', msg: the core is given the time}
    staticcheck:
      # Tests read better without the qualifier.
      dot-import-whitelist: [github.com/natsched/natsched/broker/expect]
    errcheck:
      exclude-functions:
        # The output is a terminal or an HTTP response, so a failure has nowhere to be reported.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # These are only read from, so closing cannot lose data.
        - (io.ReadCloser).Close
        - (net.Listener).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: time-naming
        - name: var-naming
  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: scheduler/internal/(record|calendar|timing|index|dispatch|core|sim)/

formatters:
  enable:
    - gofmt
    - goimports

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
