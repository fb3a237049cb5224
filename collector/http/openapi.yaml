openapi: 3.0.3
info:
  title: Brazier collector
  version: "1"
  description: |
    Times in answers are Unix seconds, perhaps with a fraction. A weight is a whole number in the
    answer's `unit`; for nanoseconds, weight / 1e9 / seconds is cores (or waiting threads).
    Every failure is an `Error` with a fitting status: 400 a bad parameter, 401 no valid token,
    403 not allowed, 404, 413 too large, 422 a query over its memory limit, 429 busy,
    503 unavailable, 504 a query over its deadline, 507 a full disk.
    An answer that touches what the store has lost to damage says so in the header
    `Brazier-Damage` and, if it is a JSON object, in the field `damage`.
    Answers may gain fields in later releases.
security: [{bearer: []}]
paths:
  /api/v1/status:
    get:
      summary: What this collector holds, and what the caller may do
      description: "`query` and `event` narrow `oldest` and `newest` to the series that they match."
      parameters:
        - $ref: "#/components/parameters/query"
        - $ref: "#/components/parameters/event"
      responses:
        "200":
          description: The status
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
  /api/v1/events:
    get:
      summary: The events that have samples in the range
      parameters:
        - $ref: "#/components/parameters/query"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/capture"
      responses:
        "200":
          description: Sorted by name
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [event, unit]
                  properties: {event: {type: string}, unit: {type: string}, level: {type: boolean}}
  /api/v1/labels:
    get:
      summary: Label names. Without `from`, of all stored data
      parameters: &selection
        - $ref: "#/components/parameters/query"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/event"
        - $ref: "#/components/parameters/capture"
      responses: &strings
        "200":
          description: Sorted
          content: {application/json: {schema: {type: array, items: {type: string}}}}
  /api/v1/labels/{name}/values:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    get:
      summary: One label's values. Without `from`, of all stored data
      parameters: *selection
      responses: *strings
  /api/v1/profile:
    parameters: &samples
      - $ref: "#/components/parameters/query"
      - $ref: "#/components/parameters/from"
      - $ref: "#/components/parameters/until"
      - $ref: "#/components/parameters/event"
      - $ref: "#/components/parameters/capture"
      - $ref: "#/components/parameters/subsecond"
      - $ref: "#/components/parameters/thread"
      - $ref: "#/components/parameters/focus"
      - $ref: "#/components/parameters/ignore"
      - $ref: "#/components/parameters/hide"
      - $ref: "#/components/parameters/frames"
      - $ref: "#/components/parameters/own"
      - $ref: "#/components/parameters/library"
      - $ref: "#/components/parameters/paths"
      - $ref: "#/components/parameters/idle"
      - $ref: "#/components/parameters/tids"
    get:
      summary: The merged profile as a file
      parameters:
        - name: format
          in: query
          description: Only `data` and `perf-script` keep each sample's time.
          schema:
            type: string
            default: pprof
            enum: [svg, html, folded, pprof, speedscope, firefox, perf-script, data]
        - $ref: "#/components/parameters/group_by"
        - name: path
          in: query
          description: Keeps the samples under this node of the tree for `group_by` and `invert`
          schema: {type: string}
        - {name: path_frames, in: query, description: "The `frames` of that tree, if they differ from the file's", schema: {type: string}}
        - {name: invert, in: query, description: "For `path`, and turns `svg` over", schema: {type: boolean}}
        - {name: search, in: query, description: What `svg` opens with, schema: {type: string}}
        - {name: view, in: query, description: "What `html` opens with, as a URL's fragment", schema: {type: string}}
      responses:
        "200": {description: The file}
    delete:
      summary: Deletes the samples of the continuous profile that `query` matches
      description: |
        It needs the right to delete. It takes `query`, which must have a matcher, and `from`,
        `until` and `event`, which by default are all. The range is widened to whole minutes.
      parameters: &deletion
        - {name: dry_run, in: query, description: Only counts, schema: {type: boolean}}
      responses: &deleted
        "200":
          description: What has been deleted
          content:
            application/json:
              schema:
                type: object
                required: [series, samples]
                properties: {series: {type: integer}, samples: {type: integer}}
  /api/v1/tree:
    parameters: *samples
    get:
      summary: The call tree, pruned for display
      parameters:
        - $ref: "#/components/parameters/group_by"
        - $ref: "#/components/parameters/invert"
        - $ref: "#/components/parameters/max_nodes"
        - $ref: "#/components/parameters/path"
        - {name: match, in: query, description: A regular expression for `matched_total`, schema: {type: string}}
      responses:
        "200":
          description: The tree
          content:
            application/json:
              schema:
                type: object
                required: [summary, tree]
                properties:
                  summary: {$ref: "#/components/schemas/Summary"}
                  tree: {$ref: "#/components/schemas/Tree"}
                  matched_total: {type: number, description: "The weight of the stacks that show a function that `match` finds, pruned or not"}
  /api/v1/timeline:
    parameters: *samples
    get:
      summary: Weight over time. With `focus`, a function's trend
      parameters:
        - name: group_by
          in: query
          description: Label names, separated by commas. Without it there is one series.
          schema: {type: string}
        - name: step
          in: query
          description: Seconds, or a duration such as `5m`. The default gives at most 300 points.
          schema: {type: string}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The heaviest series first
          content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}
  /api/v1/heatmap:
    parameters: *samples
    get:
      summary: Samples by second and by 20 ms within it, for at most an hour
      description: |
        For a region's flame graph, ask /api/v1/tree for the region's `from` and `until`, which may
        have fractions. Add `subsecond` to make the region a rectangle. For `off-cpu` and `wall`,
        a cell counts threads.
      responses:
        "200":
          description: The map
          content: {application/json: {schema: {$ref: "#/components/schemas/HeatMap"}}}
  /api/v1/findings:
    parameters: *samples
    get:
      summary: What is wrong with the selected containers, or in a capture
      description: |
        It reads every event that its rules need. Of the filters, only `own` and `library` apply.
      parameters:
        - {name: format, in: query, schema: {enum: [json, text], default: json}}
      responses:
        "200":
          description: The weightiest first. docs/explain.md has the fields
          content:
            text/plain: {}
            application/json:
              schema:
                type: object
                required: [findings, checked, not_checked, notes]
                properties:
                  findings:
                    type: array
                    items:
                      type: object
                      required: [kind, summary, next, labels, proof]
                      properties:
                        kind:
                          enum: [cpu, throttled, run-queue, gc, lock, deadlock, network, disk, stall,
                                 memory-growth, oom-kill, regression]
                        summary: {type: string}
                        detail: {type: string}
                        function: {type: string}
                        file: {type: string}
                        line: {type: integer}
                        next: {type: string}
                        labels: {type: object, additionalProperties: {type: string}}
                        other_pods: {type: array, items: {type: string}}
                        proof: {type: object, required: [query, event, from, until]}
                  checked: {type: array, items: {type: string}}
                  not_checked: {type: array, items: {type: object, required: [what, why]}}
                  notes: {type: array, items: {type: string}}
  /api/v1/waits:
    parameters: *samples
    get:
      summary: Threads' time by what they waited on, with the waits for work whatever `idle` is
      responses:
        "200":
          description: Keys are such as `on lock`, `for work`, `run queue` and `running`
          content:
            application/json:
              schema:
                type: object
                required: [seconds]
                properties:
                  seconds: {type: object, additionalProperties: {type: number}}
  /api/v1/threads:
    parameters: *samples
    get:
      summary: Each thread over time, for `cpu`, `off-cpu` or `wall`
      description: |
        `off-cpu` takes in the samples of `cpu` too. With `idle=hide`, the threads that waited for
        work in 99% of their time are left out.
      parameters:
        - {name: columns, in: query, schema: {type: integer, minimum: 1, maximum: 4000, default: 1000}}
        - name: limit
          in: query
          description: Beyond it, the threads that did the least are left out.
          schema: {type: integer, minimum: 1, maximum: 10000, default: 2000}
      responses:
        "200":
          description: By process and thread id
          content: {application/json: {schema: {$ref: "#/components/schemas/Threads"}}}
  /api/v1/dump:
    parameters: *samples
    get:
      summary: A capture of the event `dump`
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [json, text], default: json}}
      responses:
        "200":
          description: What `brazier dump --json` prints, or for `text`, that command's text as `text`
          content: {application/json: {schema: {type: object}}}
  /api/v1/functions:
    parameters: *samples
    get:
      summary: Self and total weight by function
      parameters:
        - {name: match, in: query, description: A regular expression that names must hold, schema: {type: string}}
        - {name: sort, in: query, schema: {type: string, enum: [self, total], default: self}}
        - name: group_by
          in: query
          description: Label names, separated by commas. Each function lists its 10 heaviest groups.
          schema: {type: string}
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The heaviest first
          content: {application/json: {schema: {$ref: "#/components/schemas/Functions"}}}
  /api/v1/sandwich:
    parameters: *samples
    get:
      summary: The callers, callees and hot lines of one function
      parameters:
        - {name: function, in: query, required: true, description: Its exact name, schema: {type: string}}
        - $ref: "#/components/parameters/max_nodes"
      responses:
        "200":
          description: The function's trees
          content: {application/json: {schema: {$ref: "#/components/schemas/Sandwich"}}}
  /api/v1/diff:
    parameters: *samples
    get:
      summary: What changed from a baseline
      description: The usual parameters select the "after" side. Filters apply to both sides.
      parameters:
        - &base_query {name: base_query, in: query, description: The default is `query`, schema: {type: string}}
        - &base_from
          name: base_from
          in: query
          description: |
            The default range is the same one when `base_query` or `base_capture` is given, and
            otherwise the period of equal length just before.
          schema: {type: string}
        - &base_until {name: base_until, in: query, schema: {type: string}}
        - &base_capture {name: base_capture, in: query, schema: {type: string}}
        - {name: base_event, in: query, description: The default is `event`, schema: {type: string}}
        - name: of
          in: query
          description: |
            With `groups`, each value of the one name in `group_by` takes the place of its functions,
            in `changes` and in `tree`. Samples without a value are `(none)`.
          schema: {type: string, enum: [functions, groups], default: functions}
        - name: sort
          in: query
          description: Compare shares, weight a second (cores), or weight. The last two need one unit.
          schema: {type: string, enum: [share, rate, weight], default: share}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/group_by"
        - $ref: "#/components/parameters/invert"
        - $ref: "#/components/parameters/max_nodes"
        - $ref: "#/components/parameters/path"
      responses:
        "200":
          description: The diff
          content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}
  /api/v1/diff/file:
    parameters: *samples
    get:
      summary: The same comparison, as `brazier diff` writes it
      parameters:
        - *base_query
        - *base_from
        - *base_until
        - *base_capture
        - name: format
          in: query
          description: |
            `text` and `json` list the functions whose share grew, as `--fail-above` does. All but
            `folded` give 404 if a side has no samples.
          schema: {type: string, enum: [folded, svg, text, json], default: folded}
        - {name: above, in: query, description: For that list, in points of share, schema: {type: number, default: 1}}
      responses:
        "200":
          description: The file
  /api/v1/captures:
    get:
      summary: Captures, newest first. Without `from`, all that are stored
      parameters:
        - $ref: "#/components/parameters/query"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/until"
        - $ref: "#/components/parameters/limit"
        - {name: only, in: query, description: Only those of OOM kills, schema: {type: string, enum: [oom]}}
      responses:
        "200":
          description: The list
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Capture"}}}
    post:
      summary: Starts a capture on the agents that run what the selector matches
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [query]
              properties:
                query: {type: string, example: '{namespace="shop",pod="cart-0"}'}
                event: {type: string, default: cpu}
                frequency: {type: integer, default: 99, maximum: 999}
                seconds: {type: number, default: 30, maximum: 300}
      responses:
        "202":
          description: Started. Poll it by id; once done, pass `capture=ID` to any query.
          content: {application/json: {schema: {$ref: "#/components/schemas/Capture"}}}
  /api/v1/captures/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      summary: One capture
      responses:
        "200":
          description: The capture
          content: {application/json: {schema: {$ref: "#/components/schemas/Capture"}}}
    delete:
      summary: Deletes the capture and its samples; 409 while it runs. It needs the right to delete
      parameters: *deletion
      responses: *deleted
  /api/v1/captures/{id}/stop:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    post:
      summary: Ends a capture early, and keeps what it has sampled
      responses:
        "202":
          description: Its agents are being told
          content: {application/json: {schema: {$ref: "#/components/schemas/Capture"}}}
  /api/v1/damage:
    get:
      summary: Where the store has lost some of what is selected
      parameters: *selection
      responses:
        "200":
          description: One span that covers it all, or none
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [from, until]
                  properties: {from: {type: number}, until: {type: number}}
  /api/v1/losses:
    get:
      summary: The nodes that run what is selected, and that lost samples
      description: Of the agents' windows that ended in the range, or within 10 seconds after it.
      parameters: *selection
      responses:
        "200":
          description: By node
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [node, stored, drops]
                  properties:
                    node: {type: string}
                    stored: {type: integer}
                    drops: {$ref: "#/components/schemas/Counts"}
  /api/v1/agents:
    get:
      summary: The agents of the last day, by node. Counts are since this collector started
      responses:
        "200":
          description: The list
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Agent"}}}
  /api/v1/uploads:
    post:
      summary: Stores a file of any readable format as a capture, apart from the continuous profile
      parameters:
        - {name: name, in: query, description: The file's name, schema: {type: string}}
      requestBody: &file
        required: true
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "201":
          description: Stored. Pass `capture=ID` to any query.
          content: {application/json: {schema: {$ref: "#/components/schemas/Capture"}}}
  /api/v1/debug-files:
    get:
      summary: The debug files that have been uploaded, the oldest first
      responses:
        "200":
          description: Those of the namespaces that the user may read
          content:
            application/json:
              schema:
                type: object
                required: [files]
                properties:
                  files:
                    type: array
                    items:
                      type: object
                      required: [id, namespace, bytes, time]
                      properties:
                        id: {type: string}
                        namespace: {type: string, description: Empty if it serves all}
                        bytes: {type: integer, description: Compressed}
                        time: {type: number, description: Unix seconds}
  /api/v1/debug-files/{id}:
    post:
      summary: Stores a part of a debug file, as `brazier upload --debug` does
      description: >-
        The file is compressed with zstd, with a window of at most 8 MiB, and cut into parts of
        4 MiB. They may come in any order, to any replica.
      parameters:
        - {name: id, in: path, required: true, description: "The build id, or the bytes of a PDB's GUID, in hex", schema: {type: string}}
        - {name: namespace, in: query, description: The only one that it serves, schema: {type: string}}
        - {name: digest, in: query, required: true, description: The SHA-256 of all parts in hex, schema: {type: string}}
        - {name: size, in: query, required: true, description: The bytes of all parts, schema: {type: integer}}
        - {name: part, in: query, required: true, description: From 0, schema: {type: integer}}
      requestBody: *file
      responses:
        "200":
          description: Stored durably. Once complete, it replaces any file of that id and namespace
          content:
            application/json:
              schema: {type: object, required: [complete], properties: {complete: {type: boolean}}}
  /ingest:
    post:
      summary: Adds a file of any readable format to the continuous profile
      description: >-
        The body is the file, or a form (`multipart/form-data`) with the file as `profile` and
        perhaps Pyroscope's `sample_type_config` and `prev_profile`, or with its Java SDK's `jfr`
        and `labels`.
      parameters:
        - name: name
          in: query
          required: true
          description: "`app{key=value,...}`; `app` becomes the label `service_name`"
          schema: {type: string}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/until"
        - name: format
          in: query
          description: The content decides. `trie`, `tree` and `lines` get 501
          schema: {type: string}
        - {name: spyName, in: query, description: "Says that an SDK sends this, so a repeat counts once", schema: {type: string}}
        - name: units
          in: query
          description: |
            For a file that names none: `samples`, `cycles`, `bytes`, `nanoseconds` (or
            `lock_nanoseconds`), `microseconds`, `milliseconds` or `seconds`
          schema: {type: string}
        - {name: aggregationType, in: query, description: "`average` marks a snapshot", schema: {type: string}}
        - {name: event, in: query, description: For a file that names none, schema: {type: string, default: cpu}}
        - name: sampleRate
          in: query
          description: Samples a second, which turns the counts of folded CPU stacks into time
          schema: {type: integer, default: 100}
      requestBody: *file
      responses:
        "200":
          description: Stored durably
          content:
            application/json:
              schema: {type: object, required: [samples], properties: {samples: {type: integer}}}
  /api/v1/openapi.yaml:
    get: {summary: This description, security: [], responses: {"200": {description: YAML}}}
  /healthz:
    get: {summary: The process is up, security: [], responses: {"200": {description: Up}}}
  /readyz:
    get:
      summary: The store answers and the collector is not stopping
      security: []
      responses: {"200": {description: Ready}, "503": {description: The cause}}
  /metrics:
    get: {summary: Prometheus metrics, security: [], responses: {"200": {description: Text}}}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    query:
      name: query
      in: query
      description: |
        A Prometheus selector, such as `{namespace="shop",pod=~"cart-.*"}`. Empty is all. It may name
        samples' attributes, such as `endpoint`, `trace_id` and `span_id`.
      schema: {type: string}
    from:
      name: from
      in: query
      description: RFC 3339, Unix seconds (a fraction is allowed), `now` or `now-15m`. Inclusive.
      schema: {type: string, default: now-15m}
    until: {name: until, in: query, description: Exclusive, schema: {type: string, default: now}}
    event:
      name: event
      in: query
      description: The default is `cpu`, or a capture's own event.
      schema: {type: string}
    capture:
      name: capture
      in: query
      description: Reads this capture, not the continuous profile. The default range is its own.
      schema: {type: string}
    subsecond:
      name: subsecond
      in: query
      description: "`200-400` keeps the samples from 200 ms up to 400 ms into each second."
      schema: {type: string}
    thread: {name: thread, in: query, description: Keeps threads whose name holds this regular expression, schema: {type: string}}
    idle:
      name: idle
      in: query
      description: "`hide` drops the waits for work."
      schema: {type: string, enum: [show, hide], default: show}
    tids: {name: tids, in: query, description: "Keeps these threads: up to 256 ids, separated by commas", schema: {type: string}}
    focus: {name: focus, in: query, description: Keeps stacks with a frame whose name holds this regular expression, schema: {type: string}}
    ignore: {name: ignore, in: query, description: Drops stacks with such a frame, schema: {type: string}}
    hide: {name: hide, in: query, description: Removes such frames and keeps their weight, schema: {type: string}}
    frames:
      name: frames
      in: query
      description: "`language` leaves out runtimes' plumbing, and `own` libraries too. Their weight goes to their callers."
      schema: {type: string, enum: [all, language, own], default: all}
    own: {name: own, in: query, description: "Frames whose name, file or module holds this regular expression are the program's own", schema: {type: string}}
    library: {name: library, in: query, description: "Such frames are a library's", schema: {type: string}}
    paths:
      name: paths
      in: query
      description: |
        A script's function is named with its module's path, as `get (shop/views.py)`, and so is apart
        from its namesakes. Filters match either name, and files keep the short one.
      schema: {type: boolean}
    group_by:
      name: group_by
      in: query
      description: Labels, attributes or `thread`, separated by commas. Each adds a level under the root.
      schema: {type: string}
    invert: {name: invert, in: query, description: Innermost frames first, schema: {type: boolean}}
    max_nodes: {name: max_nodes, in: query, schema: {type: integer, default: 8192, maximum: 200000}}
    path:
      name: path
      in: query
      description: |
        Frame ids joined by dots, from a child of the root down to a node. The tree then holds that
        node's ancestors, with their full totals, and spends `max_nodes` beneath it.
      schema: {type: string}
    limit: {name: limit, in: query, description: The most rows or series, schema: {type: integer, default: 100, maximum: 10000}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: "What failed, why, and what to do"}
    Labels: {type: object, additionalProperties: {type: string}}
    Counts: {type: object, additionalProperties: {type: integer}}
    Integers: {type: array, items: {type: integer}}
    Weights:
      description: Like every `self` and `total`, integers unless the query's total is over 2^63
      type: array
      items: {type: number}
    Status:
      type: object
      required: [version, mode, now, oldest, newest, agents, can_capture, can_upload]
      properties:
        version: {type: string}
        mode: {type: string, enum: [collector, view]}
        now: {type: number}
        oldest: {type: number, description: Of the continuous profile; 0 when it is empty}
        newest: {type: number}
        agents: {type: integer, description: Connected now}
        agent_port:
          type: object
          description: The gRPC port, and whether it needs a token and TLS
          properties: {number: {type: integer}, token: {type: boolean}, tls: {type: boolean}}
        can_capture: {type: boolean}
        can_upload: {type: boolean}
    Summary:
      type: object
      description: Of the samples that passed the filters
      required: [from, until, event, unit, total, samples, whole, incomplete]
      properties:
        from: {type: number}
        until: {type: number}
        seconds: {type: number, description: "The time selected, which `subsecond` makes less than the range"}
        event: {type: string}
        unit: {type: string, description: "nanoseconds, count, bytes, or 1e-N for decimal counts"}
        tally: {type: boolean, description: "Weights are sums, and `samples` only counts their records"}
        level: &level
          type: boolean
          description: The event is a snapshot, such as `inuse_space`. Weights and rates are means.
        total: {type: number, description: Weight}
        samples: {type: integer}
        whole: {type: integer, description: Samples whose stack reached its root}
        incomplete: {$ref: "#/components/schemas/Counts"}  # the other samples, by reason
    Frame:
      type: object
      description: A function. Frames of one name are merged, but for the kernel's with others.
      required: [id, name, kind]
      properties:
        id: {type: string, description: "8 hex digits, the same in every answer"}
        name: {type: string}
        kind:
          type: string
          pattern: "^[a-z]+$"
          description: >-
            root, group, native, kernel, jit, incomplete, state, or a language that
            profile/frame_kinds.json lists. A kind from a later release of the agent is unknown.
        inlined: {type: boolean, description: In all its frames. Absent when false.}
        own: {type: boolean, description: By its language's conventions it is the program's own. Absent when false.}
        file: {type: string}
        line: {type: integer, description: "Where the function starts, or else a sampled line"}
        module: {type: string}
        label: {type: string, description: For a group, the label that `name` is a value of}
    Tree:
      type: object
      description: |
        Nodes in depth-first order as parallel arrays; siblings are sorted by name. Node 0 is the
        root, at depth 0. Totals are exact: what a node's total has beyond its self and its
        children's totals was pruned, and `path` fetches it.
      required: [frames, frame, depth, self, total, pruned]
      properties:
        frames: {type: array, items: {$ref: "#/components/schemas/Frame"}}
        frame: {$ref: "#/components/schemas/Integers"}  # indices into `frames`
        depth: {$ref: "#/components/schemas/Integers"}
        self: {$ref: "#/components/schemas/Weights"}
        total: {$ref: "#/components/schemas/Weights"}
        base_self: {$ref: "#/components/schemas/Weights"}  # in a diff only; not normalised
        base_total: {$ref: "#/components/schemas/Weights"}
        changed: {$ref: "#/components/schemas/Integers"}  # in a diff: 1 if the total passes the test of `changes`
        pruned: {type: boolean, description: Whether `max_nodes` left any node out}
    Timeline:
      type: object
      required: [from, until, step, event, unit, series]
      properties:
        from: {type: number, description: Rounded down to a multiple of `step`}
        until: {type: number, description: Rounded up}
        step: {type: number}
        event: {type: string}
        unit: {type: string}
        level: *level
        series:
          type: array
          items:
            type: object
            required: [labels, total, values]
            properties:
              labels: {$ref: "#/components/schemas/Labels"}
              other: {type: boolean, description: The sum of the series beyond `limit`; it comes last}
              total: {type: number, description: Weight}
              values:
                type: array
                description: |
                  Point i covers `step` seconds from `from + i * step`. It is cores for nanoseconds,
                  and otherwise weight a second.
                items: {type: number}
    Threads:
      type: object
      required: [from, until, columns, kinds, threads, idle, more]
      properties:
        from: {type: number}
        until: {type: number}
        columns: {type: integer}
        kinds: {type: array, items: {type: string}, description: As the keys of /api/v1/waits}
        idle: {type: integer, description: Threads left out for `idle=hide`}
        more: {type: integer, description: Threads left out for `limit`}
        threads:
          type: array
          items:
            type: object
            required: [labels, pid, tid, name, runs, seconds]
            properties:
              labels: {type: object, additionalProperties: {type: string}}
              pid: {type: integer}
              tid: {type: integer}
              name: {type: string}
              runs:
                type: array
                items: {type: integer}
                description: |
                  Pairs: the index in `kinds` of what it mostly did, or -1 where it has no samples,
                  and for how many columns.
              seconds: {type: array, items: {type: number}, description: By kind}
    HeatMap:
      type: object
      required: [from, until, rows, max, counts]
      properties:
        from: {type: integer, description: The first column's second}
        until: {type: integer}
        rows: {type: integer, description: "50, of 20 ms each"}
        max: {type: integer}
        counts: {$ref: "#/components/schemas/Integers"}  # samples, at column * rows + row
    Functions:
      type: object
      required: [summary, count, functions]
      properties:
        summary: {$ref: "#/components/schemas/Summary"}
        count: {type: integer, description: Functions that matched before `limit`}
        functions:
          type: array
          items:
            type: object
            required: [frame, self, total]
            properties:
              frame: {$ref: "#/components/schemas/Frame"}
              self: {type: number}
              total: {type: number, description: A recursive stack counts once}
              groups:
                type: array
                items:
                  type: object
                  required: [labels, self, total]
                  properties:
                    labels: {$ref: "#/components/schemas/Labels"}
                    self: {type: number}
                    total: {type: number}
    Sandwich:
      type: object
      description: Node 0 of both trees is the function, at its outermost call in each stack.
      required: [summary, self, total, callers, callees, lines]
      properties:
        summary: {$ref: "#/components/schemas/Summary"}
        self: {type: number}
        total: {type: number}
        callers: {$ref: "#/components/schemas/Tree"}
        callees: {$ref: "#/components/schemas/Tree"}
        lines:
          type: array
          description: The 100 heaviest
          items:
            type: object
            required: [file, line, self, total]
            properties:
              file: {type: string}
              line: {type: integer}
              self: {type: number}
              total: {type: number}
              url: {type: string, description: By the collector's `--source-url`}
        source:
          type: object
          description: Under `view --source-dir`, the text around the lines in the first one's file
          properties:
            error: {type: string, description: Why there is none}
            path: {type: string}
            doubtful: {type: boolean, description: The lines do not fit the text}
            rows: {type: array, items: {type: object, properties: {line: {type: integer}, text: {type: string}}}}
    Cost:
      type: object
      required: [self, total, self_share, total_share, self_rate, total_rate]
      properties:
        self: {type: number}
        total: {type: number}
        self_share: {type: number, description: From 0 to 1}
        total_share: {type: number}
        self_rate: {type: number, description: "Cores for nanoseconds, otherwise weight a second"}
        total_rate: {type: number}
    Diff:
      type: object
      required: [base, summary, tree, changes, within_noise]
      properties:
        base: {$ref: "#/components/schemas/Summary"}
        summary: {$ref: "#/components/schemas/Summary"}
        tree: {$ref: "#/components/schemas/Tree"}
        changes:
          type: array
          description: The largest change first, up or down
          items:
            type: object
            required: [frame, before, after, part, z]
            properties:
              frame: {$ref: "#/components/schemas/Frame"}
              before: {$ref: "#/components/schemas/Cost"}
              after: {$ref: "#/components/schemas/Cost"}
              part: {type: string, enum: [self, total], description: "`total` if only that stands out"}
              z: {type: number, description: "The change in standard errors; positive is growth, and 0 in a tally"}
              cause: {type: boolean, description: "Unless `frames` is `all`, the program's own function that most likely explains the rest. It comes first."}
        within_noise: {type: integer, description: Functions left out}
        resolution: {type: number, description: "About the largest change that can go unseen, in the unit of `sort`"}
    Capture:
      type: object
      required: [id, origin, state, query, event, frequency, from, until, progress, samples, nodes, labels]
      properties:
        id: {type: string}
        origin: {type: string, enum: [request, trigger, upload]}
        state: {type: string, enum: [running, done, failed]}
        reason: {type: string, description: "A trigger's cause, or an upload's file name"}
        oom: {type: boolean, description: "It is what an agent knew at an OOM kill, which was at `until`"}
        error: {type: string, description: "Why it failed, or what a finished capture lacks or only estimates"}
        query: {type: string}
        event: {type: string}
        frequency: {type: integer}
        from: {type: number}
        until: {type: number, description: Expected while it runs}
        progress: {type: number, description: From 0 to 1}
        samples: {type: integer, description: So far}
        timed: {type: boolean, description: False for a file whose samples have no times}
        dated: {type: boolean, description: "False for a file whose `from` and `until` are only where it is stored"}
        stopping: {type: boolean}
        nodes: {type: array, items: {type: string}}
        labels: {$ref: "#/components/schemas/Labels"}  # those that all its series share
    Agent:
      type: object
      required: [node, version, sampler, connected, last_seen, lag, spool_bytes, samples, whole, incomplete, drops]
      properties:
        node: {type: string}
        version: {type: string}
        sampler: {type: string}
        connected: {type: boolean}
        elsewhere: {type: boolean, description: It reports to another collector of the same store}
        last_seen: {type: number}
        lag: {type: number, description: Seconds since the end of its newest stored window}
        clock_skew: {type: number, description: Its clock minus the collector's}
        spool_bytes: {type: integer}
        samples: {type: integer, description: That it sent}
        stored: {type: integer}
        coarsened: {type: integer, description: "Stored under coarser labels, for want of series"}
        duplicates: {type: integer, description: "Left out, since another agent of the node samples the same"}
        whole: {type: integer}
        incomplete: {$ref: "#/components/schemas/Counts"}
        drops: {$ref: "#/components/schemas/Counts"}
