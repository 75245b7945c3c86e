package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// An agent's text reaches these programs as an argument, a variable or input, and never as script.

const balloon = `Add-Type -AssemblyName System.Windows.Forms, System.Drawing
$icon = New-Object Windows.Forms.NotifyIcon -Property @{Icon = [Drawing.SystemIcons]::Information; Visible = $true}
$icon.ShowBalloonTip(5000, $env:TITLE, $env:BODY + ' ', 'None'); Start-Sleep 5; $icon.Dispose()`

// command returns the command for this system. Systems other than macOS and Windows get the one for Linux.
func command(ctx context.Context, linux, darwin []string, powershell string) *exec.Cmd {
	words := linux
	switch runtime.GOOS {
	case "darwin":
		words = darwin
	case "windows":
		const useUTF8 = "[Console]::InputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new(); "
		words = []string{"powershell", "-NoProfile", "-Command", useUTF8 + powershell}
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...) //nolint:gosec // the programs are fixed
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "MCPBRIDGE_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	return cmd
}

func explain(cmd *exec.Cmd, err error) error {
	if err != nil {
		return fmt.Errorf("%s failed: %w", cmd.Args[0], err)
	}
	return nil
}

func showNotification(ctx context.Context, title, body string) error {
	markup := strings.NewReplacer("&", "&amp;", "<", "&lt;", `\`, `\\`)
	const appleScript = "display notification (item 2 of argv) with title (item 1 of argv)"
	linux := []string{"notify-send", "--", title, markup.Replace(body)}
	darwin := []string{"osascript", "-e", "on run argv", "-e", appleScript, "-e", "end run", "--", title, body}
	cmd := command(ctx, linux, darwin, balloon)
	cmd.Env = append(cmd.Env, "TITLE="+title, "BODY="+body)
	return explain(cmd, cmd.Run())
}

func clipboard(wayland []string, direction string) []string {
	if os.Getenv("WAYLAND_DISPLAY") != "" {
		return wayland
	}
	return []string{"xclip", "-selection", "clipboard", direction}
}

func writeClipboard(ctx context.Context, text string) error {
	linux := clipboard([]string{"wl-copy"}, "-in")
	cmd := command(ctx, linux, []string{"pbcopy"}, "Set-Clipboard -Value ([Console]::In.ReadToEnd())")
	cmd.Stdin = strings.NewReader(text)
	return explain(cmd, cmd.Run())
}

func readClipboard(ctx context.Context) (string, error) {
	linux := clipboard([]string{"wl-paste", "--no-newline"}, "-out")
	cmd := command(ctx, linux, []string{"pbpaste"}, "[Console]::Write((Get-Clipboard -Raw))")
	text, err := cmd.Output()
	return string(text), explain(cmd, err)
}

// openDocument does not wait: the viewer is the user's to close.
func openDocument(path string) error {
	cmd := command(context.Background(), []string{"xdg-open", path}, []string{"open", path}, "Invoke-Item -LiteralPath $env:DOCUMENT")
	cmd.Env = append(cmd.Env, "DOCUMENT="+path)
	if err := cmd.Start(); err != nil {
		return explain(cmd, err)
	}
	go func() { _ = cmd.Wait() }()
	return nil
}
