package pgconnect

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// A commit that waits for a synchronous standby is invisible to other sessions. Cancelling it does not roll it back:
// it ends the wait, shows the commit, and reports success with a warning.

// errNoCancelRequests refuses the connection on which pgx would cancel a query that has passed its deadline.
var errNoCancelRequests = errors.New("queries are not cancelled")

// connectingKey marks the context of a real connection. pgx makes a context of its own for a cancel request.
type connectingKey struct{}

func isConnecting(ctx context.Context) bool { return ctx.Value(connectingKey{}) != nil }

const cancelledWaitKey = "cancelled the wait for a standby"

// noteCancelledWait goes by the function that raised the warning, which has no code of its own and whose text is translated.
func noteCancelledWait(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[cancelledWaitKey] = true
	}
}

// HasCancelledWait reports whether somebody has cancelled the wait of one of the connection's commits for a standby.
func HasCancelledWait(conn *pgconn.PgConn) bool { return conn.CustomData()[cancelledWaitKey] != nil }
