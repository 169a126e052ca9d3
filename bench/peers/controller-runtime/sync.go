package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

func syncPods(ctx context.Context, mgr ctrl.Manager) (reporter, error) {
	if _, err := mgr.GetCache().GetInformer(ctx, &corev1.Pod{}); err != nil {
		return nil, err
	}
	// The manager starts this once its caches have synced.
	err := mgr.Add(manager.RunnableFunc(func(context.Context) error {
		sayDone()
		return nil
	}))
	return func(ctx context.Context) (map[string]any, error) {
		var pods corev1.PodList
		if err := mgr.GetClient().List(ctx, &pods, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		return map[string]any{"digest": digest(pods.Items)}, nil
	}, err
}

// digest must agree with ../digest.js.
func digest(pods []corev1.Pod) string {
	lines := make([]string, len(pods))
	for i, pod := range pods {
		app, sidecar := pod.Spec.Containers[0], pod.Spec.Containers[1]
		running := pod.Status.ContainerStatuses[1]
		lines[i] = fmt.Sprintln(
			pod.Name, pod.UID, pod.Labels["pod-template-hash"], pod.OwnerReferences[0].UID,
			pod.Spec.NodeName, app.Env[0].Value, app.Resources.Limits.Memory(),
			app.ReadinessProbe.HTTPGet.Port.IntValue(), sidecar.Image, sidecar.VolumeMounts[0].Name,
			pod.Status.PodIP, running.ContainerID, running.State.Running.StartedAt.Unix(),
		)
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, ""))))
}
