// Each mode reads one slice at scattered places.
package main

import "os"

const count, steps = 1 << 22, 30000000

type stock struct{ shelf, level int }

var depot = make([]stock, count)

func scattered(i uint64) uint64 { return (i * i * 0x9e3779b97f4a7c15 >> 20) % count }

//go:noinline
func total(weights, values []int) (sum int) {
	for i := uint64(0); i < steps; i++ {
		sum += values[scattered(i)] * weights[i%64]
	}
	return
}

func main() {
	if os.Args[1] == "global" {
		for i := uint64(0); i < 2*steps; i++ {
			depot[scattered(i)].level++
		}
		return
	}
	weights, amounts := make([]int, count), make([]int, count)
	for i := range amounts {
		amounts[i] = i
	}
	println(total(weights, amounts))
}
