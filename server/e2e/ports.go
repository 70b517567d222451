package e2e

import (
	"context"
	"fmt"
	"net"
	"sync"
)

// Servers listen on ports below those that the kernel hands out, so that nothing takes a server's port while it restarts.
// Test packages run side by side, so each process has a block of those ports to itself.
const (
	firstPort     = 10000
	portsPerBlock = 500
	portBlocks    = 40
)

var ports struct {
	sync.Mutex
	// lock listens on the first port of the block until the process ends, which keeps other processes out of the block.
	lock net.Listener
	used int
}

// StableAddress returns a loopback address that no other test uses, even while nothing listens on it.
func StableAddress() string {
	ports.Lock()
	defer ports.Unlock()
	if ports.lock == nil {
		ports.lock = lockPortBlock()
	}
	ports.used++
	return fmt.Sprint("127.0.0.1:", ports.lock.Addr().(*net.TCPAddr).Port+1+ports.used%(portsPerBlock-1))
}

func lockPortBlock() net.Listener {
	for block := range portBlocks {
		address := fmt.Sprint("127.0.0.1:", firstPort+block*portsPerBlock)
		if lock, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address); err == nil {
			return lock
		}
	}
	panic("every block of ports is taken")
}
