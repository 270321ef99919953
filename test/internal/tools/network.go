package tools

import "net"

// OnlyLoopback reports whether no interface but loopback has an address, as in a new network namespace.
// Only then may a test start a program that listens on all interfaces.
func OnlyLoopback() bool {
	links, err := net.Interfaces()
	if err != nil {
		return false
	}
	for _, link := range links {
		addresses, err := link.Addrs()
		if link.Flags&net.FlagLoopback == 0 && (err != nil || len(addresses) > 0) {
			return false
		}
	}
	return true
}
