# Three nodes behind nginx, on http://localhost:7777. docs/operating.md says how to start them.
name: mcpbridge

x-node: &node
  build:
    context: ../..
    dockerfile: examples/cluster/Dockerfile
  environment:
    MCPBRIDGE_SERVER_CONFIG: /etc/mcpbridge/bridge.yaml
    MCPBRIDGE_TOKEN: ${MCPBRIDGE_TOKEN:?set it to a long random text}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random text}
  volumes:
    - ./bridge.yaml:/etc/mcpbridge/bridge.yaml:ro
  depends_on:
    postgres: { condition: service_healthy }
    nats: { condition: service_healthy }
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:7777/readyz"]
    interval: 5s
  stop_grace_period: 45s # longer than drain-timeout
  restart: unless-stopped

services:
  node1: *node
  node2: *node
  node3: *node

  nginx:
    image: nginx:1.28-alpine
    ports:
      - 127.0.0.1:7777:80
    volumes:
      - ./nginx.conf:/etc/nginx/nginx.conf:ro
    depends_on:
      node1: { condition: service_healthy }
      node2: { condition: service_healthy }
      node3: { condition: service_healthy }
    restart: unless-stopped

  # It asks for no password, so it must stay off any network but this one.
  nats:
    image: nats:2-alpine
    command: [nats-server, --http_port, "8222"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 5s
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: bridge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random text}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, bridge]
      interval: 5s
    restart: unless-stopped

volumes:
  postgres:
