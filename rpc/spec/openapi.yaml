openapi: 3.1.0
info:
  title: envd
  version: "1"
  description: >
    The REST routes of the agent. Its RPCs are in process.proto and filesystem.proto.
    A relative path starts at the user's home, as does `~`.
security:
  - accessToken: []

paths:
  /health:
    get:
      summary: Whether the agent is serving
      security: []
      responses:
        "204": { description: The agent is serving }
  /init:
    post:
      summary: Set the token, variables and defaults, after every boot and resume
      description: >
        Authorised by the current token in the body or the header. With no token yet, by a token that
        matches `--token-sha512` or, without that flag, by being the host on vsock. The agent's uid on
        the Unix socket needs no token. docs/lifecycle.md has the other cases.
      security: [{}, accessToken: []]
      requestBody:
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Init" }
      responses:
        "204":
          description: Applied. If `timestamp` is older than an earlier call's, only the token and entropy are.
          headers:
            X-Envd-Version: { required: true, schema: { type: string } }
        default: { $ref: "#/components/responses/Error" }
  /envs:
    get:
      summary: The variables that every command gets
      responses:
        "200":
          description: Names and values
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Strings" }
        default: { $ref: "#/components/responses/Error" }
  /metrics:
    get:
      summary: The guest's processor, memory and disk use
      responses:
        "200":
          description: Sizes are in bytes, unless named otherwise
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Metrics" }
        default: { $ref: "#/components/responses/Error" }
  /capabilities:
    get:
      summary: The version, what works on this guest, and the limits in force
      responses:
        "200":
          description: Capabilities
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Capabilities" }
        default: { $ref: "#/components/responses/Error" }

  /files:
    parameters:
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/Username"
      - name: signature_expiration
        in: query
        description: Unix seconds
        schema: { type: integer }
    get:
      summary: Download a file, following links
      description: Takes `Range`, `If-Range` and the conditional headers.
      security: [accessToken: [], signature: []]
      responses:
        "200": { $ref: "#/components/responses/Bytes" }
        "206": { $ref: "#/components/responses/Bytes" }
        "304": { description: Not modified }
        default: { $ref: "#/components/responses/Error" }
    post:
      summary: Upload files, each all or nothing
      description: >
        Creates parents. `Content-Encoding: gzip` covers the whole body. `X-Metadata-KEY` headers
        replace the file's metadata. `If-None-Match: *` refuses to overwrite, with 412.
      security: [accessToken: [], signature: []]
      parameters:
        - name: mode
          in: query
          description: Permissions, in octal
          schema: { type: string }
      requestBody:
        content:
          application/octet-stream: {}
          multipart/form-data:
            schema:
              type: object
              properties:
                file:
                  description: Written to `path`, or else to its filename, directories included
                  type: array
                  items: { contentMediaType: application/octet-stream }
      responses:
        "200":
          description: The files, in order
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/WrittenFile" } }
        default: { $ref: "#/components/responses/Error" }
  /files/compose:
    post:
      summary: Join files into one, and delete them
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [source_paths, destination]
              properties:
                source_paths: { type: array, items: { type: string } }
                destination: { type: string }
                username: { type: string }
      responses:
        "200":
          description: The joined file
          content:
            application/json:
              schema: { $ref: "#/components/schemas/WrittenFile" }
        default: { $ref: "#/components/responses/Error" }
  /archive:
    parameters:
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/Username"
    get:
      summary: Download a file, or a directory's contents, as tar
      description: A failure midway cuts the stream.
      parameters:
        - name: exclude
          in: query
          description: Globs
          schema: { type: array, items: { type: string } }
        - name: compress
          in: query
          schema: { enum: [gzip, none] }
      responses:
        "200": { $ref: "#/components/responses/Bytes" }
        default: { $ref: "#/components/responses/Error" }
    post:
      summary: Unpack tar or tar.gz into a directory
      requestBody:
        content:
          "*/*": {}
      responses:
        "200":
          description: What was unpacked
          content:
            application/json:
              schema:
                type: object
                required: [files, bytes]
                properties:
                  files: { type: integer }
                  bytes: { type: integer }
        default: { $ref: "#/components/responses/Error" }

  /ports:
    get:
      summary: The guest's listeners
      responses:
        "200":
          description: One for each socket
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Port" } }
        default: { $ref: "#/components/responses/Error" }
  /tunnel:
    get:
      summary: Connect to a TCP port of the guest
      description: >
        Needs `Upgrade: envd-tunnel`. Both sides then send Connect frames: flag 0 is data, and
        flag 2 is that side's end-of-file. A closed port is 502, and the agent's own is 403.
      parameters:
        - { name: port, in: query, required: true, schema: { type: integer } }
      responses:
        "101": { description: Connected }
        default: { $ref: "#/components/responses/Error" }

  /egress:
    post:
      summary: Start capturing outbound TCP and DNS; 412 without --guest, 501 if the guest cannot
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [caCertificate]
              properties:
                caCertificate: { type: string, description: PEM that the guest is to trust }
                roots: { type: string, description: PEM for a guest that has no bundle }
      responses:
        "200":
          description: Capturing. With `needsRoots`, no file has been changed; repeat the call with `roots`.
          content:
            application/json:
              schema:
                type: object
                required: [needsRoots, hasNetworkDevice]
                additionalProperties: { type: boolean }
        default: { $ref: "#/components/responses/Error" }
  /egress/announcements:
    post:
      summary: Stream an announcement of each captured connection and DNS query
      description: >
        Needs `Upgrade: envd-egress`. Both sides then send Connect frames, each with one
        `EgressMessage` of `rpc/egress.hpp`. A new stream ends the last one, and its tunnels.
      parameters:
        - name: keepTunnels
          in: query
          description: Keep the previous stream's tunnels open, as after a reload of the bridge
          schema: { type: boolean }
      responses:
        "101": { description: Connected }
        default: { $ref: "#/components/responses/Error" }
  /egress/accept:
    post:
      summary: Take an announced connection, as a tunnel like that of /tunnel
      parameters:
        - { name: id, in: query, required: true, schema: { type: integer } }
      responses:
        "101": { description: Connected }
        default: { $ref: "#/components/responses/Error" }

  /mounts:
    post:
      summary: Replace the set of mounts that the host serves; 412 without --guest, 501 without FUSE
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                mounts:
                  type: array
                  items:
                    type: object
                    required: [path, key]
                    properties:
                      path: { type: string }
                      key: { type: string, description: A mount stays only while this is the same }
                      readOnly: { type: boolean }
                timeoutMs: { type: integer, description: How long the host may be silent before file calls fail }
      responses:
        "204": { description: Mounted. Calls there wait until the host attaches. }
        default: { $ref: "#/components/responses/Error" }
  /mounts/attach:
    post:
      summary: Serve a mount on this socket
      description: >
        Needs `Upgrade: envd-mount`. The stream then carries FUSE, as `rpc/mounts.hpp` describes.
        It replaces the mount's previous stream.
      parameters:
        - { name: key, in: query, required: true, schema: { type: string } }
      responses:
        "101": { description: Attached }
        default: { $ref: "#/components/responses/Error" }

  /journal:
    post:
      summary: Return the oldest unconfirmed records of commands' starts and ends
      description: >
        The bridge makes a sandbox's log of these. The agent keeps the last 1,024, and forgets them when its token is
        replaced. No argument, variable, input or output is in them.
      parameters:
        - { name: receipt, in: query, description: "The receipt of an earlier answer, whose entries are then deleted", schema: { type: string } }
      responses:
        "200":
          description: At most 64 KiB of entries
          content:
            application/json:
              schema:
                type: object
                properties:
                  entries:
                    type: array
                    items:
                      type: object
                      properties:
                        ageMicros: { type: integer }
                        event: { type: string, enum: [started, ended, failed] }
                        program: { type: string }
                        user: { type: string }
                        pid: { type: integer }
                        durationMicros: { type: integer }
                        exitCode: { type: integer, description: "-1 after a signal" }
                        signal: { type: integer }
                        timedOut: { type: boolean }
                        oomKilled: { type: boolean }
                  dropped: { type: integer, description: How many earlier entries were dropped for lack of room }
                  receipt: { type: string }
                  busy: { type: boolean, description: A command is running }
        default: { $ref: "#/components/responses/Error" }

  /connections/park:
    post:
      summary: Suspend connections, named by their X-Envd-Connection header, and drain the bytes in flight
      requestBody:
        content:
          application/json:
            schema: { $ref: "#/components/schemas/ConnectionOffsets" }
      responses:
        "200":
          description: Those that are parked, and what the agent has written to each
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ConnectionOffsets" }
        default: { $ref: "#/components/responses/Error" }
  /connections/attach:
    post:
      summary: "With `Upgrade: envd-connection`, resume a parked connection on this socket"
      parameters:
        - { name: id, in: query, required: true, schema: { type: string } }
      responses:
        "101": { description: Attached }
        default: { $ref: "#/components/responses/Error" }

  /freeze:
    post:
      summary: Freeze the workload's cgroups, until /unfreeze or /init; 412 without --guest
      parameters:
        - { name: mode, in: query, schema: { enum: [legacy, hierarchy], default: legacy } }
        - { name: maxCgroups, in: query, schema: { type: integer, default: 512 } }
        - { name: maxWaitMs, in: query, schema: { type: integer } }
      responses:
        "200":
          description: With `maxWaitMs`, counts of the cgroups by outcome
          content:
            application/json:
              schema:
                type: object
                required: [mode, truncated, requested, frozen, notFrozen, failed]
                properties:
                  mode: { type: string }
                  truncated: { type: boolean }
                additionalProperties: { type: integer }
        "204": { description: "Without `maxWaitMs`, the freeze has begun" }
        default: { $ref: "#/components/responses/Error" }
  /unfreeze:
    post:
      summary: Thaw the workload; 412 without --guest
      responses: &done
        "204": { description: Done }
        default: { $ref: "#/components/responses/Error" }
  /fsfreeze:
    post:
      summary: Flush and freeze the root filesystem; 412 without --guest
      responses: *done
  /fsthaw:
    post:
      summary: Thaw the root filesystem; 412 without --guest
      responses: *done
  /collapse:
    post:
      summary: Prepare the agent's own memory for a snapshot
      responses:
        "200":
          description: Counts
          content:
            application/json:
              schema:
                type: object
                required: [regions, chunks, collapsed, alreadyHuge, skipped, elapsedMs]
                additionalProperties: { type: integer }
        default: { $ref: "#/components/responses/Error" }
  /upgrade:
    post:
      summary: E2B's own handover, which is not implemented
      responses:
        "501": { $ref: "#/components/responses/Error" }
        default: { $ref: "#/components/responses/Error" }

  /upgrade/binary:
    post:
      summary: Replace the running agent with the binary in the body. Every caller needs the token.
      parameters:
        - name: wait
          in: query
          description: How long to wait for calls that cannot be handed over to finish
          schema: { type: string, default: 30s }
      requestBody:
        content:
          "*/*": {}
      responses:
        "200":
          description: From the new agent
          content:
            application/json:
              schema:
                type: object
                required: [version, awayMicros]
                properties:
                  version: { type: string }
                  awayMicros: { type: integer, description: For how long new requests waited }
        default: { $ref: "#/components/responses/Error" }

  /execute:
    post:
      summary: Run code in a context. Disconnecting interrupts it.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [code]
              properties:
                code: { type: string }
                context_id: { type: string, description: An id or a name }
                language: { type: string, description: Selects that language's default context }
                env_vars: { $ref: "#/components/schemas/Strings" }
      responses:
        "200":
          description: >
            One JSON object a line. Its `type` is `number_of_executions`, then any of `stdout`,
            `stderr`, `result`, `error` and `keepalive`, then `end_of_execution`.
          content:
            "*/*": {}
        default: { $ref: "#/components/responses/ContextError" }
  /contexts:
    get:
      summary: List code contexts
      responses:
        "200":
          description: Default contexts included
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Context" } }
        default: { $ref: "#/components/responses/ContextError" }
    post:
      summary: Start a code context
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                language: { type: string, default: python }
                cwd: { type: string }
                name: { type: string }
                env_vars: { $ref: "#/components/schemas/Strings" }
                limits: { type: object, description: As `process.Limits` }
                seccomp_profile: { type: string }
      responses:
        "200":
          description: The context
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Context" }
        default: { $ref: "#/components/responses/ContextError" }
  /contexts/{id}:
    parameters: &context
      - { name: id, in: path, required: true, description: An id or a name, schema: { type: string } }
    delete:
      summary: End a context
      responses: &contextDone
        "200":
          description: Done
          content:
            application/json:
              schema: { type: "null" }
        default: { $ref: "#/components/responses/ContextError" }
  /contexts/{id}/restart:
    parameters: *context
    post:
      summary: Discard a context's state, keeping its id
      responses: *contextDone
  /contexts/{id}/interrupt:
    parameters: *context
    post:
      summary: Interrupt what a context is running
      responses: *contextDone

  /run:
    post:
      summary: Run a command to its end. Disconnecting kills it.
      description: Basic authentication names the user, as for RPCs.
      tags: [SeaCloud]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [cmd]
              properties:
                cmd: { type: string, description: A program; no shell reads it }
                args: { type: array, items: { type: string } }
                cwd: { type: string }
                env: { $ref: "#/components/schemas/Strings" }
                stdin: { type: string }
                timeoutMs: { type: integer }
      responses:
        "200":
          description: It ran. Output that is not UTF-8 has U+FFFD.
          content:
            application/json:
              schema:
                type: object
                required: [stdout, stderr, exit_code, duration_ms]
                properties:
                  stdout: { type: string }
                  stderr: { type: string }
                  exit_code: { type: integer, description: "-1 after a signal" }
                  duration_ms: { type: integer }
                  error: { type: string, description: "A timeout, a signal, or output left out" }
        default: { $ref: "#/components/responses/Error" }
  /process.Process/GetResult:
    post:
      summary: The exit code and held output of an ended command
      tags: [SeaCloud]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [cmdId]
              properties:
                cmdId: { type: string, description: From the start event }
      responses:
        "200":
          description: The result
          content:
            application/json:
              schema:
                type: object
                required: [exitCode, stdout, stderr]
                properties:
                  exitCode: { type: integer }
                  stdout: { type: string }
                  stderr: { type: string }
        "404":
          description: A Connect error; the command is unknown or has not finished
          content:
            application/json: {}
        default: { $ref: "#/components/responses/Error" }
  /file:
    parameters:
      - $ref: "#/components/parameters/Path"
      - $ref: "#/components/parameters/Username"
    get:
      summary: As GET /files
      tags: [SeaCloud]
      responses:
        "200": { $ref: "#/components/responses/Bytes" }
        "206": { $ref: "#/components/responses/Bytes" }
        "304": { description: Not modified }
        default: { $ref: "#/components/responses/Error" }
    post:
      summary: Write the body to a file
      tags: [SeaCloud]
      requestBody:
        content:
          "*/*": {}
      responses: *done
  /files/batch:
    post:
      summary: Write files in order, each all or nothing
      tags: [SeaCloud]
      parameters:
        - $ref: "#/components/parameters/Username"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                files:
                  type: array
                  items:
                    type: object
                    required: [path]
                    properties:
                      path: { type: string }
                      content: { type: string }
                      data: { type: string, contentEncoding: base64 }
                      mode: { type: integer }
      responses:
        "200":
          description: The files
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
                      required: [path, bytes_written]
                      properties:
                        path: { type: string }
                        bytes_written: { type: integer }
        default: { $ref: "#/components/responses/Error" }

components:
  securitySchemes:
    accessToken: { type: apiKey, in: header, name: X-Access-Token }
    signature:
      type: apiKey
      in: query
      name: signature
      description: >
        `v1_` and the unpadded base64 of the SHA-256 of `PATH:read|write:USERNAME:TOKEN`, with
        `:EXPIRATION` appended if there is one.

  parameters:
    Path: { name: path, in: query, schema: { type: string } }
    Username:
      name: username
      in: query
      description: Whose home relative paths start at, and who owns what is created
      schema: { type: string }

  responses:
    Bytes:
      description: The content
      content:
        "*/*": {}
    Error:
      description: A failure
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    ContextError:
      description: A failure; plain text once past the token check
      content:
        text/plain: {}
        application/json:
          schema: { $ref: "#/components/schemas/Error" }

  schemas:
    ConnectionOffsets:
      type: object
      properties:
        connections:
          type: array
          items:
            type: object
            properties:
              id: { type: string }
              written: { type: integer, description: Bytes that the sender has written to it since it was opened }
    Error:
      type: object
      required: [code, message]
      properties:
        code: { type: integer, description: The HTTP status }
        message: { type: string }
    Strings:
      type: object
      additionalProperties: { type: string }
    Init:
      type: object
      properties:
        accessToken: { type: string, description: Sets or rotates the token }
        envVars: { $ref: "#/components/schemas/Strings", description: Replaces all earlier ones }
        defaultUser: { type: string }
        defaultWorkdir: { type: string }
        timestamp:
          type: string
          format: date-time
          description: Orders requests; with --guest it also sets the clock
        entropy: { type: string, contentEncoding: base64, description: Reseeds the guest's kernel }
        hostname: { type: string, description: Set only with --guest }
        hyperloopIP: { type: string, description: The address of events.e2b.local }
        caBundle: { type: string, description: PEM certificates to trust }
        lifecycleID: { type: string, description: Volumes are mounted again when it changes }
        volumeMounts:
          type: array
          items:
            type: object
            properties:
              nfs_target: { type: string }
              path: { type: string }
    Metrics:
      type: object
      required: [ts, cpu_count, cpu_used_pct, mem_total, mem_used, mem_cache, disk_total, disk_used]
      properties:
        ts: { type: integer, description: Unix seconds }
        cpu_count: { type: integer }
        cpu_used_pct: { type: number, description: "Of all cores, since the previous call" }
        mem_total: { type: integer }
        mem_used: { type: integer }
        mem_cache: { type: integer }
        mem_total_mib: { type: integer }
        mem_used_mib: { type: integer }
        disk_total: { type: integer }
        disk_used: { type: integer }
    Capabilities:
      type: object
      required: [version, protocolVersion, features, limits]
      properties:
        version: { type: string }
        protocolVersion: { type: string, description: What E2B's SDKs gate their features on }
        guest: { type: boolean }
        uid: { type: integer }
        token: { enum: [set, anonymous, none] }
        defaultUser: { type: string }
        listeners: { type: array, items: { type: string } }
        seccompProfiles: { type: array, items: { type: string } }
        features: { type: object, additionalProperties: { type: boolean } }
        limits:
          description: By flag; bytes, counts and milliseconds
          type: object
          additionalProperties: { type: integer }
    WrittenFile:
      type: object
      required: [name, path, type]
      properties:
        name: { type: string }
        path: { type: string }
        type: { const: file }
        metadata: { $ref: "#/components/schemas/Strings" }
    Port:
      type: object
      required: [port, protocol, address, pid, process_name]
      properties:
        port: { type: integer }
        protocol: { enum: [tcp, udp] }
        address: { type: string }
        pid: { type: integer }
        process_name: { type: string }
    Context:
      type: object
      required: [id, language, cwd]
      properties:
        id: { type: string }
        language: { type: string }
        cwd: { type: string }
        name: { type: string }
