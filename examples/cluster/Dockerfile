# From the top of the checkout: docker build -f examples/cluster/Dockerfile -t mcpbridge .
FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/ ./cmd/bridge-server ./cmd/bridge-client

FROM alpine:3
RUN adduser -D -H -u 10001 bridge && install -d -o bridge -m 700 /data
COPY --from=build /out/ /usr/local/bin/
USER 10001
ENV MCPBRIDGE_LISTEN=:7777 MCPBRIDGE_DATA=/data
VOLUME /data
EXPOSE 7777
ENTRYPOINT ["bridge-server"]
