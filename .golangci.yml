version: "2"

run:
  build-tags: [interop, faults]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - gochecknoinits
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      forbid:
        - pattern: ^(metav1\.Now(Micro)?|apihelpers\.SetCRDCondition)$
          msg: take timestamps from the injected clock
    lll:
      line-length: 140
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Kubernetes has deprecated Endpoints. Coracle exists to serve them.
      - linters: [staticcheck]
        text: 'SA1019: .*Endpoint(s|Subset|Address|Port) is deprecated'
      - linters: [forbidigo]
        path: _test\.go|server/e2e/|scripts/
      - linters: [errcheck]
        path: _test\.go|server/e2e/
        text: '\.Close` is not checked'

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/coracle/coracle]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
