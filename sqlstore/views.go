package sqlstore

// TagIndex is a part of a Store.
type TagIndex struct{ store *Store }

// Tags returns the TagIndex.
func (s *Store) Tags() TagIndex { return TagIndex{s} }

// Clock is a part of a Store.
type Clock struct{ store *Store }

// Clock returns the Clock.
func (s *Store) Clock() Clock { return Clock{s} }

// Cluster is a part of a Store.
type Cluster struct{ store *Store }

// Cluster returns the Cluster.
func (s *Store) Cluster() Cluster { return Cluster{s} }

// Hidden is a part of a Store.
type Hidden struct{ store *Store }

// Hidden returns the Hidden.
func (s *Store) Hidden() Hidden { return Hidden{s} }

// Integrity is a part of a Store.
type Integrity struct{ store *Store }

// Integrity returns the Integrity.
func (s *Store) Integrity() Integrity { return Integrity{s} }

// AgentOwner is one server's access to the records of which server owns each agent. Only a shared store has them.
// Fence may be called on nil.
type AgentOwner struct{ store *Store }

// NewAgentOwner takes a shared store.
func NewAgentOwner(store *Store) *AgentOwner { return &AgentOwner{store} }
