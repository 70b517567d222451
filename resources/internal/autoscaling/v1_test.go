package autoscaling

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fill goes by reflection, so that a field which Kubernetes adds is tried too.
// It draws from few values, which makes the special ones common.
func fill(random *rand.Rand, v reflect.Value) {
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	switch target := v.Addr().Interface().(type) {
	case *resource.Quantity:
		*target = resource.MustParse(pick("0", "250m", "1Gi", "1e3"))
		return
	case *metav1.Time:
		*target = metav1.NewTime(time.Unix(random.Int64N(2e9), 0))
		return
	case *autoscalingv2.MetricSpec:
		if random.IntN(3) == 0 {
			*target = cpuMetric(random.Int32N(100))
			return
		}
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(pick("", "cpu", "Resource", "Utilization", "Value", "AverageValue", `"<é>"`, "1e99999"))
	case reflect.Int32, reflect.Int64:
		v.SetInt(random.Int64N(3))
	case reflect.Pointer:
		if random.IntN(2) == 0 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(random, v.Elem())
		}
	case reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{pick("a", "b"): pick("", "c")}))
	case reflect.Slice:
		length := random.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			fill(random, v.Index(i))
		}
	default:
		for i := range v.NumField() {
			fill(random, v.Field(i))
		}
	}
}

func asJSON(t *testing.T, obj any) string {
	t.Helper()
	text, err := json.Marshal(obj)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRoundTripThroughV1LosesNothing(t *testing.T) {
	for seed := range uint64(1000) {
		random, stored := rand.New(rand.NewPCG(seed, 0)), &autoscalingv2.HorizontalPodAutoscaler{}
		for _, part := range []any{&stored.Annotations, &stored.Spec, &stored.Status} {
			fill(random, reflect.ValueOf(part).Elem())
		}
		defaultAutoscaler(stored)
		dropTolerance(stored)
		want := asJSON(t, stored)

		sentBack := &autoscalingv1.HorizontalPodAutoscaler{}
		if err := json.Unmarshal([]byte(asJSON(t, toV1(stored))), sentBack); err != nil {
			t.Fatal(err)
		}
		V1().Default(sentBack)
		if got := asJSON(t, toV2(sentBack)); got != want {
			t.Fatalf("seed %d:\n got %s\nwant %s", seed, got, want)
		}
		if asJSON(t, stored) != want {
			t.Fatalf("seed %d: the conversion changed its argument", seed)
		}
	}
}

func TestEditsInV1KeepTheOrderAndWinOverTheExactCopy(t *testing.T) {
	mistyped := func(amount string) autoscalingv2.MetricSpec {
		return autoscalingv2.MetricSpec{Type: "Pods", Pods: &autoscalingv2.PodsMetricSource{
			Target: autoscalingv2.MetricTarget{Type: "Value", AverageValue: new(resource.MustParse(amount))},
		}}
	}
	stored := &autoscalingv2.HorizontalPodAutoscaler{}
	stored.Spec.Metrics = []autoscalingv2.MetricSpec{cpuMetric(50), mistyped("1"), mistyped("2")}

	edited := toV1(stored)
	edited.Spec.TargetCPUUtilizationPercentage = new(int32(60))
	edited.Annotations[metricsAnnotation] = strings.Replace(edited.Annotations[metricsAnnotation],
		`"targetAverageValue":"2"`, `"targetAverageValue":"3"`, 1)

	want := []autoscalingv2.MetricSpec{cpuMetric(60), mistyped("1"), mistyped("3")}
	want[2].Pods.Target.Type = autoscalingv2.AverageValueMetricType
	if got, want := asJSON(t, toV2(edited).Spec.Metrics), asJSON(t, want); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestAnnotationsAreHeldToTheLimitsOfABody(t *testing.T) {
	for name, list := range map[string]string{
		"costly quantity": `[{"pods":{"targetAverageValue":"1e-999999999"}}]`,
		"long list":       "[" + strings.Repeat("{},", 10_000) + "{}]",
	} {
		h := &autoscalingv1.HorizontalPodAutoscaler{}
		h.Annotations = map[string]string{metricsAnnotation: list}
		if metrics := toV2(h).Spec.Metrics; len(metrics) > 0 {
			t.Errorf("%s: decoded %d metrics", name, len(metrics))
		}
	}
}
