package admission

import (
	"log/slog"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/resources/internal/admission/claimresize"
	"github.com/coracle/coracle/resources/internal/admission/defaultingressclass"
	"github.com/coracle/coracle/resources/internal/admission/defaultstorageclass"
	"github.com/coracle/coracle/resources/internal/admission/defaulttolerations"
	"github.com/coracle/coracle/resources/internal/admission/namespacelifecycle"
	"github.com/coracle/coracle/resources/internal/admission/noderestriction"
	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/admission/podsecurity"
	"github.com/coracle/coracle/resources/internal/admission/priority"
	"github.com/coracle/coracle/resources/internal/admission/runtimeclass"
	"github.com/coracle/coracle/resources/internal/admission/storageprotection"
	"github.com/coracle/coracle/resources/internal/admission/taintnodes"
	"github.com/coracle/coracle/resources/internal/admission/webhooks"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// Dependencies are what plugins may be built from.
type Dependencies struct {
	Store  *sqlstore.Store
	Cache  *cache.Cache
	Logger *slog.Logger
	// Kinds are the rules of the built-in resources.
	Kinds []*define.Erased
	// Served returns the representation of a built-in resource, by its stored name, or nil if the resource is switched off.
	Served func(resource string) *representation.Representation

	WebhookCaller *webhook.Caller
	ReviewAccess  webhook.ReviewAccess
}

// Plugins returns every plugin, in order. The chain calls each Mutate in this order, and later each Authorize and each Validate.
func Plugins(d Dependencies) []plugin.Plugin {
	hooks := webhooks.New(webhooks.Options{
		Cache: d.Cache, Served: d.Served, Caller: d.WebhookCaller, ReviewAccess: d.ReviewAccess, Logger: d.Logger,
	})
	return []plugin.Plugin{
		namespacelifecycle.New(d.Store),
		noderestriction.New(),
		taintnodes.New(),
		defaulttolerations.New(),
		priority.New(),
		runtimeclass.New(),
		podsecurity.New(d.Kinds, d.Logger),
		storageprotection.New(),
		defaultstorageclass.New(),
		claimresize.New(),
		defaultingressclass.New(),
		// Webhooks come last, so that they see what the other plugins add, and are not called for what those refuse.
		hooks.Mutating(),
		hooks.Validating(),
	}
}
