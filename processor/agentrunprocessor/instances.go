package agentrunprocessor

import (
	"fmt"
	"sync"
)

// instances keeps one configured processor from running twice. The Collector
// builds one for each pipeline that names it, and two would each see part of a
// run, and share one state file.
type instances struct {
	mu       sync.Mutex
	byConfig map[*Config]*runProcessor
}

func (i *instances) add(p *runProcessor) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.byConfig[p.config] != nil {
		return fmt.Errorf("%q is in more than one pipeline: list all its receivers and exporters in one, or give each pipeline its own, such as agent_run/other", p.settings.ID)
	}
	i.byConfig[p.config] = p
	return nil
}

func (i *instances) remove(p *runProcessor) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.byConfig[p.config] == p {
		delete(i.byConfig, p.config)
	}
}
