# yaml-language-server: $schema=../../docs/server.schema.json
public-url: http://localhost:7777
database: postgres://bridge@postgres/bridge?sslmode=disable # the password is in PGPASSWORD
nats: nats://nats:4222

log-format: json
audit: "-"

max-sockets: 5000
max-request-rate: 2000
tenants:
  trial:
    max-sockets: 10
    max-stored-bytes: 64MiB
