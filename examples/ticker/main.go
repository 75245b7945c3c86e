// Command ticker is a host with one event source, which ticks at an interval. Start bridge-server,
// run this, and try:
//
//	bridge-client watch ticker.tick
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpbridge/mcpbridge/socketclient"
)

type tick struct {
	N int `json:"n"`
}

type filter struct {
	Every int `json:"every,omitempty" jsonschema:"only the ticks whose number divides by this"`
}

func main() {
	interval := flag.Duration("interval", time.Second, "the time between ticks")
	count := flag.Int("count", 0, "how many ticks to emit; 0 is no end")
	flag.Parse()
	if *interval <= 0 || *count < 0 {
		log.Fatal("-interval must be positive, and -count not negative")
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "ticker", Version: "1.0.0"}, nil)
	ticks := socketclient.AddEvent(server, socketclient.EventType[filter, tick]{
		Name: "tick", Description: "A clock has ticked.",
		Match: func(f filter, t tick) bool { return t.N%max(f.Every, 1) == 0 },
	})
	go func() {
		clock := time.Tick(*interval)
		for n := 1; *count == 0 || n <= *count; n++ {
			<-clock
			if err := ticks.Emit(tick{n}); err != nil {
				log.Fatal(err)
			}
		}
		log.Println("that was the last tick")
	}()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	host, err := socketclient.Connect(ctx, server, socketclient.Options{
		Name:    "ticker",
		OnState: func(state socketclient.State, cause error) { log.Println(state, cause) },
	})
	if err == nil {
		err = host.Wait()
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
