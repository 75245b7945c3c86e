GOOSE_PROVIDER: ollama
extensions:
  developer:
    bundled: true
    enabled: true
    name: developer
    type: builtin
  files:
    name: files
    description: Notes on disk
    enabled: true
    type: stdio
    cmd: npx
    args: [-y, "@modelcontextprotocol/server-filesystem", /srv/notes]
    envs:
      LOG_LEVEL: debug
    env_keys: []
    available_tools: []
    timeout: 300
  tracker:
    name: tracker
    enabled: true
    type: streamable_http
    uri: https://tracker.example/mcp
    envs: {}
    headers:
      X-Team: blue
