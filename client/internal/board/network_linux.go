package board

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// listAddresses asks the kernel itself, because package net does not say which addresses are temporary or not yet usable.
func listAddresses() (network Network, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	running, hasDefaultRoute := map[int]net.Interface{}, defaultInterfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagRunning != 0 {
			running[i.Index] = i
		}
	}
	dump, err := syscall.NetlinkRIB(unix.RTM_GETADDR, unix.AF_UNSPEC)
	if err != nil {
		return nil, os.NewSyscallError("netlink", err)
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	for _, message := range messages {
		if message.Header.Type != unix.RTM_NEWADDR {
			continue
		}
		ip, index, flags := addressIn(&message)
		if on, isRunning := running[index]; isRunning && ip.IsValid() && flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) == 0 {
			network = append(network, Address{
				IP: ip, Interface: on.Name, IsLocal: on.Flags&net.FlagLoopback != 0, HasDefaultRoute: hasDefaultRoute[on.Name],
				IsTemporary: ip.Is6() && flags&(unix.IFA_F_TEMPORARY|unix.IFA_F_DEPRECATED) != 0,
			})
		}
	}
	return network, err
}

func addressIn(message *syscall.NetlinkMessage) (ip netip.Addr, index int, flags uint8) {
	var header unix.IfAddrmsg
	if _, err := binary.Decode(message.Data, binary.NativeEndian, &header); err != nil {
		return ip, 0, 0
	}
	attributes, _ := syscall.ParseNetlinkRouteAttr(message)
	for _, attribute := range attributes {
		// On a point-to-point link, IFA_ADDRESS is the other end.
		if kind := attribute.Attr.Type; kind == unix.IFA_LOCAL || kind == unix.IFA_ADDRESS && !ip.IsValid() {
			ip, _ = netip.AddrFromSlice(attribute.Value)
		}
	}
	return ip, int(header.Index), header.Flags
}

func defaultInterfaces() map[string]bool {
	names := map[string]bool{}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		routes, _ := proc.NetRoute() // they only break a tie
		for _, route := range routes {
			names[route.Iface] = names[route.Iface] || route.Mask == 0
		}
	}
	return names
}

// WatchNetwork calls changed whenever a link, an address or a route may have changed, until ctx ends.
func WatchNetwork(ctx context.Context, changed func()) error {
	descriptor, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return os.NewSyscallError("netlink", err)
	}
	notifications := os.NewFile(uintptr(descriptor), "netlink")
	defer func() { _ = notifications.Close() }()
	const groups = unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE
	if err := unix.Bind(descriptor, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return os.NewSyscallError("netlink", err)
	}
	defer context.AfterFunc(ctx, func() { _ = notifications.Close() })()
	header := make([]byte, unix.SizeofNlMsghdr)
	for {
		changed()
		// The content of a notification does not matter, nor that some were lost.
		if _, err := notifications.Read(header); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return cmp.Or(ctx.Err(), err)
		}
	}
}
