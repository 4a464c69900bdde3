//go:generate mdatagen metadata.yaml

// Package agentrunprocessor stitches agents' events and spans into finished
// runs, and holds them to their budgets.
package agentrunprocessor
