// Package all lists the dialects.
package all

import (
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
)

// Config holds the settings of the dialects that have any, under their names.
type Config struct{}

// Dialects returns every dialect, in the order in which they are tried.
func Dialects(cfg Config) []*dialect.Dialect {
	return []*dialect.Dialect{}
}
