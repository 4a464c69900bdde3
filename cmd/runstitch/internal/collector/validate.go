package collector

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/otelcol"

	"github.com/runstitch/runstitch/exporter/runrecordexporter"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/processor/agentrunprocessor"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver"
)

// checkAcrossComponents finds the mistakes that no one component's config shows. The
// components refuse them too, but only as they start.
func checkAcrossComponents(cfg *otelcol.Config) error {
	return errors.Join(checkProcessorsAreNotShared(cfg), checkCredentialKeys(cfg))
}

// checkProcessorsAreNotShared refuses two instances that would have the same saved state.
func checkProcessorsAreNotShared(cfg *otelcol.Config) error {
	used := map[component.ID]bool{}
	for _, id := range usedRunProcessors(cfg) {
		if used[id] {
			return fmt.Errorf("processors::%s: it can be in only one pipeline; list all its receivers and exporters there, or name a second one, such as agent_run/other", id)
		}
		used[id] = true
	}
	return nil
}

func checkCredentialKeys(cfg *otelcol.Config) error {
	receivers, exporters := usedComponents(cfg)
	if !slices.ContainsFunc(slices.Collect(maps.Values(exporters)), sharesQuotas) || !hasQuotaPerCredential(cfg) {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(receivers)) {
		streams, ok := receivers[id].(*agentstreamreceiver.Config)
		if ok && streams.Credential.Key == "" && (streams.Proxy.HasValue() || streams.Push.HasValue()) {
			return fmt.Errorf("receivers::%s: %w", id, quota.ErrNoCredentialKey)
		}
	}
	return nil
}

func sharesQuotas(exporter component.Config) bool {
	records, ok := exporter.(*runrecordexporter.Config)
	return ok && records.Store.Postgres.DSN != ""
}

func hasQuotaPerCredential(cfg *otelcol.Config) bool {
	for _, id := range usedRunProcessors(cfg) {
		for _, written := range cfg.Processors[id].(*agentrunprocessor.Config).Quotas {
			if quota.Per(written.Per) == quota.PerCredential {
				return true
			}
		}
	}
	return false
}
