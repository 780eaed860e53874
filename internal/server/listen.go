package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/inferrail/inferrail/internal/config"
	"github.com/inferrail/inferrail/internal/wire/socket"
)

// Listen opens a TCP listener. Its errors are written for the user: hint names the flag or key that sets addr.
func Listen(addr, hint string) (net.Listener, error) {
	l, err := (&net.ListenConfig{Control: limitUnsent}).Listen(context.Background(), "tcp", addr)
	switch {
	case err == nil:
		return socket.Listener(l), nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use: stop what listens there, or choose another port with %s", addr, hint)
	case errors.Is(err, syscall.EACCES):
		return nil, fmt.Errorf("no permission to listen on %s: choose a port above 1023 with %s", addr, hint)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this machine: choose one that is with %s", addr, hint)
	}
	return nil, fmt.Errorf("cannot listen on %s (set by %s): %w", addr, hint, err)
}

// ListenBoth opens the client port and the admin port.
func ListenBoth(cfg config.Server) (clients, admins net.Listener, err error) {
	if clients, err = Listen(cfg.Listen, "--listen"); err != nil {
		return nil, nil, err
	}
	if admins, err = Listen(cfg.AdminListen, "--admin-listen"); err != nil {
		clients.Close()
		return nil, nil, err
	}
	return clients, admins, nil
}

// URL returns the base URL of a listener.
func URL(l net.Listener) string { return "http://" + l.Addr().String() }
