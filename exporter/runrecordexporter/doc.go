//go:generate mdatagen metadata.yaml

// Package runrecordexporter stores the execution records of agent runs in SQLite
// or PostgreSQL, and serves them as a JSON API and as web pages.
package runrecordexporter
