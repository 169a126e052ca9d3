// The benchmark's controller-runtime peer. bench/README.md describes the jobs and the protocol.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// controller-runtime adds --kubeconfig itself.
var (
	job         = flag.String("job", "", "sync, converge, steady or latency")
	namespace   = flag.String("namespace", "", "the namespace to watch")
	count       = flag.Int("count", 0, "the objects that it holds")
	workers     = flag.Int("workers", 1, "reconciles at one time")
	strip       = flag.Bool("strip-managed-fields", false, "keep managedFields out of the cache")
	consistent  = flag.Bool("read-your-writes", false, "make cached reads wait for earlier writes")
	alwaysApply = flag.Bool("always-apply", false, "apply the children without comparing first")
)

// A job sets itself up on the manager, and returns what gives its report.
type reporter func(context.Context) (map[string]any, error)

var jobs = map[string]func(context.Context, ctrl.Manager) (reporter, error){
	"sync":     syncPods,
	"converge": convergeWidgets,
	"steady":   keepApps,
	"latency":  timeChanges,
}

func main() {
	logging := zap.Options{}
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))

	setUp, known := jobs[*job]
	if !known {
		check(fmt.Errorf("no job is called %q", *job))
	}
	ctx := ctrl.SetupSignalHandler()
	manager, err := newManager()
	check(err)
	report, err := setUp(ctx, manager)
	check(err)
	go answer(ctx, report)
	check(manager.Start(ctx))
}

func newManager() (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	check(clientgoscheme.AddToScheme(scheme))
	addWidgets(scheme)
	caching := cache.Options{DefaultNamespaces: map[string]cache.Config{*namespace: {}}}
	if *strip {
		caching.DefaultTransform = cache.TransformStripManagedFields()
	}
	connection := ctrl.GetConfigOrDie()
	connection.QPS = -1
	return ctrl.NewManager(connection, ctrl.Options{
		Scheme:     scheme,
		Cache:      caching,
		Client:     client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: consistent}},
		Controller: config.Controller{MaxConcurrentReconciles: *workers},
		Metrics:    metricsserver.Options{BindAddress: "0"},
	})
}

// answer gives a report for each line of input, and ends the program at the end of it.
func answer(ctx context.Context, report reporter) {
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		result, err := report(ctx)
		check(err)
		check(json.NewEncoder(os.Stdout).Encode(result))
	}
	os.Exit(0)
}

func sayDone() { fmt.Println(`"done"`) }

// A tally says "done" once every object has been added to it.
type tally struct {
	mutex sync.Mutex
	names map[string]bool
}

func newTally() *tally { return &tally{names: map[string]bool{}} }

func (t *tally) add(name string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.names[name] {
		return
	}
	t.names[name] = true
	if len(t.names) == *count {
		sayDone()
	}
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
