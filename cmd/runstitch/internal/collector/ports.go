package collector

import (
	"fmt"
	"maps"
	"net"
	"slices"

	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/confignet"
	"go.opentelemetry.io/collector/otelcol"

	"github.com/runstitch/runstitch/exporter/runrecordexporter"
	"github.com/runstitch/runstitch/internal/access"
	"github.com/runstitch/runstitch/internal/listeners"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver"
)

// holdPorts opens the ports of our own components, and keeps them open until release is called.
func holdPorts(cfg *otelcol.Config) (release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	keyAt := map[string]string{}
	servers := ownServers(cfg)
	for _, key := range slices.Sorted(maps.Keys(servers)) {
		address := servers[key].NetAddr
		if _, port, _ := net.SplitHostPort(address.Endpoint); address.Transport != confignet.TransportTypeTCP || port == "0" {
			continue
		}
		var releaseOne func()
		if other, taken := keyAt[address.Endpoint]; taken {
			err = fmt.Errorf("%s is also the address of %s", address.Endpoint, other)
		} else {
			_, releaseOne, err = listeners.Hold(address.Endpoint)
		}
		if err != nil {
			release()
			return nil, fmt.Errorf("%s::endpoint: %w", key, err)
		}
		keyAt[address.Endpoint], releases = key, append(releases, releaseOne)
	}
	return release, nil
}

// ownServers returns the listeners of our own components, by their place in the config.
func ownServers(cfg *otelcol.Config) map[string]*confighttp.ServerConfig {
	servers := map[string]*confighttp.ServerConfig{}
	receivers, exporters := usedComponents(cfg)
	for id, config := range receivers {
		if streams, ok := config.(*agentstreamreceiver.Config); ok {
			if proxy := streams.Proxy.Get(); proxy != nil {
				servers["receivers::"+id+"::proxy"] = &proxy.Server
			}
			if push := streams.Push.Get(); push != nil {
				servers["receivers::"+id+"::push"] = &push.Server
			}
		}
	}
	for id, config := range exporters {
		if records, ok := config.(*runrecordexporter.Config); ok && records.HTTP.HasValue() {
			servers["exporters::"+id+"::http"] = &records.HTTP.Get().Server
		}
	}
	return servers
}

// IsLoopback reports whether only this machine can reach a listener at address.
func IsLoopback(address string) bool {
	var server confighttp.ServerConfig
	server.NetAddr.Endpoint = address
	return access.IsLoopback(&server)
}
