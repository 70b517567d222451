package server

const mib = 1 << 20

// The memory budget: every buffer and cache that grows with the load has a share of it, which is handed down in its package's Options.
//
// The shares are caps and not allocations, and an idle server uses none of them. Each is reached only under its own kind
// of overload. They add up to 173 MiB, so a board with 128 MiB does not have room for all of those at once.
//
// Outside the budget is what the user's own settings bound: small requests (MaxRequestsInFlight), open watches (MaxWatches) and
// resources kept in memory (InMemoryBytes). So is what grows with the cluster, such as the cache's projections and the agents' sockets.
const (
	// sqlstore. Past its share, a list by label or field scans the keys.
	selectorIndexBytes = 8 * mib

	// watchhub.
	watchRingBytes       = 4 * mib  // past it, a slow watcher reads the log
	watchDirectReadBytes = 2 * mib  // past it, those reads are made in smaller pages
	initialEventsBytes   = 16 * mib // past it, a new watch of many objects gets 429

	// resources.
	schemaBytes      = 32 * mib // past it, the schema that was used longest ago is compiled again on its next use
	webhookWaitBytes = 48 * mib // past it, a request that needs a slow webhook gets 429
	largeObjectBytes = 40 * mib // past it, a write to a large object waits

	// api.
	largeBodyBytes        = 12 * mib // past it, a request with a large body waits, and then gets 429
	listPageBytes         = 3 * mib  // past it, lists are read in smaller pages
	replyCompressionBytes = 5 * mib  // past it, a reply is sent uncompressed
	watchCompressionBytes = 3 * mib  // past it, a compressed websocket waits its turn
)
