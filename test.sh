#!/bin/sh
# Runs the tests. With arguments it runs only go test with them; after "web", only Playwright; and after
# "agents" or "search", only the slow tests with real agents or with the tools of real servers.
# What it fetches goes under .cache and node_modules, but for Debian's packages, which it installs as root.
set -eu
cd "$(dirname "$0")"

has() { command -v "$1" >/dev/null; }
conda() { has micromamba && micromamba create --quiet --yes --prefix "$PWD/.cache/$1" --channel conda-forge "$2"; }
debian() {
	[ "$(id -u)" = 0 ] && has apt-get && apt-get update -qq &&
		DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}
missing() {
	echo "test.sh: install $1" >&2
	exit 1
}

. .ci/flags
export GORACE="${GORACE:-} atexit_sleep_ms=0"

# It compiles while the rest is fetched.
[ $# -gt 0 ] || go build -race ./... &

# The servers of internal/test/servers.
PATH="$PATH:$PWD/.cache/nats:$PWD/.cache/nginx/sbin:$PWD/.cache/postgres/bin:/usr/sbin"
if [ "${1:-}" != web ]; then
	has nats-server || debian nats-server || GOBIN="$PWD/.cache/nats" go install github.com/nats-io/nats-server/v2@v2.15.3
	has nginx || conda nginx nginx || debian nginx-light || missing nginx
	# Root runs PostgreSQL as nobody, who may not be let into .cache.
	has initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1 || debian postgresql || conda postgres postgresql || missing PostgreSQL
fi

# The conformance suite needs Node 22.
PATH="$PWD/.cache/node/bin:$PWD/.cache/node/node_modules/.bin:$PATH"
if ! node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
	conda node nodejs=22 || npm install --silent --no-save --prefix .cache/node node@22
	hash -r
fi

# install runs npm ci in a directory, with one further flag if it is given, unless that was done since its lock file changed.
install() {
	if ! cmp -s "$1/package-lock.json" "$1/node_modules/.installed"; then
		(cd "$1" && npm ci --no-audit --no-fund ${2:+"$2"} && cp package-lock.json node_modules/.installed)
	fi
}
install internal/test/e2e/peers
install web

[ -n "${CHROMIUM:-}" ] || has chromium || has chromium-browser || has google-chrome ||
	debian chromium fonts-dejavu-core || missing "Chromium, or set CHROMIUM to its path"

# web runs the tests of the browser library and the console, on a fresh build of both.
web() {
	(cd web && npm run --silent build && npm run --silent check && npm test --silent -- "$@")
}

case "${1:-}" in
"")
	wait
	# The tests of limits and benchmarks are slow, so .ci/run has a step for them. The longest of the rest begins first.
	go list ./... | grep -Ev '/internal/test/(limits|bench|e2e)' | xargs go test -race -vet=off -count=1 -timeout 14m ./internal/test/e2e
	web
	;;
web)
	shift
	web "$@"
	;;
agents)
	shift
	install internal/test/agents
	go test -race -count=1 -timeout 20m -tags agents ./internal/test/agents "$@"
	;;
search)
	install internal/test/search --ignore-scripts
	go test -race -count=1 -tags corpus ./internal/test/search
	;;
*) go test -race -count=1 -timeout 10m "$@" ;;
esac
