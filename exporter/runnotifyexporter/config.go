package runnotifyexporter

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/runstitch/runstitch/exporter/runnotifyexporter/internal/watch"
)

// Config is the configuration of the run_notify exporter.
type Config struct {
	// URL is the webhook. Whoever knows it can post to it, so it is never logged.
	URL configopaque.String `mapstructure:"url"`
	// Events names what to tell of. Nil stands for the default list.
	Events []string `mapstructure:"events,omitempty"`
	// ApprovalAfter is how long an approval may wait before it is told of.
	ApprovalAfter time.Duration `mapstructure:"approval_after"`
	// PagesURL is the address at which readers reach the pages of run_record.
	// If it is empty, messages have no link.
	PagesURL string      `mapstructure:"pages_url"`
	Storm    StormConfig `mapstructure:"storm"`

	// Storage names the extension that keeps waiting approvals across restarts.
	Storage *component.ID `mapstructure:"storage"`

	// Client has TLS, headers, a proxy and the timeout. Its endpoint stays empty.
	Client confighttp.ClientConfig                                  `mapstructure:"client"`
	Retry  configretry.BackOffConfig                                `mapstructure:"retry_on_failure"`
	Queue  configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
}

// StormConfig says when single messages give way to a count.
type StormConfig struct {
	// MaxMessages is how many events in one Window get a message of their own.
	MaxMessages int           `mapstructure:"max_messages"`
	Window      time.Duration `mapstructure:"window"`
}

// Validate implements confmap.Validator.
func (c *Config) Validate() error {
	queue := c.Queue.Get()
	switch {
	case !isWebAddress(string(c.URL)):
		return errors.New("`url` must be the webhook's address, beginning with https:// or http://")
	case c.Client.Endpoint != "":
		return errors.New("`client::endpoint` would show in logs; put the webhook's address in `url`")
	case c.PagesURL != "" && !isWebAddress(c.PagesURL):
		return fmt.Errorf("`pages_url` must begin with https:// or http://, not %q", c.PagesURL)
	case c.ApprovalAfter < time.Millisecond:
		return errors.New("`approval_after` must be a duration with a unit, such as 10m")
	case queue == nil || queue.WaitForResult || queue.BlockOnOverflow || queue.Batch.HasValue():
		return errors.New("`sending_queue` must stay on, without `wait_for_result`, `block_on_overflow` or `batch`, so that a dead hook holds up nothing")
	}
	for _, name := range c.Events {
		if !slices.Contains(watch.Kinds, watch.Kind(name)) {
			return fmt.Errorf("`events` has %q; use any of %v", name, watch.Kinds)
		}
	}
	return nil
}

// Validate implements confmap.Validator.
func (c *StormConfig) Validate() error {
	switch {
	case c.MaxMessages < 1:
		return errors.New("`max_messages` must be at least 1")
	case c.Window < time.Second:
		return errors.New("`window` must be a duration of at least 1s")
	}
	return nil
}

func isWebAddress(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Host != ""
}

func (c *Config) watchSettings() watch.Settings {
	settings := watch.Settings{
		Kinds: watch.DefaultKinds, ApprovalAfter: c.ApprovalAfter, PagesURL: c.PagesURL,
		MaxMessages: c.Storm.MaxMessages, Window: c.Storm.Window,
	}
	if c.Events != nil {
		settings.Kinds = make([]watch.Kind, len(c.Events))
		for i, name := range c.Events {
			settings.Kinds[i] = watch.Kind(name)
		}
	}
	return settings
}
