package authz

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
)

// An agent's writes through the API are limited whatever roles it has, because they wear out the server's card.
// A write costs one unit, and one more for each writeUnitBytes of its object.
const (
	writeUnitBytes    = 8 << 10
	writeUnitInterval = 5 * time.Second
	writeUnitBurst    = 30
)

// allowances has a token bucket for each agent that has written lately.
type allowances struct {
	mu       sync.Mutex
	limiters map[agentKey]*rate.Limiter
	// pruneAt is the size at which the full buckets are dropped, since those are the same as new ones.
	pruneAt int
}

type agentKey struct {
	token string
	node  types.UID
}

// take reports whether an agent had the units left.
func (a *allowances) take(user *authn.User, units int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := agentKey{user.TokenName(), user.Agent().NodeUID}
	if a.limiters[key] == nil {
		a.prune()
		a.limiters[key] = rate.NewLimiter(rate.Every(writeUnitInterval), writeUnitBurst)
	}
	return a.limiters[key].AllowN(time.Now(), units)
}

func (a *allowances) prune() {
	if len(a.limiters) >= a.pruneAt {
		maps.DeleteFunc(a.limiters, func(_ agentKey, limiter *rate.Limiter) bool { return limiter.Tokens() >= writeUnitBurst })
		a.pruneAt = 2 * len(a.limiters)
	}
}

// chargeAllowance charges a request once, although it is called again after each conflict. A retry pays only if its object has grown.
func (w *writeAuthorizer) chargeAllowance(obj resources.Object) error {
	units := 1
	if sized, hasSize := obj.(interface{ Size() int }); hasSize {
		units += sized.Size() / writeUnitBytes
	}
	switch {
	case units > writeUnitBurst:
		message := fmt.Sprintf("an agent may write objects of less than %d bytes", writeUnitBurst*writeUnitBytes)
		return apierrors.NewRequestEntityTooLargeError(message)
	case units <= w.chargedUnits:
		return nil
	case !w.allowances.take(w.user, units-w.chargedUnits):
		return apierrors.NewTooManyRequests("this agent writes too often", units*int(writeUnitInterval/time.Second))
	}
	w.chargedUnits = units
	return nil
}
