version: "2"
run:
  build-tags: [agents, corpus, heavy, release]
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gosec:
      # The commands open the files that their user names, and the bridge writes JSON that its peers sent.
      excludes: [G703, G705]
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      # Tests run their own commands on their own files, with seeded randomness.
      - path: _test\.go|internal/test/(testkit|servers)/
        linters: [gosec]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mcpbridge/mcpbridge]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
