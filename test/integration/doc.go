// Package integration runs the real program against a real API server and etcd, with the rights that deploy
// grants it. The node is a fake one, so the tests need no root.
package integration
