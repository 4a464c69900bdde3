package quota

import (
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// Use is the standing of one quota in its current period.
type Use struct {
	Quota    *Quota
	RenewsAt time.Time
	// Allowances are ordered by how close they are to a limit.
	Allowances []AllowanceUse
	// More says that there may be further allowances, which have used less.
	More bool
}

// AllowanceUse is the standing of one allowance.
type AllowanceUse struct {
	Owner Owner
	Used  Amounts
	// Statuses has one status for each of the quota's Limits. BudgetExhausted
	// means that a new run would be refused, if the quota stops.
	Statuses []event.BudgetStatus
}

// Selection says which allowances a report lists.
type Selection struct {
	// Tenant, if OneTenant is set, leaves out the allowances of other tenants, and
	// the quotas that all tenants share.
	Tenant    string
	OneTenant bool
	// Label, if set, selects the allowance with that label, however little it has used.
	Label string
	// Max bounds the allowances of each quota.
	Max int
}

// Report returns the use of each quota.
func (b *Book) Report(selection Selection, now time.Time) (uses []Use) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.renew(now)
	quotas := b.Quotas()
	for i := range quotas {
		quota := &quotas[i]
		if selection.OneTenant && quota.Per.AcrossTenants() {
			continue
		}
		t := b.tableOf(quota.id())
		owners := t.selected(quota, selection)
		use := Use{Quota: quota, RenewsAt: t.renews, More: len(owners) > selection.Max || selection.Label == "" && len(t.names) < len(t.own)}
		for _, owner := range owners[:min(len(owners), selection.Max)] {
			k, owner := t.resolve(owner)
			allowance := AllowanceUse{Owner: owner, Used: t.used(k)}
			for _, limit := range quota.Limits {
				allowance.Statuses = append(allowance.Statuses, b.status(limit, allowance.Used.Of(limit.Measure), refusesNewRuns))
			}
			use.Allowances = append(use.Allowances, allowance)
		}
		uses = append(uses, use)
	}
	return uses
}

func (t *table) selected(quota *Quota, selection Selection) (owners []Owner) {
	if t.Per == PerAll || t.Per == PerTenant && selection.OneTenant {
		return []Owner{t.Per.Owner(selection.Tenant, "")}
	}
	for _, k := range t.namedByUse(quota) {
		owner := t.names[k]
		wanted := (!selection.OneTenant || owner.Tenant == selection.Tenant) && (selection.Label == "" || owner.Label == selection.Label)
		if wanted && t.used(k) != (Amounts{}) {
			owners = append(owners, owner)
		}
	}
	if len(owners) == 0 && selection.Label != "" && t.Per != PerTenant {
		return []Owner{t.Per.Owner(selection.Tenant, selection.Label)}
	}
	return owners
}
