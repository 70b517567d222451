package manifest

import "testing"

func TestNothingOfAKustomizationOrAChartIsApplied(t *testing.T) {
	for marker, advice := range map[string]string{
		"kustomization.yaml": "kubectl kustomize", "kustomization.yml": "kubectl kustomize", "Kustomization": "kubectl kustomize",
		"Chart.yaml": "helm template",
	} {
		b := newBoard(t)
		b.write("app/"+marker, "name: app\n")
		b.write("app/patch.yaml", configMap("patch", "x"))
		b.write("app/templates/a.yaml", "{{ .Values.a }}: [")
		b.write("app/inner/"+marker, "name: inner\n")
		b.write("chart.yaml", configMap("a", "x"), configMap("b", "x"))
		b.runUntilIdle()
		b.has("a=x", "b=x")
		b.write("chart.yaml", configMap("a", "x"))
		b.runUntilIdle()
		b.has("a=x")
		b.logged(advice)
	}
}

func TestObjectsStayWhenTheirFilesBecomeAKustomization(t *testing.T) {
	whileOnAndOff(t, func(b *board, next func()) {
		b.write("a.yaml", configMap("a", "x"))
		next()
		b.write("kustomization.yaml", "resources: [a.yaml]\n")
		b.write("a.yaml", configMap("a", "w"))
		b.writesNothing(next)
		b.logged("kubectl kustomize")
		b.remove("kustomization.yaml")
		next()
		b.has("a=w")

		b.remove("a.yaml")
		b.write("base/kustomization.yaml", "resources: [a.yaml]\n")
		b.write("base/a.yaml", configMap("a", "z"))
		b.writesNothing(next)
		b.logged("kubectl kustomize", "may have moved")
	})
}
