# Builds the release archives into .cache/dist, and publishes nothing. See docs/install.md.
version: 2
project_name: mcpbridge
dist: .cache/dist

env:
  - CGO_ENABLED=0

before:
  hooks:
    - >-
      sh -ec 'go build -trimpath -o .cache/native/ ./cmd/...;
      mkdir -p .cache/completions; cd .cache/completions;
      for name in bridge-server bridge-client; do
      ../native/$name completion bash >$name.bash;
      ../native/$name completion zsh >_$name;
      ../native/$name completion fish >$name.fish;
      ../native/$name completion powershell >$name.ps1;
      done'

builds:
  - &command
    id: bridge-server
    binary: bridge-server
    main: ./cmd/bridge-server
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/mcpbridge/mcpbridge/internal/protocol/wire.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *command
    id: bridge-client
    binary: bridge-client
    main: ./cmd/bridge-client

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - docs/*
      - src: .cache/completions/*
        dst: completions
        strip_parent: true

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  disable: true
