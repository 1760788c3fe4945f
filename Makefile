.PHONY: help build test check release

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./natsched
	go build ./cmd/natsched

test: ## Run the tests; needs only Go
	go test ./...

check: ## Run all that CI runs; installs golangci-lint and chromium if missing
	.ci/run

release: ## Build archives and checksums in dist/; takes VERSION and TARGETS
	packaging/release.sh
