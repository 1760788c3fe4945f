package jobfile

import "cmp"

// inOrder runs a few tasks beside their caller, who meanwhile reads on. Of their errors, the earliest task's counts.
type inOrder struct {
	most    int
	running []chan error
	err     error
}

// start waits for room, and starts nothing once a task has failed.
func (o *inOrder) start(task func() error) error {
	if o.finishUntil(o.most - 1); o.err == nil {
		done := make(chan error, 1)
		go func() { done <- task() }()
		o.running = append(o.running, done)
	}
	return o.err
}

// wait ends with the last task. The caller's own error came after them all.
func (o *inOrder) wait(own error) error {
	o.finishUntil(0)
	return cmp.Or(o.err, own)
}

func (o *inOrder) finishUntil(left int) {
	for ; len(o.running) > left; o.running = o.running[1:] {
		o.err = cmp.Or(o.err, <-o.running[0])
	}
}
