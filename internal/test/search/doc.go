// Package search measures bridge_search_tools on the tools of real servers, at the versions in
// package.json. It needs Linux, and is behind the build tag "corpus":
//
//	(cd internal/test/search && npm ci --ignore-scripts)
//	go test -tags corpus -v ./internal/test/search
//
// Each server is started only to list its tools, with an empty environment, a dummy key and no network.
// Its definitions are never stored here. The requests in testdata are model-labelled; docs/tools.md has the method.
package search
