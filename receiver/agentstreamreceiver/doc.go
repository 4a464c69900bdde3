//go:generate mdatagen metadata.yaml

// Package agentstreamreceiver turns the lifecycle events that AI agents stream
// into unified events, from a proxy, a push, a subscription or a file.
package agentstreamreceiver
