// Launches through cgo, from the main goroutine and from another, whose stack has had to grow.
package main

// int start_cuda(void);
// int synchronize(void);
// void launch(const char *site, int microseconds);
// static __attribute__((noinline)) void in_c(void) { launch("", 1); __asm__ volatile(""); }
import "C"

type Server struct{ launches int }

//go:noinline
func (server *Server) Step(depth int) {
	if depth > 0 {
		server.Step(depth - 1)
		return
	}
	C.in_c()
	server.launches++
}

// Stripped, a program no longer tells of inlined functions.
//
//go:noinline
func worker(done chan bool) {
	new(Server).Step(300)
	done <- true
}

func main() {
	C.start_cuda()
	new(Server).Step(0)
	done := make(chan bool)
	go worker(done)
	<-done
	C.synchronize()
}
