// Command desktop gives agents three things that only this machine has: notifications, the
// clipboard, and the programs that open its documents. Start bridge-server, run this, and try:
//
//	bridge-client call desktop_notify '{"title": "Build", "body": "All green"}'
//
// It opens only documents under the directory that it runs in, and lets agents read the clipboard
// only with -read-clipboard.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/socketclient"
)

// documents are safe to open. With another kind of file, opening may mean running.
var documents = []string{".txt", ".md", ".csv", ".pdf", ".png", ".jpg", ".jpeg", ".gif"}

func reply(text string, err error) (*mcp.CallToolResult, any, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
}

func notify(ctx context.Context, _ *mcp.CallToolRequest, in struct {
	Title string `json:"title"`
	Body  string `json:"body,omitempty"`
}) (*mcp.CallToolResult, any, error) {
	return reply("Shown.", showNotification(ctx, in.Title, in.Body))
}

func copyText(ctx context.Context, _ *mcp.CallToolRequest, in struct {
	Text string `json:"text"`
}) (*mcp.CallToolResult, any, error) {
	return reply("Copied.", writeClipboard(ctx, in.Text))
}

func pasteText(ctx context.Context, _ *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	return reply(readClipboard(ctx))
}

func openFile(_ context.Context, _ *mcp.CallToolRequest, in struct {
	Path string `json:"path" jsonschema:"relative to the directory that the app runs in"`
}) (*mcp.CallToolResult, any, error) {
	if _, err := root.Stat(in.Path); err != nil {
		return reply("", err)
	}
	path, err := filepath.EvalSymlinks(root.Name() + string(filepath.Separator) + in.Path)
	if err != nil || !slices.Contains(documents, strings.ToLower(filepath.Ext(path))) {
		return reply("", errors.New("only these kinds of file are opened: "+strings.Join(documents, " ")))
	}
	return reply("Opened.", openDocument(path))
}

// root is the directory that the app runs in. No path can lead out of it.
var root *os.Root

func main() {
	readable := flag.Bool("read-clipboard", false, "let agents read the clipboard, which may hold a password")
	flag.Parse()
	if err := run(*readable); err != nil {
		log.Fatal(err)
	}
}

func run(readable bool) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	root, err = os.OpenRoot(dir)
	if err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "desktop", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "notify", Description: "Show a notification on the user's desktop."}, notify)
	mcp.AddTool(server, &mcp.Tool{Name: "write_clipboard", Description: "Put text on the user's clipboard."}, copyText)
	mcp.AddTool(server, &mcp.Tool{Name: "open_file", Description: "Open a document in the user's own viewer."}, openFile)
	if readable {
		mcp.AddTool(server, &mcp.Tool{Name: "read_clipboard", Description: "Read the text on the user's clipboard."}, pasteText)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	host, err := socketclient.Connect(ctx, server, socketclient.Options{
		Name:    "desktop",
		OnState: func(state socketclient.State, cause error) { log.Println(state, cause) },
	})
	if err != nil {
		return err
	}
	return host.Wait()
}
