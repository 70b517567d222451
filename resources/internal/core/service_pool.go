package core

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources/internal/define"
)

// Claims are stored, so their spelling is fixed.
const addressClaims, portClaims = "ip/", "port/"

func addressClaim(ip netip.Addr) string { return addressClaims + ip.String() }
func portClaim(port int32) string       { return portClaims + strconv.Itoa(int(port)) }

// pool picks free values from a range for one request. It takes nothing: the commit does.
type pool[V comparable] struct {
	cluster     define.Cluster
	description string
	claims      string
	claim       func(V) string
	// at numbers the values from zero. The first few, which people like to ask for, are picked last.
	at        func(index uint64) V
	size, few uint64
	// spoken holds the values that are not to be picked, though no stored object may claim them.
	spoken sets.Set[V]

	// Once guessing fails, held has every claim, and a walk from a random start goes over the range just once.
	held          sets.Set[string]
	start, walked uint64
}

// fewOf returns how many values at the low end of a range are picked last: a share of it, from 16 up to most.
func fewOf(size, share, most uint64) uint64 {
	const least = 16
	if size <= least {
		return 0
	}
	return min(max(size/share, least), most)
}

func portPool(c define.Cluster, first, last int32) *pool[int32] {
	size := uint64(max(last-first+1, 0))
	return &pool[int32]{
		cluster: c, description: fmt.Sprintf("node port from %d to %d", first, last), claims: portClaims, claim: portClaim,
		at:   func(index uint64) int32 { return first + int32(index) },
		size: size, few: fewOf(size, 32, 128), spoken: sets.New[int32](),
	}
}

// isHostOf leaves out the address of the network itself, and IPv4's broadcast address.
func isHostOf(prefix netip.Prefix, ip netip.Addr) bool {
	return prefix.Contains(ip) && ip != prefix.Addr() && (ip.Is6() || prefix.Contains(ip.Next()))
}

// addressPool has the addresses that isHostOf allows, or the first 2^62 of them.
func addressPool(c define.Cluster, prefix netip.Prefix) *pool[netip.Addr] {
	network := prefix.Addr()
	all := uint64(1) << min(network.BitLen()-prefix.Bits(), 62)
	size := all - 1
	if network.Is4() && size > 0 {
		size--
	}
	return &pool[netip.Addr]{
		cluster: c, description: "address in " + prefix.String(), claims: addressClaims, claim: addressClaim,
		at: func(index uint64) netip.Addr {
			bytes := network.As16()
			binary.BigEndian.PutUint64(bytes[8:], binary.BigEndian.Uint64(bytes[8:])+1+index)
			return netip.AddrFrom16(bytes).Unmap()
		},
		size: size, few: fewOf(all, 16, 256), spoken: sets.New[netip.Addr](),
	}
}

func (p *pool[V]) pick() (none V, err error) {
	const guesses = 6
	upper := p.size - p.few
	for i := 0; i < guesses && p.held == nil && upper > 0; i++ {
		p.start = rand.Uint64N(upper)
		value := p.at(p.few + p.start)
		if p.spoken.Has(value) {
			continue
		}
		if taken, err := p.cluster.IsClaimed(p.claim(value)); err != nil || !taken {
			p.spoken.Insert(value)
			return value, err
		}
	}
	if p.held == nil {
		names, err := p.cluster.Claimed(p.claims)
		if err != nil {
			return none, err
		}
		p.held = sets.New(names...)
	}
	for ; p.walked < p.size; p.walked++ {
		index := p.size - 1 - p.walked
		if p.walked < upper {
			index = p.few + (p.start+p.walked)%upper
		}
		if value := p.at(index); !p.spoken.Has(value) && !p.held.Has(p.claim(value)) {
			p.spoken.Insert(value)
			return value, nil
		}
	}
	return none, apierrors.NewInternalError(fmt.Errorf("the range is full: every %s is allocated", p.description))
}
