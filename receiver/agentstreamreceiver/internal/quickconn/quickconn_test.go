package quickconn

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"
)

func connect(t *testing.T) (dialled, accepted net.Conn) {
	listener, err := nettest.NewLocalListener("tcp")
	require.NoError(t, err)
	defer listener.Close()
	dialled, err = WrapDial(new(net.Dialer).DialContext)(t.Context(), "tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err = Listener{listener}.Accept()
	require.NoError(t, err)
	return dialled, accepted
}

func TestItKeepsTheContractOfAConn(t *testing.T) {
	nettest.TestConn(t, func() (a, b net.Conn, stop func(), err error) {
		a, b = connect(t)
		return a, b, func() { _ = errors.Join(a.Close(), b.Close()) }, nil
	})
}

func TestErrorsAreThoseOfAPlainConn(t *testing.T) {
	a, b := connect(t)
	require.NoError(t, b.(interface{ SetLinger(int) error }).SetLinger(0))
	require.NoError(t, b.Close())

	_, err := a.Read(make([]byte, 1))
	var failed *net.OpError
	require.ErrorAs(t, err, &failed)
	assert.Equal(t, "read", failed.Op)
	require.ErrorIs(t, err, syscall.ECONNRESET)

	require.NoError(t, a.Close())
	_, err = a.Write([]byte("x"))
	require.ErrorIs(t, err, net.ErrClosed)
}
