#!/bin/sh
# `items` passes single numbers through a channel, or batches. `garbage` builds trees beside a small live heap, with the usual
# GOGC or a larger one. `uneven` gives one of two goroutines most of each step.
[ "$1" = prepare ] || exec ./tasks "$@"
cat >tasks.go <<'END'
package main

import (
	"os"
	"runtime/debug"
	"sync"
)

type tree struct {
	left, right *tree
	labels      [10]*string
}

var cured = os.Args[1] == "cured"
var kept *tree
var results [64]uint64

func grow(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{left: grow(depth - 1), right: grow(depth - 1)}
}

func stir(steps int) (x uint64) {
	for i := 0; i < steps; i++ {
		x = (x ^ x>>31 + 1) * 0x9e3779b97f4a7c15
	}
	return
}

func inPair(work func(int)) {
	var done sync.WaitGroup
	done.Add(2)
	for worker := 0; worker < 2; worker++ {
		go func(worker int) { work(worker); done.Done() }(worker)
	}
	done.Wait()
}

func pass(batch int) {
	items := make(chan int)
	go func() {
		for sent := 0; sent < 6000000; sent += batch {
			items <- batch
		}
		close(items)
	}()
	for count := range items {
		results[0] += stir(count)
	}
}

func main() {
	switch os.Args[2] {
	case "items":
		pass(map[bool]int{false: 1, true: 1000}[cured])
	case "garbage":
		debug.SetGCPercent(map[bool]int{false: 100, true: 800}[cured])
		kept = grow(13)
		inPair(func(worker int) {
			for round := 0; round < 6000; round++ {
				if grow(9).left == nil {
					results[32*worker]++
				}
			}
		})
	case "uneven":
		for step := 0; step < 50; step++ {
			inPair(func(worker int) {
				results[32*worker] = stir(map[bool]int{false: 1 + 14*worker, true: 8}[cured] * 1000000)
			})
		}
	}
}
END
GOCACHE=$PWD/go-cache go build -ldflags=-s tasks.go
