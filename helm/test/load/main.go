// Command load calls a gateway with a stock grpc-go client until its standard input ends, and counts.
// It fails if any call did, or if any kind of call was never made.
//
//	load ADDRESS USERNAME PASSWORD
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// The run ends by itself if whoever started it is gone.
const longestRun = 15 * time.Minute

// A kind of call, made by several callers that each keep one channel for the whole run.
type kind struct {
	name    string
	callers int
	pause   time.Duration
	call    func(*caller) error

	passed, failed atomic.Int64
}

func (k *kind) repeat(c *caller, stop <-chan struct{}) {
	for {
		if err := k.call(c); err != nil {
			k.failed.Add(1)
			log.Printf("%s: %v", k.name, err)
		} else {
			k.passed.Add(1)
		}
		select {
		case <-stop:
			return
		case <-time.After(k.pause):
		}
	}
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: load ADDRESS USERNAME PASSWORD")
	}
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	kinds := []*kind{
		{name: "calls on lasting channels", callers: 8, pause: 40 * time.Millisecond, call: (*caller).echo},
		{name: "calls on new connections", callers: 2, pause: 100 * time.Millisecond, call: (*caller).echoAnew},
		{name: "streams of 3 s", callers: 4, call: (*caller).stream},
		{name: "rounds of login, call and logout", callers: 2, pause: 400 * time.Millisecond, call: (*caller).visit},
	}

	stop := make(chan struct{})
	var callers sync.WaitGroup
	for _, k := range kinds {
		for range k.callers {
			c, err := newCaller(os.Args[1], os.Args[2], os.Args[3])
			if err != nil {
				log.Fatalf("before the run: %v", err)
			}
			callers.Go(func() { k.repeat(c, stop) })
		}
	}
	fmt.Println("started")
	time.AfterFunc(longestRun, func() { log.Fatalf("not stopped within %v", longestRun) })
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		log.Fatal(err)
	}
	close(stop)
	callers.Wait()

	status := 0
	for _, k := range kinds {
		fmt.Printf("%s: %d passed, %d failed\n", k.name, k.passed.Load(), k.failed.Load())
		if k.passed.Load() == 0 || k.failed.Load() > 0 {
			status = 1
		}
	}
	os.Exit(status)
}
