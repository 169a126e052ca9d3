package main

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A reconciler is what the jobs that write share.
type reconciler struct {
	client.Client
	reconciled *tally
}

func newReconciler(mgr ctrl.Manager) reconciler {
	return reconciler{client.WithFieldOwner(mgr.GetClient(), "widgets"), newTally()}
}

// finish writes the status if it differs, and counts the Widget as reconciled.
func (r reconciler) finish(ctx context.Context, widget *Widget, status WidgetStatus) error {
	if !widget.Status.equals(status) {
		patch := client.MergeFrom(widget.DeepCopy())
		widget.Status = status
		if err := r.Status().Patch(ctx, widget, patch); err != nil {
			return err
		}
	}
	r.reconciled.add(widget.Name)
	return nil
}
