package stitch

import (
	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/spanform"
	"github.com/runstitch/runstitch/processor/agentrunprocessor/internal/outbox"
)

// origins shares one copy of a resource among the runs that have it.
type origins struct {
	byAttributes map[uint64]*outbox.Origin
	byEncoding   map[string]*outbox.Origin
}

const maxOrigins = 1024

func (o *origins) of(resource pcommon.Resource) *outbox.Origin {
	var digest xxhash.Digest
	digest.Reset()
	for name, value := range resource.Attributes().All() {
		for _, part := range [...]string{name, "\x00", value.AsString(), "\x00"} {
			_, _ = digest.WriteString(part)
		}
	}
	return cached(&o.byAttributes, digest.Sum64(), func() *outbox.Origin {
		scope := ptrace.NewScopeSpans()
		scope.Scope().SetName(spanform.RunScope)
		return outbox.NewOrigin(resource, "", scope)
	})
}

func (c *codec) origin(origin **outbox.Origin) {
	var encoded []byte
	if !c.reading && *origin != nil {
		encoded = (*origin).Encode()
	}
	if c.bytes(&encoded); c.reading {
		*origin = cached(&c.origins.byEncoding, string(encoded), func() *outbox.Origin { return outbox.DecodeOrigin(encoded) })
	}
}

func cached[K comparable](cache *map[K]*outbox.Origin, key K, build func() *outbox.Origin) *outbox.Origin {
	origin := (*cache)[key]
	if origin == nil {
		if *cache == nil || len(*cache) >= maxOrigins {
			*cache = map[K]*outbox.Origin{}
		}
		origin = build()
		(*cache)[key] = origin
	}
	return origin
}
