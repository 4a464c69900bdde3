// Package e2e tests the built binaries together with real clients, agents and
// backends. `make e2e` builds what the tests need and runs them.
package e2e
