version: "2"

run:
  build-tags: [corpus, bench, browser, outside]
  allow-parallel-runners: true
  relative-path-mode: gomod

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/inferrail/inferrail]

linters:
  default: none
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - govet
    - ineffassign
    - misspell
    - nolintlint
    - revive
    - staticcheck
    - unconvert
    - unused

  settings:
    # The layers under internal/, outermost first. An import points inward or stays within its layer.
    #
    #   commands  cli, server, demo
    #   drivers   gateway, admin, feed, sim/simserver, sim/fleetsim, bench
    #   services  catalog, dispatch, prompt, config, telemetry, tenant
    #   cores     router, sim/engine
    #   base      wire, kv
    #
    # A package name matches its subpackages too.
    depguard:
      rules:
        drivers:
          list-mode: lax
          files:
            - "**/internal/{gateway,admin,feed,sim/simserver,sim/fleetsim,bench}/**"
            - "!$test"
          deny:
            - {pkg: github.com/inferrail/inferrail/internal/cli, desc: a driver may not import a command}
            - {pkg: github.com/inferrail/inferrail/internal/server, desc: a driver may not import a command}
            - {pkg: github.com/inferrail/inferrail/internal/demo, desc: a driver may not import a command}
        services:
          list-mode: lax
          files:
            - "**/internal/{catalog,dispatch,prompt,config,telemetry,tenant}/**"
            - "!$test"
          allow:
            - github.com/inferrail/inferrail/internal/catalog
            - github.com/inferrail/inferrail/internal/dispatch
            - github.com/inferrail/inferrail/internal/prompt
            - github.com/inferrail/inferrail/internal/config
            - github.com/inferrail/inferrail/internal/telemetry
            - github.com/inferrail/inferrail/internal/tenant
            - github.com/inferrail/inferrail/internal/router
            - github.com/inferrail/inferrail/internal/sim/engine
            - github.com/inferrail/inferrail/internal/wire
            - github.com/inferrail/inferrail/internal/kv
          deny:
            - {pkg: github.com/inferrail/inferrail, desc: "a service imports only services, cores, wire and kv"}
        router:
          list-mode: lax
          files: ["**/internal/router/**", "!$test"]
          allow:
            - github.com/inferrail/inferrail/internal/router
            - github.com/inferrail/inferrail/internal/wire
            - github.com/inferrail/inferrail/internal/kv
          deny:
            - {pkg: github.com/inferrail/inferrail, desc: "a core imports only itself, wire and kv"}
        engine:
          list-mode: lax
          files: ["**/internal/sim/engine/**", "!$test"]
          allow:
            - github.com/inferrail/inferrail/internal/sim/engine
            - github.com/inferrail/inferrail/internal/wire
            - github.com/inferrail/inferrail/internal/kv
          deny:
            - {pkg: github.com/inferrail/inferrail, desc: "a core imports only itself, wire and kv"}
        cores:
          list-mode: lax
          files: ["**/internal/{router,sim/engine}/**", "!$test"]
          deny:
            - {pkg: net, desc: a core does no I/O}
            - {pkg: os, desc: a core does no I/O}
            - {pkg: sync, desc: a core is single-threaded; its caller holds the lock}
        base:
          list-mode: lax
          files: ["**/internal/{wire,kv}/**", "!$test"]
          allow:
            - github.com/inferrail/inferrail/internal/wire
            - github.com/inferrail/inferrail/internal/kv
          deny:
            - {pkg: github.com/inferrail/inferrail, desc: wire and kv import only each other}

    errcheck:
      exclude-functions:
        # Nothing useful follows from a failed message to a terminal.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln

    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$
          msg: a core reads no clock; take the time as an argument

    nolintlint:
      require-explanation: true
      require-specific: true

  exclusions:
    rules:
      - linters: [forbidigo]
        path-except: ^internal/(router|sim/engine)/
      - linters: [forbidigo]
        path: _test\.go$
      # Code that needs to know whether a write reached the disk checks Close itself.
      - linters: [errcheck]
        text: Error return value of `.*\.Close` is not checked

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
