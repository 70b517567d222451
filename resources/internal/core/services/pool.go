package services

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

// Unique keys are stored, so their spelling is fixed.
const addressKeyPrefix, portKeyPrefix = "ip/", "port/"

func addressKey(ip netip.Addr) string { return addressKeyPrefix + ip.String() }
func portKey(port int32) string       { return portKeyPrefix + strconv.Itoa(int(port)) }

// pool picks free values from a range for one request. It reserves nothing: the commit does that.
type pool[V comparable] struct {
	store       define.WriteContext
	description string
	keyPrefix   string
	keyOf       func(V) string
	// at numbers the values from zero. The first ones, the static band, are picked last, since people ask for them by name.
	at               func(index uint64) V
	size, staticBand uint64
	// excluded holds the values that are not to be picked, even if no stored object has them.
	excluded sets.Set[V]

	// Once random guesses have failed, taken has every key in use, and a scan from a random start goes over the range just once.
	taken         sets.Set[string]
	start, walked uint64
}

// staticBandSize returns how many values at the low end of a range are picked last: a share of it, from 16 up to limit.
func staticBandSize(size, share, limit uint64) uint64 {
	const minSize = 16
	if size <= minSize {
		return 0
	}
	return min(max(size/share, minSize), limit)
}

func portPool(c define.WriteContext, first, last int32) *pool[int32] {
	size := uint64(max(last-first+1, 0))
	return &pool[int32]{
		store: c, description: fmt.Sprintf("node port from %d to %d", first, last), keyPrefix: portKeyPrefix, keyOf: portKey,
		at:   func(index uint64) int32 { return first + int32(index) },
		size: size, staticBand: staticBandSize(size, 32, 128), excluded: sets.New[int32](),
	}
}

// isHostOf leaves out the address of the network itself, and IPv4's broadcast address.
func isHostOf(prefix netip.Prefix, ip netip.Addr) bool {
	return prefix.Contains(ip) && ip != prefix.Addr() && (ip.Is6() || prefix.Contains(ip.Next()))
}

// addressPool has the addresses that isHostOf allows, or the first 2^62 of them.
func addressPool(c define.WriteContext, prefix netip.Prefix) *pool[netip.Addr] {
	network := prefix.Addr()
	all := uint64(1) << min(network.BitLen()-prefix.Bits(), 62)
	size := all - 1
	if network.Is4() && size > 0 {
		size--
	}
	return &pool[netip.Addr]{
		store: c, description: "address in " + prefix.String(), keyPrefix: addressKeyPrefix, keyOf: addressKey,
		at: func(index uint64) netip.Addr {
			bytes := network.As16()
			binary.BigEndian.PutUint64(bytes[8:], binary.BigEndian.Uint64(bytes[8:])+1+index)
			return netip.AddrFrom16(bytes).Unmap()
		},
		size: size, staticBand: staticBandSize(all, 16, 256), excluded: sets.New[netip.Addr](),
	}
}

func (p *pool[V]) pick() (none V, err error) {
	const guesses = 6
	upper := p.size - p.staticBand
	for i := 0; i < guesses && p.taken == nil && upper > 0; i++ {
		p.start = rand.Uint64N(upper)
		value := p.at(p.staticBand + p.start)
		if p.excluded.Has(value) {
			continue
		}
		if isTaken, err := p.store.IsKeyTaken(p.keyOf(value)); err != nil || !isTaken {
			p.excluded.Insert(value)
			return value, err
		}
	}
	if p.taken == nil {
		names, err := p.store.TakenKeys(p.keyPrefix)
		if err != nil {
			return none, err
		}
		p.taken = sets.New(names...)
	}
	for ; p.walked < p.size; p.walked++ {
		index := p.size - 1 - p.walked
		if p.walked < upper {
			index = p.staticBand + (p.start+p.walked)%upper
		}
		if value := p.at(index); !p.excluded.Has(value) && !p.taken.Has(p.keyOf(value)) {
			p.excluded.Insert(value)
			return value, nil
		}
	}
	return none, apierrors.NewInternalError(fmt.Errorf("the range is full: every %s is allocated", p.description))
}
