openapi: 3.0.3
info:
  title: natsched REST API
  version: "1"
  description: |
    Every operation of the scheduler is `POST /v1/tenants/{tenant}/{operation}`, with the JSON of its
    NATS request. The commonest are also offered as resources. A body is read as JSON whatever its
    Content-Type, and unknown fields and query parameters are refused. Any change may carry an Idempotency-Key:
    sent again to the same instance within 2 minutes, it gets the first answer and does nothing.
servers:
  - url: /
security:
  - token: []
  - {}
paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the scheduler is running
      security: []
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /readyz:
    get:
      operationId: readiness
      summary: Whether NATS is connected and every tenant that has not stopped has a leader
      security: []
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics of the tenants that the token opens
      responses:
        "200": {description: Metrics, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/openapi.yaml:
    get:
      operationId: describe
      summary: This description
      responses:
        "200": {description: OpenAPI 3.0, content: {application/yaml: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants:
    get:
      operationId: tenants
      summary: This instance's tenants, or those of a tenant's token
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Tenants"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/jobs:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    get:
      operationId: listJobs
      summary: List jobs by when they next go out
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/target"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/tag"
        - $ref: "#/components/parameters/search"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/JobPage"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    post:
      operationId: createJob
      summary: Add a job
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Spec"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Added"}}}}
        "201": {$ref: "#/components/responses/Created"}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: removeJobs
      summary: Remove a selection of jobs
      description: Give exactly one of at, from with to, and all, or else a tag.
      parameters:
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/all"
        - $ref: "#/components/parameters/target"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/tag"
        - $ref: "#/components/parameters/atMost"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/interrupt"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Removed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/jobs/{id}:
    parameters: [{$ref: "#/components/parameters/tenant"}, {$ref: "#/components/parameters/id"}]
    get:
      operationId: getJob
      summary: Read a job
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    put:
      operationId: putJob
      summary: Add or replace the job of this id
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Spec"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Added"}}}}
        "201": {$ref: "#/components/responses/Created"}
        default: {$ref: "#/components/responses/Refusal"}
    patch:
      operationId: patchJob
      summary: Change some fields of a job
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    delete:
      operationId: removeJob
      summary: Remove a job; removed is 0 if there was none
      parameters:
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/dryRun"
        - $ref: "#/components/parameters/interrupt"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Removed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/time:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    get:
      operationId: readTime
      summary: Read a time as the command line does
      parameters:
        - {name: text, in: query, required: true, schema: {type: string}, example: "tomorrow 09:00"}
        - {name: zone, in: query, schema: {type: string}, description: The default is UTC.}
        - {name: upcoming, in: query, schema: {type: boolean}, description: "A bare time of day is the next such, and not today's."}
      responses:
        "200": {description: Done, content: {application/json: {schema: {type: object, required: [time], properties: {time: {$ref: "#/components/schemas/Time"}}}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/events:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    get:
      operationId: events
      summary: Follow events as server-sent events
      description: Each is named by its kind, and its data is an Event. One named dropped has the count of those left out.
      parameters:
        - $ref: "#/components/parameters/kind"
        - $ref: "#/components/parameters/rate"
      responses:
        "200": {description: An endless stream, content: {text/event-stream: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/add:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: add
      summary: Add a job
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Spec"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Added"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/submit:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: submit
      summary: Hand a job in through the intake stream, even while no scheduler leads
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Spec"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/PubAck"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/batch:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: batch
      summary: Add all of several jobs, or none
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/traceparent"
        - $ref: "#/components/parameters/tracestate"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/BatchAdded"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/get:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: get
      summary: Read a job, or a firing that stands alone
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Ref"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/payload:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: payload
      summary: Read a payload's bytes
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Ref"}}}}
      responses:
        "200": {description: The bytes, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/list:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: list
      summary: List jobs by when they next go out
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ListQuery"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/JobPage"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/timeline:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: timeline
      summary: Count the jobs that come due in each of several spans
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/TimelineQuery"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/update:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: update
      summary: Change some fields of a job
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/remove:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: remove
      summary: Remove a selection
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Removal"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Removed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/pause:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: pause
      summary: Pause a selection, for good or until a time
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pause"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Changed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/resume:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: resume
      summary: Resume a selection
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Changed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/shift:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: shift
      summary: Move the next firing of each job in a selection
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Shift"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Changed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/why:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: why
      summary: Say what a job waits for or why it is gone, and tell its story
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Ref"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Why"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/retry:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: retry
      summary: Send a selection of dead firings again
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Changed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/run:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: run
      summary: Fire a job now
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Ref"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/preview:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: preview
      summary: Work out when a schedule would fire
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/PreviewQuery"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/register:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: register
      summary: Have the subscribers of some subjects confirm their firings
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Registration"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Runner"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/unregister:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: unregister
      summary: Remove a runner
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Runner"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Runner"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/runners:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: runners
      summary: List the runners
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Runners"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: getRunners
      summary: List the runners
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Runners"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/pull:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: pull
      summary: Ask for firings as a worker, and report on those in hand
      description: It waits up to a second for something to say. After any failure, pause 100 ms and send the next number. A read-only token may not use it.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Pull"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Pulled"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/apply:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: apply
      summary: Make a set of jobs, calendars and runners equal to its declaration
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Set"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Applied"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/set_calendar:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: setCalendar
      summary: Make or replace a calendar of time off
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Calendar"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Calendar"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/remove_calendar:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: removeCalendar
      summary: Remove a calendar that no job uses
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/CalendarRef"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Calendar"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/calendars:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: calendars
      summary: List the calendars
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Calendars"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: getCalendars
      summary: List the calendars
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Calendars"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/activity:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: activity
      summary: Say how attempts have ended since the leader took over
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/history:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: history
      summary: List finished firings
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/HistoryQuery"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/HistoryPage"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: getHistory
      summary: List finished firings
      parameters:
        - $ref: "#/components/parameters/jobID"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/target"
        - $ref: "#/components/parameters/tag"
        - $ref: "#/components/parameters/outcome"
        - $ref: "#/components/parameters/newestFirst"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/HistoryPage"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/replay:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: replay
      summary: Send delivered firings again
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReplayQuery"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Replayed"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/export:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: export
      summary: Read a page of all jobs and dead firings, credentials included
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ExportQuery"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/ExportPage"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/import:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: import
      summary: Store exported jobs with their progress
      parameters:
        - $ref: "#/components/parameters/payloadBytes"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/stats:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: stats
      summary: Describe the tenant
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/Refusal"}
    get:
      operationId: getStats
      summary: Describe the tenant
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/standby:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: standby
      summary: Stop firing, to all targets or to some, and go on accepting jobs
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/Refusal"}
  /v1/tenants/{tenant}/start:
    parameters: [{$ref: "#/components/parameters/tenant"}]
    post:
      operationId: start
      summary: End the standby of the tenant, or of a target
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Hold"}}}}
      responses:
        "200": {description: Done, content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/Refusal"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed once the console has any token.}
  responses:
    Created:
      description: A new job
      headers:
        Location: {schema: {type: string}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Added"}}}
    Refusal:
      description: |
        400 invalid_…, 401 unauthorized, 403 forbidden, 404 not_found, 405 method_not_allowed, 409 exists or conflict,
        413 too_large, 429 overloaded, 503 unavailable, 504 outcome_unknown, 507 full.
        Only after outcome_unknown may something have changed.
      content: {application/json: {schema: {$ref: "#/components/schemas/ErrorReply"}}}
  parameters:
    tenant: {name: tenant, in: path, required: true, schema: {type: string}, example: default}
    id: {name: id, in: path, required: true, schema: {type: string}, description: Percent-encoded.}
    jobID: {name: id, in: query, schema: {type: string}}
    at: {name: at, in: query, schema: {$ref: "#/components/schemas/Time"}}
    from: {name: from, in: query, schema: {$ref: "#/components/schemas/Time"}, description: "On due time, inclusive."}
    to: {name: to, in: query, schema: {$ref: "#/components/schemas/Time"}, description: "On due time, inclusive."}
    all: {name: all, in: query, schema: {type: boolean}}
    target: {name: target, in: query, schema: {$ref: "#/components/schemas/Pattern"}}
    state: {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
    tag: {name: tag, in: query, schema: {type: string}}
    outcome: {name: outcome, in: query, schema: {$ref: "#/components/schemas/Outcome"}}
    atMost: {name: at_most, in: query, schema: {$ref: "#/components/schemas/AtMost"}}
    search: {name: search, in: query, schema: {type: string}, description: "Text that the id must hold, in any letter case."}
    limit: {name: limit, in: query, schema: {$ref: "#/components/schemas/Limit"}}
    cursor: {name: cursor, in: query, schema: {$ref: "#/components/schemas/Cursor"}}
    dryRun: {name: dry_run, in: query, schema: {type: boolean}, description: Only count.}
    interrupt: {name: interrupt, in: query, schema: {type: boolean}, description: Also cancel the handlers and callbacks that are running.}
    newestFirst: {name: newest_first, in: query, schema: {type: boolean}}
    kind: {name: kind, in: query, schema: {type: string}, example: "failed,dead", description: The default is every kind.}
    rate: {name: rate, in: query, schema: {type: integer, minimum: 1}, description: The most events of each kind a second.}
    idempotencyKey: {name: Idempotency-Key, in: header, schema: {type: string}, description: A request with the same key within 2 minutes adds nothing.}
    traceparent: {name: traceparent, in: header, schema: {type: string}, description: "Becomes a header of the job, unless it has its own."}
    tracestate: {name: tracestate, in: header, schema: {type: string}, description: Goes with traceparent.}
    payloadBytes: {name: Sched-Payload-Bytes, in: header, schema: {type: integer}, description: "For one job too large for base64: so many bytes after the JSON are its payload."}
  schemas:
    Time: {type: string, format: date-time}
    Duration: {type: string, example: 1h30m, description: "Such as 250ms, 90s, 1h30m, 7d, PT5M or 00:05:00."}
    Rate:
      oneOf: [{type: number}, {type: string}]
      example: 15/m
      description: "Firings a second, or text such as 5/s, 15/m or 100/h. A reply has the number."
    Pattern: {type: string, description: "A subject, with or without wildcards, or a callback's URL."}
    State: {type: string, enum: [pending, running, held, retrying, paused, dead], description: Dead firings are selected only by naming their state.}
    Dialect: {type: string, enum: [unix, spring, quartz]}
    Limit: {type: integer, minimum: 1, description: "Entries on a page: 100 by default, and at most 1000."}
    AtMost: {type: integer, minimum: 0, description: "If more match, nothing changes, and the error conflict has their count."}
    Outcome: {type: string, enum: [delivered, replayed, skipped, dead]}
    Cursor: {type: string, description: "Leads to the next page, and is absent on the last."}
    Headers:
      type: object
      additionalProperties:
        oneOf: [{type: string}, {type: array, items: {type: string}}]
      description: They arrive with each firing.
    Spec:
      type: object
      description: A job. To add one, give a target and one of delay, at, period and cron.
      example: {id: order-7, target: orders.timeout, delay: 30m, payload: eyJvcmRlciI6N30=}
      properties:
        id: {type: string, description: Up to 256 bytes of text. The default is a new UUIDv7.}
        target: {type: string, description: A literal subject or an http(s) URL.}
        delay: {$ref: "#/components/schemas/Duration"}
        at: {type: string, description: An RFC 3339 time. Without an offset it needs a zone.}
        period: {$ref: "#/components/schemas/Duration"}
        repeat: {type: integer, description: Firings after the first; a negative number is endless.}
        back_to_back: {type: boolean, description: Allows repeats with no period.}
        cron: {type: string}
        zone: {type: string, description: An IANA name or an offset. The default is UTC.}
        dialect: {$ref: "#/components/schemas/Dialect"}
        every: {type: string, example: 2 weeks, description: "Days, weeks, months or years from at, at the same local time."}
        calendar: {type: string, description: "The name of a calendar, in whose time off nothing is due."}
        off_day: {type: string, enum: [skip, next, previous], description: What becomes of a due time in time off.}
        until: {type: string, description: No firing is due after this time.}
        limit: {type: integer, minimum: 1, description: The most firings in all.}
        spacing: {type: string, enum: [rate, delay]}
        misfire: {type: string, enum: [once, all, skip]}
        grace: {$ref: "#/components/schemas/Duration"}
        jitter: {$ref: "#/components/schemas/Duration"}
        ack: {$ref: "#/components/schemas/Duration"}
        attempts: {type: integer, minimum: 1}
        backoff:
          oneOf: [{type: string}, {type: array, maxItems: 32, items: {$ref: "#/components/schemas/Duration"}}]
          example: 1d,3d,7d
          description: One wait, which doubles, or each wait in a list, of which the last repeats. A reply has a list as text with commas.
        key: {type: string, description: "Under one runner, firings with one key go one at a time and in order."}
        priority: {type: integer, minimum: -9, maximum: 9, description: Of a runner's due firings the higher goes first.}
        tags: {type: array, maxItems: 8, items: {type: string}, description: Each has up to 128 bytes and no comma. They are kept sorted.}
        paused: {type: boolean, description: The job is added paused.}
        method: {type: string, enum: [GET, POST, PUT, PATCH, DELETE, HEAD]}
        if_exists: {type: string, enum: [replace, keep, fail, once], description: "With once, the add is also a duplicate if the id ended or was removed within history."}
        headers: {$ref: "#/components/schemas/Headers"}
        payload: {type: string, format: byte}
        payload_text: {type: string, writeOnly: true, description: "The payload as text, in place of base64."}
        payload_json: {writeOnly: true, description: "The payload as any JSON value, in place of base64."}
    Update:
      type: object
      description: The job's id, unless the path has it, and the fields of Spec to change. Null clears one.
      example: {id: order-7, delay: 1h, headers: null}
      properties:
        id: {type: string}
        revision: {type: integer, minimum: 1, description: "If the job's differs, nothing changes: the error is conflict."}
        dry_run: {type: boolean, description: "Nothing changes. The reply is the job as it would be, with its schedule."}
      additionalProperties: {nullable: true}
    Standing:
      type: object
      description: >-
        next is when the oldest unfinished firing first goes out, with its jitter and any time off that it waits out, and due is its
        time without those. Both are absent if a calendar leaves the job no firing. retry_at is when the next attempt goes out, if one will.
      properties:
        state: {$ref: "#/components/schemas/State"}
        next: {$ref: "#/components/schemas/Time"}
        due: {$ref: "#/components/schemas/Time"}
        paused_until: {$ref: "#/components/schemas/Time"}
        runs: {type: integer}
        revision: {type: integer, description: "Differs after every replacement, update and shift."}
        firing: {type: string, description: "The id of a firing that stands alone, such as a dead one."}
        failures: {type: integer}
        last_error: {type: string}
        retry_at: {$ref: "#/components/schemas/Time"}
        dead_firings: {type: integer}
        rejected: {type: boolean, description: "A dead record of a submission that could not become a job."}
        schedule: {$ref: "#/components/schemas/Preview"}
        dropped: {type: integer, description: "From an update or its dry run, the firings that were due and that the new timing drops."}
        payload_omitted: {type: boolean, description: Too large for JSON; use the payload operation.}
    Job:
      description: In a list it has no headers or payload. A callback's credentials are hidden.
      required: [id, target, state, runs]
      allOf: [{$ref: "#/components/schemas/Spec"}, {$ref: "#/components/schemas/Standing"}]
    Exported:
      allOf: [{$ref: "#/components/schemas/Spec"}, {$ref: "#/components/schemas/Standing"}, {$ref: "#/components/schemas/Position"}]
    Position:
      type: object
      description: Progress that import needs back as export gave it.
      properties:
        incarnation: {type: string}
        burst_step: {type: integer}
        manual_runs: {type: integer}
        missed: {type: integer}
        first_try: {$ref: "#/components/schemas/Time"}
        resume: {$ref: "#/components/schemas/Time"}
        unshifted: {$ref: "#/components/schemas/Time"}
        tick: {$ref: "#/components/schemas/Time"}
        shifted_to: {$ref: "#/components/schemas/Time"}
        shift_owed_ms: {type: integer}
        by_hand: {type: boolean}
        snoozed: {type: boolean}
        run_paused: {type: boolean}
        replayed: {type: boolean}
        to_stream: {type: boolean}
    PreviewQuery:
      allOf:
        - {$ref: "#/components/schemas/Spec"}
        - type: object
          properties:
            after: {type: string, description: An exclusive RFC 3339 time. The default is now.}
            count: {type: integer, description: "5 by default, and at most 1000."}
    Removal:
      allOf:
        - {$ref: "#/components/schemas/Selection"}
        - type: object
          properties:
            dry_run: {type: boolean, description: Only count.}
            interrupt: {type: boolean, description: Also cancel the handlers and callbacks that are running.}
            revision: {type: integer, description: "With an id: refuse with conflict if the job has changed since."}
    Pause:
      description: With until, the pause ends by itself. A job that is paused with no end stays so, unless the selection names it or the state paused.
      allOf:
        - {$ref: "#/components/schemas/Selection"}
        - type: object
          properties:
            until: {$ref: "#/components/schemas/Time"}
    Shift:
      allOf:
        - {$ref: "#/components/schemas/Selection"}
        - type: object
          required: [by]
          properties:
            by: {type: string, example: -30m, description: "A duration, which may be negative."}
            dry_run: {type: boolean, description: Only count.}
    Why:
      type: object
      required: [id, reason, summary, story]
      properties:
        id: {type: string}
        reason: {type: string, enum: [time, paused, standby, subscriber, key, rate, window, turn, retry, snoozed, quiet, running, done, removed, dead, rejected]}
        summary: {type: string, description: The reason in a sentence.}
        until: {$ref: "#/components/schemas/Time"}
        story: {type: array, items: {$ref: "#/components/schemas/Happening"}, description: "The latest 100, oldest first."}
        schedule: {$ref: "#/components/schemas/Preview"}
        longer: {type: boolean, description: Earlier happenings are left out.}
    Happening:
      type: object
      required: [time, kind, text]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        kind: {type: string, enum: [added, changed, shifted, paused, resumed, run, held, failed, snoozed, retried, removed, rejected, delivered, replayed, skipped, dead]}
        text: {type: string}
        due: {$ref: "#/components/schemas/Time"}
        firing: {type: string}
        attempt: {type: integer}
        error: {type: string}
        confirmed: {type: boolean}
    Hold:
      type: object
      description: Without a target it concerns the whole tenant. An empty target is refused. With until, a standby ends by itself.
      properties:
        until: {$ref: "#/components/schemas/Time"}
        target: {type: string, minLength: 1, description: "A subject, with or without wildcards, a callback's URL, or a host such as https://example.com."}
    RunnerTarget: {type: string, description: "A subject, with or without wildcards, or a callback's host such as https://example.com."}
    Selection:
      type: object
      description: Exactly one of id, firing, at, from with to, and all, or else a tag. Target, state and tag narrow it.
      properties:
        id: {type: string}
        firing: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        from: {$ref: "#/components/schemas/Time"}
        to: {$ref: "#/components/schemas/Time"}
        all: {type: boolean}
        target: {$ref: "#/components/schemas/Pattern"}
        state: {$ref: "#/components/schemas/State"}
        tag: {type: string}
        at_most: {$ref: "#/components/schemas/AtMost"}
    Ref:
      type: object
      description: A job by its id, or a firing that stands alone by its own.
      properties:
        id: {type: string}
        firing: {type: string}
    Added:
      type: object
      required: [id, status]
      properties:
        id: {type: string}
        status: {type: string, enum: [created, replaced, unchanged, duplicate]}
        next: {$ref: "#/components/schemas/Time"}
        dialect: {$ref: "#/components/schemas/Dialect"}
        first_status: {type: string, enum: [created, replaced, unchanged], description: "For a duplicate, what the first request did."}
    PubAck:
      type: object
      required: [stream, seq]
      properties:
        stream: {type: string}
        seq: {type: integer}
        duplicate: {type: boolean}
        domain: {type: string}
    Batch:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Spec"}}
    BatchAdded:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Added"}}
    ListQuery:
      type: object
      properties:
        from: {$ref: "#/components/schemas/Time"}
        to: {$ref: "#/components/schemas/Time"}
        target: {$ref: "#/components/schemas/Pattern"}
        state: {$ref: "#/components/schemas/State"}
        tag: {type: string}
        search: {type: string}
        id: {type: string, description: "The whole id, as for a job's dead firings."}
        quick: {type: boolean, description: "A filter gives up after a moment, and the page may be partial."}
        limit: {$ref: "#/components/schemas/Limit"}
        cursor: {$ref: "#/components/schemas/Cursor"}
    JobPage:
      type: object
      required: [jobs, total]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        total: {type: integer}
        partial: {type: boolean, description: "A quick list gave up counting: total is a lower bound, and a page may be short or empty."}
        cursor: {$ref: "#/components/schemas/Cursor"}
    TimelineQuery:
      type: object
      description: The default is 60 spans of a minute from now.
      properties:
        from: {$ref: "#/components/schemas/Time"}
        step: {$ref: "#/components/schemas/Duration"}
        count: {type: integer}
        edges: {type: array, items: {$ref: "#/components/schemas/Time"}, description: "In place of from, step and count: the ends of the spans, in order."}
        target: {$ref: "#/components/schemas/Pattern"}
        state: {$ref: "#/components/schemas/State"}
        tag: {type: string}
        search: {type: string}
        forecast: {type: boolean, description: Also count the ticks that follow each recurring job's next.}
    Activity:
      type: object
      required: [since, targets]
      properties:
        since: {$ref: "#/components/schemas/Time"}
        targets: {type: array, items: {$ref: "#/components/schemas/TargetActivity"}}
        partial: {type: boolean, description: Some targets are left out.}
    TargetActivity:
      type: object
      description: For a runner, or for a subject or a callback's host that has none.
      required: [target, delivered, unconfirmed, failed, per_second]
      properties:
        target: {type: string}
        delivered: {type: integer}
        unconfirmed: {type: integer}
        failed: {type: integer, description: Attempts.}
        per_second: {type: number, description: "Deliveries, over the last minute or less."}
        last_failed: {$ref: "#/components/schemas/Time"}
        last_error: {type: string}
    Timeline:
      type: object
      description: Under a filter, before and after are 0. Counts may be too low from counted_until on, and later from forecast_until on.
      required: [from, step, counts, before, after]
      properties:
        from: {$ref: "#/components/schemas/Time"}
        step: {$ref: "#/components/schemas/Duration"}
        counts: {type: array, items: {type: integer}}
        before: {type: integer}
        after: {type: integer}
        later: {type: array, items: {type: integer}, description: The forecast for each span.}
        counted_until: {$ref: "#/components/schemas/Time"}
        forecast_until: {$ref: "#/components/schemas/Time"}
    Removed:
      type: object
      required: [removed, in_flight]
      properties:
        removed: {type: integer}
        in_flight: {type: integer}
        unstoppable: {type: integer, description: "With interrupt, those in flight that went to a subscriber or a stream, and so cannot be stopped."}
        recurring: {type: integer, description: "In a dry run, the recurring jobs among them."}
        waiting: {type: integer, description: "Submissions that are not jobs yet. Those that the selection matches never will be."}
    Changed:
      type: object
      required: [changed]
      properties:
        changed: {type: integer}
        in_flight: {type: integer, description: "After a pause, the firings of those jobs that had been sent already."}
    Preview:
      type: object
      required: [next]
      properties:
        next: {type: array, items: {$ref: "#/components/schemas/Time"}}
        dialect: {$ref: "#/components/schemas/Dialect"}
        description: {type: string, description: The schedule in a plain sentence.}
        warning: {type: string, description: That the calendar does not know the holidays of these times.}
    Calendar:
      type: object
      required: [name]
      example: {name: business, weekdays: [SAT, SUN], dates: ["2027-12-24"], windows: ["22:00-07:00"], holidays: DE}
      properties:
        name: {type: string}
        weekdays: {type: array, items: {type: string}}
        dates: {type: array, items: {type: string}}
        windows: {type: array, items: {type: string}, description: Hours off on each day.}
        holidays: {type: string, description: The country or region whose public holidays are off.}
        quiet: {type: boolean, description: "Days off bar all sending, as windows do. Otherwise they only choose due times."}
        set: {type: string, description: "The set that declares it, if one does."}
        jobs: {type: integer, readOnly: true, description: How many jobs use it.}
        warning: {type: string, readOnly: true, description: "That it leaves some jobs no firing, or that its holidays cannot be relied on."}
    Set:
      type: object
      required: [set]
      example: {set: billing, jobs: [{id: nightly, target: billing.close, cron: 0 2 * * *, payload_text: close the day}]}
      properties:
        set: {type: string}
        jobs: {type: array, items: {$ref: "#/components/schemas/Spec"}, description: Each needs an id.}
        calendars: {type: array, items: {$ref: "#/components/schemas/Calendar"}}
        runners: {type: array, items: {$ref: "#/components/schemas/Runner"}}
        dry_run: {type: boolean}
        allow_empty: {type: boolean, description: Lets a set with no jobs remove those that it had.}
        from_id: {type: string, description: This part of a large set speaks only for the ids from this one on.}
        before_id: {type: string, description: This part of a large set speaks only for the ids before this one.}
    Applied:
      type: object
      required: [added, changed, removed, unchanged, ended, differences]
      properties:
        added: {type: integer}
        changed: {type: integer}
        removed: {type: integer}
        unchanged: {type: integer}
        ended: {type: integer, description: "Jobs that were not added, since they have ended or their time has passed."}
        paused: {type: integer, description: Jobs that stay paused although the set does not say so.}
        unlisted: {type: integer, description: Differences that would not fit in the reply.}
        differences:
          type: array
          items:
            type: object
            required: [action, kind, name]
            properties:
              action: {type: string, enum: [added, changed, removed, ended]}
              kind: {type: string, enum: [job, calendar, runner]}
              name: {type: string}
              fields:
                type: array
                items: {type: object, required: [field], properties: {field: {type: string}, from: {type: string}, to: {type: string}}}
    CalendarRef:
      type: object
      required: [name]
      example: {name: business}
      properties:
        name: {type: string}
    Calendars:
      type: object
      required: [calendars]
      properties:
        calendars: {type: array, items: {$ref: "#/components/schemas/Calendar"}}
    Runner:
      type: object
      required: [target]
      properties:
        target: {$ref: "#/components/schemas/RunnerTarget"}
        ack: {$ref: "#/components/schemas/Duration"}
        max_in_flight: {type: integer, description: "Without it, workers that pull are limited by their places, subscribers to 256 and a callback's host to 64."}
        rate: {$ref: "#/components/schemas/Rate"}
        max_per_key: {type: integer, description: Firings of one key at once. The default is 1.}
        rate_per_key: {$ref: "#/components/schemas/Rate"}
        strict_order: {type: boolean, description: "With max_per_key 1, a key's later firings wait while an earlier one is retried. The default is true."}
        set: {type: string, description: "The set that declares it, if one does."}
        announced: {type: boolean, description: "Its workers pull, so firings are held while there is none."}
        workers: {type: integer, description: Workers that have pulled lately.}
        free: {type: integer, description: How many more firings they could start.}
        in_flight: {type: integer}
        backlog: {type: integer, description: Firings that are due and have yet to be sent.}
        oldest_due: {$ref: "#/components/schemas/Time"}
        held: {type: boolean, description: Its target is in standby.}
        learned: {type: boolean, description: "Nobody registered it; it must confirm because it has before."}
        stream: {type: string, description: "The stream that confirmed, if one did."}
    Registration:
      type: object
      description: Only the settings given are changed, and null resets one.
      required: [target]
      properties:
        target: {$ref: "#/components/schemas/RunnerTarget"}
        ack: {type: string, nullable: true}
        max_in_flight: {type: integer, nullable: true}
        rate: {oneOf: [{type: number}, {type: string}], nullable: true, description: "Firings a second, or text such as 15/m."}
        max_per_key: {type: integer, nullable: true}
        rate_per_key: {oneOf: [{type: number}, {type: string}], nullable: true}
        strict_order: {type: boolean, nullable: true}
    Runners:
      type: object
      required: [runners]
      properties:
        runners: {type: array, items: {$ref: "#/components/schemas/Runner"}}
    Pull:
      type: object
      description: All that the scheduler needs to know of a worker. A firing that was sent up to received and is not listed goes out again.
      required: [worker, subject, number]
      example: {worker: mailer-7f3a, subject: mail.send, number: 1, free: 1}
      properties:
        worker: {type: string, description: A name that no other worker has or has had.}
        subject: {type: string, description: Wildcards are allowed.}
        group: {type: string, description: Each group gets each firing. The default is natsched.}
        number: {type: integer, minimum: 1, description: Rises with each request.}
        received: {type: integer, minimum: 0, description: The highest number whose answer the worker has taken.}
        free: {type: integer, minimum: 0, description: How many more firings it can start.}
        running: {type: array, items: {type: string}, description: The tickets of the firings in hand.}
        results: {type: array, items: {$ref: "#/components/schemas/PullResult"}, description: Send each until a request that carried it is answered.}
        max_bytes: {type: integer, description: "Over NATS, the max_payload of the worker's server. Over REST it is filled in."}
        leaving: {type: boolean, description: "It gets no more firings, and those that it does not finish use no attempt."}
    PullResult:
      type: object
      description: With only a ticket, the firing is done. With an error and no reply, it is retried.
      required: [ticket]
      properties:
        ticket: {type: string}
        reply: {type: string, enum: [dead, snooze, throttle, returned]}
        error: {type: string}
        retry_after: {type: string, example: 90s, description: "The wait of a retry, a snooze or a throttle."}
    Pulled:
      type: object
      required: [firings, interrupt]
      properties:
        firings: {type: array, items: {$ref: "#/components/schemas/PulledFiring"}}
        interrupt: {type: array, items: {type: string}, description: The tickets of firings whose handlers are to be cancelled.}
        subscribe: {type: boolean, description: "A stream captures some of the subject. Those firings are published, and cannot be pulled."}
    PulledFiring:
      type: object
      required: [ticket, subject, id, job, due, run, attempt, missed, last, zone, ack, headers, payload]
      properties:
        ticket: {type: string, description: Names it in later pulls.}
        subject: {type: string}
        id: {type: string, description: "The same on every resend of this firing, and on no other."}
        job: {type: string}
        due: {$ref: "#/components/schemas/Time"}
        run: {type: integer}
        attempt: {type: integer}
        missed: {type: integer, description: Firings passed over since the last one.}
        last: {type: boolean, description: A failure of this attempt makes the firing dead.}
        key: {type: string}
        tags: {type: array, items: {type: string}}
        zone: {type: string}
        ack: {$ref: "#/components/schemas/Duration"}
        headers: {$ref: "#/components/schemas/Headers"}
        payload: {type: string, format: byte}
    HistoryQuery:
      type: object
      properties:
        id: {type: string}
        from: {$ref: "#/components/schemas/Time"}
        to: {$ref: "#/components/schemas/Time"}
        target: {$ref: "#/components/schemas/Pattern"}
        tag: {type: string}
        outcome: {$ref: "#/components/schemas/Outcome"}
        newest_first: {type: boolean}
        limit: {$ref: "#/components/schemas/Limit"}
        cursor: {$ref: "#/components/schemas/Cursor"}
    Firing:
      type: object
      required: [id, firing, target, run, due, attempts, outcome, confirmed]
      properties:
        id: {type: string}
        firing: {type: string}
        target: {type: string}
        run: {type: integer}
        due: {$ref: "#/components/schemas/Time"}
        sent: {$ref: "#/components/schemas/Time"}
        attempts: {type: integer}
        outcome: {$ref: "#/components/schemas/Outcome"}
        confirmed: {type: boolean, description: False for a delivered firing that went out to silence.}
        error: {type: string}
    HistoryPage:
      type: object
      description: A long search gives a short or empty page, with a cursor.
      required: [firings]
      properties:
        firings: {type: array, items: {$ref: "#/components/schemas/Firing"}}
        cursor: {$ref: "#/components/schemas/Cursor"}
    ReplayQuery:
      type: object
      required: [from, to]
      properties:
        from: {$ref: "#/components/schemas/Time"}
        to: {$ref: "#/components/schemas/Time"}
        id: {type: string}
        target: {$ref: "#/components/schemas/Pattern"}
        tag: {type: string}
        at_most: {$ref: "#/components/schemas/AtMost"}
        unconfirmed: {type: boolean, description: Only those that nobody has confirmed.}
        dry_run: {type: boolean}
    Replayed:
      type: object
      required: [replayed]
      properties:
        replayed: {type: integer}
    ExportQuery:
      type: object
      properties:
        limit: {$ref: "#/components/schemas/Limit"}
        cursor: {$ref: "#/components/schemas/Cursor"}
    ExportPage:
      type: object
      required: [jobs, total]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Exported"}}
        total: {type: integer}
        cursor: {$ref: "#/components/schemas/Cursor"}
    Import:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Exported"}}
        dry_run: {type: boolean}
    Imported:
      type: object
      required: [imported]
      properties:
        imported: {type: integer}
    Stats:
      type: object
      required: [state, jobs, held, retrying, paused, dead, in_flight, confirmed, unconfirmed, bytes, journal_bytes, lateness_p50_ms, lateness_p99_ms, tenant, leader]
      properties:
        state: {type: string, enum: [started, standby]}
        jobs: {type: integer}
        held: {type: integer}
        retrying: {type: integer}
        paused: {type: integer}
        dead: {type: integer}
        in_flight: {type: integer}
        confirmed: {type: integer}
        unconfirmed: {type: integer}
        next: {$ref: "#/components/schemas/Time"}
        bytes: {type: integer}
        journal_bytes: {type: integer}
        held_targets: {type: array, items: {type: string}, description: The targets that are in standby on their own.}
        standby_until: {$ref: "#/components/schemas/Time"}
        held_until:
          type: array
          description: Those of them whose standby ends by itself.
          items:
            type: object
            required: [target, until]
            properties:
              target: {type: string}
              until: {$ref: "#/components/schemas/Time"}
        full: {type: boolean}
        fault: {type: string, description: Why the journal cannot be read or written just now.}
        lateness_p50_ms: {type: number}
        lateness_p99_ms: {type: number}
        tenant: {type: string}
        leader: {type: string}
    Event:
      type: object
      required: [kind, time]
      properties:
        kind: {type: string, enum: [scheduled, updated, fired, removed, skipped, failed, dead, rejected]}
        time: {$ref: "#/components/schemas/Time"}
        id: {type: string}
        count: {type: integer}
        target: {type: string}
        due: {$ref: "#/components/schemas/Time"}
        next: {$ref: "#/components/schemas/Time"}
        run: {type: integer}
        attempt: {type: integer}
        code: {type: string}
        error: {type: string}
    Tenants:
      type: object
      required: [tenants, instance, version]
      properties:
        tenants: {type: array, items: {type: string}}
        instance: {type: string}
        version: {type: string}
        read_only: {type: boolean, description: The token allows no change and no export.}
    Health:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ok]}
    ErrorReply:
      type: object
      required: [error]
      properties:
        error: {$ref: "#/components/schemas/Error"}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: string}
        message: {type: string}
        count: {type: integer, description: "So many match, where that is more than at_most."}
