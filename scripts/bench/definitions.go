package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// measureDefinitions shows what definitions cost that nobody uses.
func measureDefinitions(ours program, rounds int) error {
	return measureAndReport([]column{{name: "coracle, with 200 large definitions", program: ours, suite: []workload{
		define(200), settle("after making them"), restart, settle("after that restart"),
		useDefinitions(200), settle("after an object of each"),
	}}}, rounds)
}

// largeSchema is an object with so many levels of eight fields, each described at length as generated ones are.
func largeSchema(levels int, salt string) map[string]any {
	schema := map[string]any{"description": strings.Repeat("What the field "+salt+" means, and what happens without it. ", 12)}
	if levels == 0 {
		schema["type"], schema["maxLength"] = "string", 63
		return schema
	}
	fields := map[string]any{}
	for i := range 8 {
		fields[fmt.Sprint("field", i)] = largeSchema(levels-1, fmt.Sprint(salt, ".", i))
	}
	schema["type"], schema["properties"] = "object", fields
	if levels == 2 {
		schema["x-kubernetes-validations"] = []any{map[string]any{"rule": "!has(self.field0) || has(self.field1)"}}
	}
	return schema
}

func define(count int) workload {
	return func(s *server) error {
		size := 0
		for i := range count {
			spec, err := json.Marshal(largeSchema(3, fmt.Sprint(i)))
			if err != nil {
				return err
			}
			body := fmt.Sprintf(`{"metadata":{"name":"things.g%[1]d.example"},"spec":{"group":"g%[1]d.example","scope":"Cluster",
				"names":{"plural":"things","kind":"Thing"},"versions":[{"name":"v1","served":true,"storage":true,
				"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":%[2]s}}}}]}}`, i, spec)
			if _, err := s.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "application/json", body); err != nil {
				return err
			}
			size += len(body)
		}
		s.figures.add("size of a definition, KiB", float64(size)/float64(count)/1024)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			err := parallelize(count, 1, func(i int) error {
				_, err := s.call("GET", fmt.Sprintf("/apis/g%d.example/v1/things", i), "", "")
				return err
			})
			if err == nil || time.Now().After(deadline) {
				return err
			}
		}
	}
}

func useDefinitions(count int) workload {
	return func(s *server) error {
		c, err := s.costOf(func() error {
			return parallelize(count, 1, func(i int) error {
				_, err := s.call("POST", fmt.Sprintf("/apis/g%d.example/v1/things", i), "application/json",
					fmt.Sprintf(`{"apiVersion":"g%d.example/v1","kind":"Thing","metadata":{"name":"a"},"spec":{}}`, i))
				return err
			})
		})
		s.figures.add("first write of a kind, ms", c.elapsed.Seconds()*1000/float64(count))
		return err
	}
}
