package main

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func timeChanges(_ context.Context, mgr ctrl.Manager) (reporter, error) {
	var mutex sync.Mutex
	var starts [][2]float64
	reconciled := newTally()
	record := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		started := monotonicMs()
		var widget Widget
		if err := mgr.GetClient().Get(ctx, request.NamespacedName, &widget); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		mutex.Lock()
		starts = append(starts, [2]float64{float64(widget.Spec.Revision), started})
		mutex.Unlock()
		reconciled.add(widget.Name)
		return ctrl.Result{}, nil
	}
	err := ctrl.NewControllerManagedBy(mgr).For(&Widget{}).Complete(reconcile.Func(record))
	return func(context.Context) (map[string]any, error) {
		mutex.Lock()
		defer mutex.Unlock()
		return map[string]any{"starts": slices.Clone(starts)}, nil
	}, err
}

// monotonicMs reads the clock of Node's process.hrtime, which all processes share.
func monotonicMs() float64 {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now))
	return float64(now.Nano()) / 1e6
}
