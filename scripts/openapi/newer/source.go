package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
)

// apiPackage is what the source of one package says about its JSON.
type apiPackage struct {
	modelPrefix string
	// structs has the type of each field, by the struct's name and the field's JSON name.
	structs   map[string]map[string]string
	constants map[string][]string // by type
	isEnum    map[string]bool
}

func readPackage(folder string) (*apiPackage, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	p := &apiPackage{structs: map[string]map[string]string{}, constants: map[string][]string{}, isEnum: map[string]bool{}}
	for _, entry := range entries {
		name := entry.Name()
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "generated") {
			continue
		}
		const mode = parser.ParseComments | parser.SkipObjectResolution
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(folder, name), nil, mode)
		if err != nil {
			return nil, err
		}
		for _, comment := range file.Comments {
			if _, rest, found := strings.Cut(comment.Text(), "+k8s:openapi-model-package="); found {
				p.modelPrefix = strings.Fields(rest)[0]
			}
		}
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok {
				p.add(group)
			}
		}
	}
	return p, nil
}

func (p *apiPackage) add(group *ast.GenDecl) {
	for _, spec := range group.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			comment := group.Doc.Text()
			p.isEnum[spec.Name.Name] = strings.Contains(comment, "+enum\n") || strings.Contains(comment, "+k8s:enum\n")
			if definition, ok := spec.Type.(*ast.StructType); ok {
				p.structs[spec.Name.Name] = jsonFields(definition)
			}
		case *ast.ValueSpec:
			for _, value := range spec.Values {
				if text, ok := stringIn(value); ok && spec.Type != nil {
					typeName := types.ExprString(spec.Type)
					p.constants[typeName] = append(p.constants[typeName], text)
				}
			}
		}
	}
}

func jsonFields(definition *ast.StructType) map[string]string {
	fields := map[string]string{}
	for _, field := range definition.Fields.List {
		if field.Tag == nil {
			continue
		}
		tag, _ := stringIn(field.Tag)
		if name, _, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ","); name != "" && name != "-" {
			fields[name] = strings.TrimPrefix(types.ExprString(field.Type), "*")
		}
	}
	return fields
}

func stringIn(expression ast.Expr) (string, bool) {
	literal, ok := expression.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return "", false
	}
	text, err := strconv.Unquote(literal.Value)
	return text, err == nil
}
