//go:build unix

package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/kardianos/service"
)

// userUnit replaces the library's unit, which is wanted by multi-user.target. A user's systemd never reaches that target.
// KillMode has only the bridge told to stop, so that the servers that it publishes can finish their calls.
const userUnit = `[Unit]
Description={{Description}}

[Service]
ExecStart={{Path | cmd}}{{range Arguments}} {{. | cmd}}{{end}}
Restart=on-failure
KillMode=mixed
RestartSec=5

[Install]
WantedBy=default.target
`

// installService has systemd or launchd run the background bridge, in place of any earlier service and bridge.
func installService(ctx context.Context, b localBridge) error {
	command, err := b.commandLine("background")
	if err != nil {
		return err
	}
	if strings.ContainsAny(strings.Join(command, ""), "%$\\\n") { // The library does not escape these, and systemd acts on them.
		return fmt.Errorf(`the paths %q and %q must not have %%, $, \ or a line break`, command[0], b.Dir)
	}
	login, err := service.New(nil, &service.Config{
		Name: serviceName, Description: "mcpbridge, a bridge between MCP hosts and agents",
		Executable: command[0], Arguments: command[1:],
		Option: service.KeyValue{
			"UserService": true, "SystemdScript": userUnit, "RunAtLoad": true, "KeepAlive": false, "LogDirectory": b.Dir,
		},
	})
	if err != nil {
		return err
	}
	_ = uninstallService() // This fails if there is none yet. If one remains, Install says so.
	if err := login.Install(); err != nil {
		return err
	}
	if _, err := b.Stop(ctx); err != nil {
		return err
	}
	return login.Start()
}

func uninstallService() error {
	login, err := service.New(nil, &service.Config{Name: serviceName, Option: service.KeyValue{"UserService": true}})
	if err != nil {
		return err
	}
	return login.Uninstall()
}
