package resources

import (
	"github.com/coracle/coracle/resources/internal/coraclev1"
	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/resources/internal/core/services"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/representation"
)

type (
	// Object is a pointer to an API type that has object metadata.
	Object = define.Object
	// Representation is a kind that clients send and receive: the one that objects are stored as, an equivalent one,
	// or that of a subresource.
	Representation = representation.Representation
	// ServiceRanges are what the addresses and node ports of Services are allocated from.
	ServiceRanges = services.Ranges
	// Target is the server that a request to a connect subresource goes to.
	Target = define.Target

	// Token is a named bearer token.
	Token = coraclev1.Token
	// TokenSpec says who the bearer of a Token is.
	TokenSpec = coraclev1.TokenSpec
	// TokenStatus says when a Token expires.
	TokenStatus = coraclev1.TokenStatus
	// TokenJoin makes a Token one that boards join with.
	TokenJoin = coraclev1.TokenJoin
	// TokenAgent binds a Token to a Node.
	TokenAgent = coraclev1.TokenAgent
	// CertificateRevocation has some client certificates refused.
	CertificateRevocation = coraclev1.CertificateRevocation
)

// StandardNamespaces returns the names of the namespaces that cannot be deleted.
func StandardNamespaces() []string { return core.StandardNamespaces() }
