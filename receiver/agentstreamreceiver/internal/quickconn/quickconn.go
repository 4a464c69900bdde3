// Package quickconn makes the reads and writes of a TCP connection cheaper,
// where they are many and small.
package quickconn

import (
	"context"
	"net"
)

// Listener yields connections that Wrap has seen.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return Wrap(conn), err
}

// Dial is the type of http.Transport's DialContext.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// WrapDial returns a Dial whose connections Wrap has seen.
func WrapDial(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return Wrap(conn), err
	}
}
