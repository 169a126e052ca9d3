package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

const (
	sharedName = "shared"
	image      = "registry.example.com/widget:1.0"
	replicas   = 3
)

type appReconciler struct{ reconciler }

func keepApps(_ context.Context, mgr ctrl.Manager) (reporter, error) {
	r := &appReconciler{newReconciler(mgr)}
	err := ctrl.NewControllerManagedBy(mgr).
		For(&Widget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.ConfigMap{}).
		Owns(&corev1.Service{}).
		Owns(&appsv1.Deployment{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.readersOf)).
		Complete(r)
	return func(context.Context) (map[string]any, error) { return map[string]any{}, nil }, err
}

// readersOf gives every Widget for the shared ConfigMap, and none for any other.
func (r *appReconciler) readersOf(ctx context.Context, changed client.Object) []ctrl.Request {
	if changed.GetName() != sharedName {
		return nil
	}
	var widgets WidgetList
	check(r.List(ctx, &widgets, client.InNamespace(changed.GetNamespace())))
	requests := make([]ctrl.Request, len(widgets.Items))
	for i := range widgets.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&widgets.Items[i])
	}
	return requests
}

func (r *appReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var widget Widget
	if err := r.Get(ctx, request.NamespacedName, &widget); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var shared corev1.ConfigMap
	if err := r.Get(ctx, client.ObjectKey{Namespace: widget.Namespace, Name: sharedName}, &shared); err != nil {
		return ctrl.Result{}, err
	}
	writeChildren := r.updateChildren
	if *alwaysApply {
		writeChildren = r.applyChildren
	}
	data := map[string]string{"text": widget.Spec.Text, "level": shared.Data["level"]}
	ready, err := writeChildren(ctx, &widget, data)
	if err != nil {
		return ctrl.Result{}, err
	}
	status := WidgetStatus{ConfigMap: widget.Name, ObservedGeneration: widget.Generation, ReadyReplicas: &ready}
	return ctrl.Result{}, r.finish(ctx, &widget, status)
}

func requests() corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")}
}

// updateChildren compares each child with the cache, and writes only those that differ. It sets
// single fields, so that the server's defaults stay and cause no update.
func (r *appReconciler) updateChildren(ctx context.Context, widget *Widget, data map[string]string) (int32, error) {
	labels := map[string]string{"app": widget.Name}
	meta := metav1.ObjectMeta{Namespace: widget.Namespace, Name: widget.Name}
	ensure := func(child client.Object, change func()) error {
		_, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
			child.SetLabels(labels)
			change()
			return ctrl.SetControllerReference(widget, child, r.Scheme())
		})
		// The cache has yet to show an earlier run's child, whose event causes another run.
		return client.IgnoreAlreadyExists(err)
	}

	settings := &corev1.ConfigMap{ObjectMeta: meta}
	if err := ensure(settings, func() { settings.Data = data }); err != nil {
		return 0, err
	}
	service := &corev1.Service{ObjectMeta: meta}
	if err := ensure(service, func() {
		service.Spec.ClusterIP = corev1.ClusterIPNone
		service.Spec.Selector = labels
		service.Spec.Ports = []corev1.ServicePort{
			{Name: "http", Port: 80, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("http")},
		}
	}); err != nil {
		return 0, err
	}
	deployment := &appsv1.Deployment{ObjectMeta: meta}
	err := ensure(deployment, func() {
		deployment.Spec.Replicas = ptr.To[int32](replicas)
		deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
		template := &deployment.Spec.Template
		template.Labels = labels
		if len(template.Spec.Containers) == 0 {
			template.Spec.Containers = []corev1.Container{{Name: "app"}}
		}
		container := &template.Spec.Containers[0]
		container.Image = image
		container.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}}
		container.Env = []corev1.EnvVar{{Name: "WIDGET", Value: widget.Name}, {Name: "PORT", Value: "8080"}}
		container.EnvFrom = []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: widget.Name}}},
		}
		container.Resources.Requests = requests()
	})
	return deployment.Status.ReadyReplicas, err
}

// applyChildren sends each child by server-side apply, and leaves the comparing to the server.
func (r *appReconciler) applyChildren(ctx context.Context, widget *Widget, data map[string]string) (int32, error) {
	name, namespace := widget.Name, widget.Namespace
	labels := map[string]string{"app": name}
	owner := ownerReferenceTo(widget)

	settings := corev1ac.ConfigMap(name, namespace).WithLabels(labels).WithOwnerReferences(owner).WithData(data)
	if err := r.Apply(ctx, settings, client.ForceOwnership); err != nil {
		return 0, err
	}
	service := corev1ac.Service(name, namespace).WithLabels(labels).WithOwnerReferences(owner).
		WithSpec(corev1ac.ServiceSpec().WithClusterIP(corev1.ClusterIPNone).WithSelector(labels).
			WithPorts(corev1ac.ServicePort().WithName("http").WithPort(80).
				WithProtocol(corev1.ProtocolTCP).WithTargetPort(intstr.FromString("http"))))
	if err := r.Apply(ctx, service, client.ForceOwnership); err != nil {
		return 0, err
	}
	container := corev1ac.Container().WithName("app").WithImage(image).
		WithPorts(corev1ac.ContainerPort().WithName("http").WithContainerPort(8080).WithProtocol(corev1.ProtocolTCP)).
		WithEnv(corev1ac.EnvVar().WithName("WIDGET").WithValue(name), corev1ac.EnvVar().WithName("PORT").WithValue("8080")).
		WithEnvFrom(corev1ac.EnvFromSource().WithConfigMapRef(corev1ac.ConfigMapEnvSource().WithName(name))).
		WithResources(corev1ac.ResourceRequirements().WithRequests(requests()))
	deployment := appsv1ac.Deployment(name, namespace).WithLabels(labels).WithOwnerReferences(owner).
		WithSpec(appsv1ac.DeploymentSpec().WithReplicas(replicas).
			WithSelector(metav1ac.LabelSelector().WithMatchLabels(labels)).
			WithTemplate(corev1ac.PodTemplateSpec().WithLabels(labels).WithSpec(corev1ac.PodSpec().WithContainers(container))))
	if err := r.Apply(ctx, deployment, client.ForceOwnership); err != nil || deployment.Status == nil {
		return 0, err
	}
	return ptr.Deref(deployment.Status.ReadyReplicas, 0), nil
}
