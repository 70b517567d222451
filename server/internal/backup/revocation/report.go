package revocation

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// Report is what a restore has done about credentials and rights. Its lists have phrases for the user.
type Report struct {
	// StayRevoked were valid in the backup, and are known to have been revoked since.
	StayRevoked []string
	// MadeValid are valid now, and were not known to be valid in what the restore has replaced.
	MadeValid []string
	// NewBoards have joined since the backup, and are kept. So have BoardsLeftOut, but the backup has another use for their names.
	NewBoards, BoardsLeftOut []string
	// Bindings, and roles, were deleted or changed since the backup, and are now as they were then.
	Bindings []string
	// Unread may know of a revocation, but could not be read to the end.
	Unread []string
	// HasNewAdminToken is set if there were two tokens, and no way to tell which had replaced the other.
	HasNewAdminToken bool
}

func (m *Merger) addStaysRevoked(what string) {
	m.report.StayRevoked = append(m.report.StayRevoked, what)
}

func (m *Merger) addUnread(what string) { m.report.Unread = append(m.report.Unread, what) }

func (o *object) describe() string {
	name := o.key.Name
	if o.key.Namespace != "" {
		name = o.key.Namespace + "/" + name
	}
	switch token := o.token; {
	case o.key.Resource == storedAccounts:
		return fmt.Sprintf("ServiceAccount %q", name)
	case o.key.Resource == storedBindings:
		return fmt.Sprintf("RoleBinding %q", name)
	case o.key.Resource == storedClusterBindings:
		return fmt.Sprintf("ClusterRoleBinding %q", name)
	case o.key.Resource == storedRoles:
		return fmt.Sprintf("Role %q", name)
	case o.key.Resource == storedClusterRoles:
		return fmt.Sprintf("ClusterRole %q", name)
	case token.Agent != nil:
		return fmt.Sprintf("board %q", nodeKeyOf(token).Name)
	case token.Join != nil:
		return fmt.Sprintf("join token %q", name)
	default:
		return fmt.Sprintf("token %q of the user %q", name, token.User)
	}
}

func describeRevocation(r *resources.CertificateRevocation) string {
	switch spec := r.Spec; {
	case spec.Serial == "":
		return fmt.Sprintf("the certificates of the user %q", spec.User)
	case spec.User == "":
		return fmt.Sprintf("the certificate with the serial number %q", spec.Serial)
	default:
		return fmt.Sprintf("the certificate of the user %q with the serial number %q", spec.User, spec.Serial)
	}
}

// completeReport lists what the restored database accepts, and the replaced one did not, or is not known to have.
func (m *Merger) completeReport() {
	report := &m.report
	before := m.replaced
	if before == nil {
		before = newState("", nil)
	}
	valid := func(format string, args ...any) {
		report.MadeValid = append(report.MadeValid, fmt.Sprintf(format, args...))
	}
	if !report.HasNewAdminToken && !bytes.Equal(m.keys.AdminToken(), before.keys.AdminToken()) {
		valid("the administrator's token")
	}
	knowsRevocations := !m.reviveRevoked && !before.incomplete.Has(storedRevocations) && before.includes(m.backup, m.backup.asOf.Revision)
	if !knowsRevocations || !hasSame(m.keys, before.keys, datadir.CAKey) {
		valid("every client certificate that `kubectl get certificaterevocations` does not list")
	}
	for _, o := range m.backup.all(storedTokens) {
		if o.token != nil && m.backup.accepts(o) && m.has(o.key) && !before.accepts(o) {
			valid("the %s", o.describe())
		}
	}
	for _, name := range report.NewBoards {
		if before.objects[sqlstore.Key{Resource: storedNodes, Name: name}] == nil {
			valid("the board %q", name)
		}
	}
	for _, o := range m.backup.all(storedAccounts) {
		own := before.objects[o.key]
		isKept := own != nil && own.uid == o.uid && !own.isInvalid
		if !isKept && !o.isInvalid && m.restores.Deleted[o.reference()] == 0 {
			valid("the tokens of the %s", o.describe())
		}
	}
	for _, list := range []*[]string{&report.Bindings, &report.Unread} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
}
