// Package resources says what the server's resources are, and has the one pipeline through which they are written.
//
// A [Catalog] lists each [Resource]: its names, its subresources, and the rules for its objects. The catalog drives routing,
// discovery and OpenAPI. A [Registry] reads and writes objects for a [Request]. Controllers use it through a typed [Client].
//
// # The write pipeline
//
// Every write, a client's or a controller's, takes the same steps:
//
//	decode → default → track managed fields → mutating admission → prepare → validate → authorize → validating admission → commit
//
// Each of write.create, write.update and write.delete names its steps from top to bottom.
// An update, each type of patch, an apply and a write to a subresource are all a function from the current object to the next one.
// That function runs outside any transaction, and again after a conflict.
//
// Some objects are served under several equivalent names, as an Event is in two groups. A write is decoded, defaulted and tracked
// in the [Representation] of its own name. It is then converted, and from there on goes by the stored resource's rules.
// A binding, an eviction or a rollback is an action, which makes ordinary writes.
//
// # Adding to it
//
// A built-in resource is a define.Resource in its group's package under internal, and a line in builtin.go.
// An admission rule is a package under internal/admission, and a line in plugins.go there.
//
// # Errors and concurrency
//
// An error that is the client's fault is a Status error of k8s.io/apimachinery.
// A Resource never changes. It, a Catalog and a Registry are safe for concurrent use.
package resources
