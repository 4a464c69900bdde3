package registry

// SetLimits replaces the limits. An entry gets a new timeout when it next changes.
func (r *Registry[S]) SetLimits(limits Limits) { r.settings.Limits = limits }
