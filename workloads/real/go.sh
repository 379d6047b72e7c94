#!/bin/sh
# `channel` has a producer that sleeps before each item. In `mutex`, two goroutines do their work under one lock.
[ "$1" = prepare ] || exec ./goroutines "$@"
cat >goroutines.go <<'END'
package main

import (
	"os"
	"sync"
	"time"
)

func churn(x uint64, steps int) uint64 {
	for i := 0; i < steps; i++ {
		x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	}
	return x
}

func main() {
	cured, total := os.Args[1] == "cured", uint64(0)
	var lock sync.Mutex
	var done sync.WaitGroup
	items := make(chan uint64)
	for worker := 0; worker < 2; worker++ {
		done.Add(1)
		go func() {
			for item := range items {
				if cured || os.Args[2] == "channel" {
					item = churn(item, 500000)
				}
				lock.Lock()
				if !cured && os.Args[2] == "mutex" {
					item = churn(item, 500000)
				}
				total += item
				lock.Unlock()
			}
			done.Done()
		}()
	}
	for item := uint64(0); item < 1200; item++ {
		if !cured && os.Args[2] == "channel" && item%4 == 0 {
			time.Sleep(8 * time.Millisecond)
		}
		items <- item
	}
	close(items)
	done.Wait()
}
END
GOCACHE=$PWD/go-cache go build goroutines.go
