package main

import (
	"context"

	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
)

// runKey lists the programs that start when this user logs in. A Windows service would not do: it starts
// at boot, and either runs with the system's rights or needs the user's password.
const runKey = `Software\Microsoft\Windows\CurrentVersion\Run`

// installService has Windows run "bridge-server start" at login, and does the same now.
func installService(ctx context.Context, b localBridge) error {
	command, err := b.commandLine("start")
	if err != nil {
		return err
	}
	key, _, err := registry.CreateKey(registry.CURRENT_USER, runKey, registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer key.Close()
	if err := key.SetStringValue(serviceName, windows.ComposeCommandLine(command)); err != nil {
		return err
	}
	return startInBackground(ctx, b)
}

func uninstallService() error {
	key, err := registry.OpenKey(registry.CURRENT_USER, runKey, registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer key.Close()
	return key.DeleteValue(serviceName)
}
