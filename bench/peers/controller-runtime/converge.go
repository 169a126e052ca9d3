package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

type widgetReconciler struct{ reconciler }

func convergeWidgets(_ context.Context, mgr ctrl.Manager) (reporter, error) {
	err := ctrl.NewControllerManagedBy(mgr).
		// The predicate spares it a run for each status that it writes.
		For(&Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}).
		Complete(&widgetReconciler{newReconciler(mgr)})
	return func(context.Context) (map[string]any, error) { return map[string]any{}, nil }, err
}

func (r *widgetReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var widget Widget
	if err := r.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.applyChild(ctx, &widget); err != nil {
		return ctrl.Result{}, err
	}
	status := WidgetStatus{ConfigMap: widget.Name, ObservedGeneration: widget.Generation}
	return ctrl.Result{}, r.finish(ctx, &widget, status)
}

func (r *widgetReconciler) applyChild(ctx context.Context, widget *Widget) error {
	if !*alwaysApply {
		var child corev1.ConfigMap
		err := r.Get(ctx, client.ObjectKeyFromObject(widget), &child)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		if err == nil && child.Data["text"] == widget.Spec.Text && metav1.IsControlledBy(&child, widget) {
			return nil
		}
	}
	child := corev1ac.ConfigMap(widget.Name, widget.Namespace).
		WithOwnerReferences(ownerReferenceTo(widget)).
		WithData(map[string]string{"text": widget.Spec.Text})
	return r.Apply(ctx, child, client.ForceOwnership)
}

func ownerReferenceTo(widget *Widget) *metav1ac.OwnerReferenceApplyConfiguration {
	return metav1ac.OwnerReference().
		WithAPIVersion(widgetVersion.String()).WithKind("Widget").
		WithName(widget.Name).WithUID(widget.UID).
		WithController(true).WithBlockOwnerDeletion(true)
}
